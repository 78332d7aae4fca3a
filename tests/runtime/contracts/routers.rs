//! A tonic service inside an axum router.

use std::net::SocketAddr;

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    middleware::map_request,
    routing::post,
};
use bosun::{
    App,
    testing::{self, Issuer, TestService},
};
use futures_util::{TryStreamExt, stream};
use tonic::{Code, service::Routes};
use tower::util::MapRequestLayer;

use super::{
    Library, Samples,
    proto::{
        library::{Query, library_client::LibraryClient, library_server::LibraryServer},
        samples::{Sample, samples_client::SamplesClient, samples_server::SamplesServer},
    },
};
use crate::support::{Counter, Vars};

fn library() -> Router {
    Routes::new(LibraryServer::new(Library)).into_axum_router()
}

async fn start(vars: Vars<'_>, extend: impl FnOnce(&mut App) + Send + 'static) -> TestService {
    let setup = async |app: &mut App, (): ()| {
        extend(app);
        Ok(())
    };
    let started = testing::start_with(bosun::service!(), vars.iter().copied(), setup);
    started.await.unwrap()
}

/// Calls any path as a unary method.
async fn call(service: &TestService, path: &str, token: Option<&str>) -> Code {
    let mut request = tonic::Request::new(Query::default());
    if let Some(token) = token {
        let value = format!("Bearer {token}").parse().unwrap();
        request.metadata_mut().insert("authorization", value);
    }
    let mut client = tonic::client::Grpc::new(service.grpc());
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<Query, Query>::default();
    let reply = client.unary(request, path.parse().unwrap(), codec).await;
    reply.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn it_is_served_and_validated_however_it_is_mounted() {
    for (prefix, router) in [
        ("", library()),
        (
            "",
            Router::new().route_service("/library.Library/{*method}", LibraryServer::new(Library)),
        ),
        ("", Router::new().fallback_service(library())),
        ("/grpc", Router::new().nest("/grpc", library())),
        ("/grpc", Router::new().nest_service("/grpc", library())),
    ] {
        let needs_peer = async |_: ConnectInfo<SocketAddr>, request: Request| request;
        let router = router.layer(map_request(needs_peer));
        let service = start(&[], |app| _ = app.http(router)).await;
        let origin = format!("http://localhost{prefix}").parse().unwrap();
        let mut client = LibraryClient::with_origin(service.grpc(), origin);
        let named = |name: &str| Query {
            name: name.into(),
            ..Query::default()
        };

        assert_eq!(
            client.get(named("a")).await.unwrap().get_ref().method,
            "Get"
        );
        let events = client.watch(named("a")).await.unwrap().into_inner();
        assert_eq!(events.try_collect::<Vec<_>>().await.unwrap().len(), 2);
        let reply = client.import(stream::iter([named("a"), named("b")])).await;
        assert_eq!(reply.unwrap().get_ref().tags, ["a", "b"]);
        let status = client.get(named(&"a".repeat(61))).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument);
        let status = SamplesClient::new(service.grpc())
            .echo(Sample::default())
            .await;
        assert_eq!(status.unwrap_err().code(), Code::Unimplemented);
    }
}

#[tokio::test]
async fn a_call_reaches_no_http_handler() {
    let runs = Counter::default();
    let counted = runs.clone();
    let handler = post(async move || counted.add());
    let router = Router::new()
        .route("/orders/new", handler.clone())
        .route("/files/{*path}", handler)
        .fallback(async || "a page");
    let service = start(&[], |app| _ = app.http(router)).await;
    for path in ["/orders/new", "/files/a.B/C", "/other.Service/Method"] {
        assert_eq!(call(&service, path, None).await, Code::Unimplemented);
    }
    assert_eq!(runs.count(), 0);
}

#[tokio::test]
async fn the_routers_access_rules_hold_and_a_layer_cannot_get_around_them() {
    let issuer = Issuer::start().await.unwrap();
    let service = start(&issuer.variables(), |app| {
        app.http(library()).grpc(SamplesServer::new(Samples(None)));
        app.grpc_layer(MapRequestLayer::new(|mut request: Request<_>| {
            let path = request
                .uri()
                .path()
                .replace("old.Samples", "samples.Samples");
            *request.uri_mut() = path
                .replace("old.Library", "library.Library")
                .parse()
                .unwrap();
            request
        }));
        let access = app.bearer_tokens().unwrap().public("/old.Samples/*");
        access
            .public("/library.Library/Latest/*")
            .scopes("/library.Library/Update/*", ["write"]);
    })
    .await;
    let (plain, writer) = (issuer.token("ada", &[]), issuer.token("root", &["write"]));
    for (path, token, code) in [
        ("/library.Library/Get", None, Code::Unauthenticated),
        ("/library.Library/Get", Some(&*plain), Code::Ok),
        ("/library.Library/Latest", None, Code::Ok),
        (
            "/library.Library/Update",
            Some(&*plain),
            Code::PermissionDenied,
        ),
        ("/library.Library/Update", Some(&*writer), Code::Ok),
        ("/old.Library/Update", Some(&*plain), Code::Unimplemented),
        ("/old.Samples/Echo", Some(&*plain), Code::Ok),
        ("/old.Samples/Echo", None, Code::Unimplemented),
    ] {
        assert_eq!(call(&service, path, token).await, code, "{path}");
    }
}
