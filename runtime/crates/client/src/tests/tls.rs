//! Both clients against a server that demands a client certificate.

use std::sync::Arc;

use rcgen::generate_simple_self_signed;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use super::{Script, check, question, until};
use crate::Upstream;

fn certificate_and_key(name: &str) -> (String, String) {
    let made = generate_simple_self_signed([name.to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

/// Returns the port.
fn serve(server_cert: &str, server_key: &str, client_cert: &str) -> u16 {
    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(server_cert, server_key))
        .client_ca_root(Certificate::from_pem(client_cert));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = incoming.local_addr().unwrap().port();
    let routes = Routes::from(Arc::<Script>::default().router());
    let server = Server::builder()
        .tls_config(tls)
        .unwrap()
        .add_routes(routes);
    tokio::spawn(server.serve_with_incoming(incoming));
    port
}

#[tokio::test]
async fn each_side_checks_the_other() {
    let (server_cert, server_key) = certificate_and_key("localhost");
    let (client_cert, client_key) = certificate_and_key("checkout");
    let port = serve(&server_cert, &server_key, &client_cert);

    let at = |host| Upstream::new(format!("https://{host}:{port}"));
    let known = |upstream: Upstream| upstream.identity(&*client_cert, &*client_key);
    let from_windows = format!("\u{feff}{}", server_cert.replace('\n', "\r\n"));
    for (case, upstream, works) in [
        (
            "all in order",
            known(at("localhost").trust(from_windows)),
            true,
        ),
        (
            "no client certificate",
            at("localhost").trust(&*server_cert),
            false,
        ),
        (
            "another authority",
            known(at("localhost").trust(&*client_cert)),
            false,
        ),
        (
            "another name",
            known(at("127.0.0.1").trust(&*server_cert)),
            false,
        ),
    ] {
        let grpc = check(&upstream.clone().grpc().unwrap(), question()).await;
        let http = upstream.http().unwrap().get("/").send().await;
        assert_eq!(
            (grpc.is_ok(), http.is_ok()),
            (works, works),
            "{case}: {grpc:?}, {http:?}"
        );
    }
}

#[test]
fn misplaced_certificates_are_refused_at_once() {
    for (upstream, want) in [
        (
            Upstream::new("catalog:7070").trust(certificate_and_key("a").0),
            "https://",
        ),
        (
            Upstream::new("https://catalog").trust("/etc/tls/ca.crt"),
            "text of PEM",
        ),
        (
            Upstream::new("https://catalog").trust_file("/no/ca.crt"),
            "/no/ca.crt cannot be read",
        ),
        (
            Upstream::new("https://catalog").identity_files("-----BEGIN", "-----BEGIN"),
            "in place of a file's name",
        ),
    ] {
        let error = upstream.grpc().unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}

#[tokio::test]
async fn certificates_in_files_are_reloaded_unless_they_are_broken() {
    let [server, client, stranger] = ["localhost", "checkout", "other"].map(certificate_and_key);
    let port = serve(&server.0, &server.1, &client.0);
    let folder = tempfile::tempdir().unwrap();
    let [ca, cert, key] = ["ca.crt", "tls.crt", "tls.key"].map(|name| folder.path().join(name));
    let write = |texts: [&str; 3]| {
        for (path, text) in [&ca, &cert, &key].into_iter().zip(texts) {
            std::fs::write(path, text).unwrap();
        }
    };
    write([&stranger.0, &stranger.0, &stranger.1]);
    let upstream = Upstream::new(format!("https://localhost:{port}"))
        .breaker(crate::Breaker::off())
        .trust_file(&ca)
        .identity_files(&cert, &key);
    let (channel, http) = (upstream.clone().grpc().unwrap(), upstream.http().unwrap());
    let works = async || {
        let grpc = check(&channel, question()).await;
        [grpc.is_ok(), http.get("/").send().await.is_ok()]
    };
    assert_eq!(works().await, [false; 2]);

    write([&server.0, &client.0, &client.1]);
    until(async || works().await == [true; 2]).await;

    write([&server.0, &stranger.0, &client.1]);
    tokio::time::sleep(crate::tls::RELOAD).await;
    assert_eq!(
        works().await,
        [true; 2],
        "a key that does not fit was taken up"
    );

    write([&server.0, &stranger.0, &stranger.1]);
    until(async || works().await == [false; 2]).await;
}
