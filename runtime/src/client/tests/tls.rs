//! Both clients against a server that demands a client certificate.

use std::sync::Arc;

use rcgen::generate_simple_self_signed;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use super::{Script, check, question};
use crate::client::Upstream;

fn certificate_and_key(name: &str) -> (String, String) {
    let made = generate_simple_self_signed([name.to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

#[tokio::test]
async fn each_side_checks_the_other() {
    let (server_cert, server_key) = certificate_and_key("localhost");
    let (client_cert, client_key) = certificate_and_key("checkout");
    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(&server_cert, server_key))
        .client_ca_root(Certificate::from_pem(&client_cert));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = incoming.local_addr().unwrap().port();
    let routes = Routes::from(Arc::<Script>::default().router());
    let server = Server::builder()
        .tls_config(tls)
        .unwrap()
        .add_routes(routes);
    tokio::spawn(server.serve_with_incoming(incoming));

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
    ] {
        let error = upstream.grpc().unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}
