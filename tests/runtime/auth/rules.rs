//! Who may call what, with the harness's own issuer.

use axum::{
    Router,
    routing::{any, get},
};
use bosun::{
    App,
    auth::{Access, Claims},
    testing::{Issuer, TestService},
};
use serde_json::{Value, json};
use tonic::{Code, service::InterceptorLayer};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    contracts::{
        proto::library::{Query, library_client::LibraryClient},
        try_start,
    },
    support::{Http1, Lab, command, in_every_model},
};

#[derive(serde::Deserialize)]
struct Member {
    tenant: String,
}

async fn start(
    issuer: &Issuer,
    rules: impl FnOnce(&mut Access) + Send + 'static,
) -> bosun::Result<TestService> {
    let extend = |app: &mut App| {
        rules(app.bearer_tokens()?);
        let tenant = async |claims: Claims| claims.parse::<Member>().map(|member| member.tenant);
        let routes = Router::new()
            .route(
                "/staff/{id}",
                get(async |claims: Option<Claims>| claims.is_some().to_string()).delete(()),
            )
            .route("/staff/me", get(tenant))
            .route("/any", any(()))
            .nest_service("/static", get(()))
            .fallback(());
        app.http(routes);
        app.grpc_layer(InterceptorLayer::new(
            |request: tonic::Request<()>| match Claims::of(&request)
                .is_ok_and(|claims| claims.subject() == Some("banned"))
            {
                true => Err(tonic::Status::aborted("banned")),
                false => Ok(request),
            },
        ));
        Ok(())
    };
    try_start(&issuer.variables(), extend).await
}

fn usual(access: &mut Access) {
    access
        .public("GET /staff/{id}")
        .public("/static/*")
        .public("/openapi.json")
        .public("/library.Library/Latest")
        .scopes("delete /staff/{id}", ["users:write admin"])
        .scopes("library.Library/Update", ["books:write"]);
}

async fn send(service: &TestService, request: &str, token: Option<&str>) -> reqwest::Response {
    let (method, path) = request.split_once(' ').unwrap();
    let mut request = service
        .http()
        .request(method.parse().unwrap(), service.url(path));
    if method == "OPTIONS" {
        request = request.header("origin", "https://a.example");
        request = request.header("access-control-request-method", "GET");
    }
    let request = token
        .into_iter()
        .fold(request, |own, token| own.bearer_auth(token));
    request.send().await.unwrap()
}

#[tokio::test]
async fn everything_is_closed_but_what_a_rule_opens() {
    let issuer = Issuer::start().await.unwrap();
    let service = start(&issuer, usual).await.unwrap();
    let plain = issuer.sign(json!({"sub": "ada", "tenant": "acme", "scope": "users:write"}));
    let mighty = issuer.token("root", &["admin", "books:write", "users:write"]);
    // Twice, since a route without parameters is found another way once it has been used.
    for _ in 0..2 {
        for (request, statuses) in [
            ("GET /staff/7", [200, 200, 200]),
            ("HEAD /staff/7", [200, 200, 200]),
            ("GET /staff/me", [401, 200, 401]),
            ("DELETE /staff/7", [401, 403, 200]),
            ("GET /static/a.css", [200, 200, 200]),
            ("GET /static-secrets", [401, 200, 200]),
            ("GET /v1/books/7", [401, 200, 200]),
            ("GET /v1/books/latest", [200, 200, 200]),
            ("PUT /v1/books/7", [401, 403, 200]),
            ("GET /v1/book", [401, 403, 200]),
            // A preflight passes only where no handler would take it.
            ("OPTIONS /staff/me", [405, 405, 405]),
            ("OPTIONS /v1/books/7", [405, 405, 405]),
            ("OPTIONS /any", [401, 200, 200]),
        ] {
            for (token, status) in [None, Some(&*plain), Some(&*mighty)]
                .into_iter()
                .zip(statuses)
            {
                assert_eq!(
                    send(&service, request, token).await.status(),
                    status,
                    "{request} {token:?}"
                );
            }
        }
    }
    let text = async |request, token| send(&service, request, token).await.text().await.unwrap();
    assert_eq!(text("GET /staff/me", Some(&*plain)).await, "acme");
    assert_eq!(text("GET /staff/7", Some(&*plain)).await, "true");
    assert_eq!(text("GET /staff/7", Some("junk")).await, "false");
    let refusal = send(&service, "DELETE /staff/7", Some(&plain)).await;
    let challenge = r#"Bearer error="insufficient_scope", scope="users:write admin""#;
    assert_eq!(refusal.headers()["www-authenticate"], challenge);
    let preflight = send(&service, "OPTIONS /library.Library/Import", None).await;
    assert_eq!(preflight.headers()["grpc-status"], "12");

    let banned = issuer.token("banned", &["books:write"]);
    assert_eq!(
        send(&service, "GET /v1/book", Some(&banned)).await.status(),
        409
    );
    for (token, code) in [
        ("", Code::Unauthenticated),
        (&plain, Code::PermissionDenied),
        (&banned, Code::Aborted),
        (&mighty, Code::Ok),
    ] {
        let mut request = tonic::Request::new(Query::default());
        let value = format!("Bearer {token}").parse().unwrap();
        request.metadata_mut().insert("authorization", value);
        let reply = LibraryClient::new(service.grpc()).update(request).await;
        assert_eq!(
            reply.map_or_else(|status| status.code(), |_| Code::Ok),
            code
        );
    }
    let mut health = HealthClient::new(service.grpc());
    health.check(HealthCheckRequest::default()).await.unwrap();

    let document: Value = send(&service, "GET /openapi.json", None)
        .await
        .json()
        .await
        .unwrap();
    let security = |path: &str, method: &str| &document["paths"][path][method]["security"];
    assert_eq!(
        security("/v1/book", "get"),
        &json!([{"bearer": ["books:write"]}])
    );
    assert_eq!(
        security("/v1/books/{book_id}", "get"),
        &json!([{"bearer": []}])
    );
    assert_eq!(security("/v1/books/latest", "get"), &Value::Null);
}

#[tokio::test]
async fn scopes_cover_all_that_is_below_their_path() {
    let issuer = Issuer::start().await.unwrap();
    let extend = |app: &mut App| {
        let inner = || {
            Router::new()
                .route("/", any(()))
                .route("/users/{id}", any(()))
        };
        let routes = Router::new()
            .nest_service("/admin", inner())
            .route("/admin/beside", get(()))
            .route("/administrators", get(()))
            .nest_service("/slash/", inner())
            .nest_service("/tenants/{id}/admin", inner())
            .nest_service("/logs", inner())
            .nest("/ops", inner().route("/status", get(())).fallback(()))
            .nest("/deep", Router::new().route("/a/b", any(())))
            .route("/files/{*path}", get(()))
            .nest("/carts", inner())
            .route("/crew/{id}", get(()))
            .route("/crew/me", get(()))
            .route("/", get(()));
        app.http(routes);
        let access = app.bearer_tokens()?.public("/ops/status");
        for target in [
            "/admin",
            "/slash/",
            "/tenants/{id}/admin",
            "DELETE /logs",
            "/ops",
            "/deep/*",
            "/files/private/*",
            "GET /carts",
            "/crew/{id}",
            "/",
        ] {
            access.scopes(target, ["admin"]);
        }
        Ok(())
    };
    let service = try_start(&issuer.variables(), extend).await.unwrap();
    let tokens = [issuer.token("ada", &[]), issuer.token("root", &["admin"])];
    let closed = "GET /admin, GET /admin/, GET /admin/users/7, POST /admin/users/7, \
        GET /admin/beside, GET /slash/users/7, GET /tenants/7/admin/users/7, DELETE /logs/users/7, \
        GET /ops, GET /ops/users/7, GET /ops/unknown, GET /deep/a/b, GET /files/private/a, \
        GET /files/%70rivate/a, GET /files//private/a, GET /files/./private/a, \
        GET /files/a/../private/a, GET /files/private%2Fa, GET /carts, GET /crew/7, GET /";
    let open = "GET /administrators, GET /logs/users/7, GET /ops/status, GET /files/privateer, \
        GET /carts/users/7, GET /crew/me";
    // A client that leaves each path as it is.
    let mut client = Http1::connect(service.addr()).await;
    for (requests, statuses) in [(closed, [403, 200]), (open, [200, 200])] {
        for request in requests.split(", ") {
            for (token, status) in tokens.iter().zip(statuses) {
                let header = format!("authorization: Bearer {token}");
                client.begin(request, &[&header]).await.unwrap();
                assert_eq!(client.reply().await.unwrap().status, status, "{request}");
            }
        }
    }
}

#[tokio::test]
async fn a_rest_route_below_a_scoped_path_needs_a_rule_of_its_own() {
    let issuer = Issuer::start().await.unwrap();
    for has_own_rule in [false, true] {
        let extend = move |app: &mut App| {
            app.http(Router::new().nest("/v1/shelves", Router::new().route("/", get(()))));
            let access = app.bearer_tokens()?.scopes("/v1/shelves", ["admin"]);
            if has_own_rule {
                access.scopes("library.Library/Get", ["admin"]);
            }
            Ok(())
        };
        let error = try_start(&issuer.variables(), extend).await.err();
        let names_it = error.map(|error| {
            error
                .to_string()
                .contains("does not reach library.Library/Get")
        });
        assert_eq!(names_it, (!has_own_rule).then_some(true));
    }
}

#[tokio::test]
async fn a_rule_that_names_nothing_fails_the_set_up() {
    let issuer = Issuer::start().await.unwrap();
    for (target, scope, cause) in [
        ("library.Library/Updat", "a", "no method"),
        ("Library", "a", "no service"),
        ("library.Clashing/Fetch", "a", "no service"),
        ("/library.Library/Updat", "a", "no route"),
        ("/staff/{name}", "a", "no route"),
        ("/staff/7", "a", "no route"),
        ("PUT /staff/{id}", "a", "no route"),
        ("/stafff/*", "a", "no route below it"),
        ("/staff/7/notes/*", "a", "no route below it"),
        ("/static/a.css", "a", "with `/*`"),
        ("/v1/*", "a", "name that method instead"),
        ("GET /v1/book", "a", "library.Library/Update"),
        ("/any", "\"a\"", "not a legal scope"),
    ] {
        let started = start(&issuer, move |access| {
            access.scopes(target, [scope]);
        });
        let error = started.await.unwrap_err().to_string();
        assert!(error.contains(target) && error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_missing_or_unsafe_setting_stops_the_service() {
    let (issuer, audience) = (
        ("BOSUN_AUTH_ISSUER", "http://127.0.0.1:1"),
        ("BOSUN_AUTH_AUDIENCE", "lab"),
    );
    for (vars, cause) in [
        (
            [audience, ("BOSUN_AUTH_ISSUER", "")],
            "set BOSUN_AUTH_ISSUER",
        ),
        (
            [issuer, ("BOSUN_AUTH_AUDIENCE", " ")],
            "set BOSUN_AUTH_AUDIENCE",
        ),
        (
            [audience, ("BOSUN_AUTH_ISSUER", "http://login.invalid")],
            "https://",
        ),
        (
            [issuer, ("BOSUN_AUTH_JWKS_URL", "login.invalid/keys")],
            "https://",
        ),
    ] {
        let mut lab = Lab::spawn(command(
            Lab::PROGRAM,
            &[&vars[..], &[("APP_AUTH", "true")]].concat(),
        ));
        assert!(!lab.exit().await.success());
        assert!(
            lab.output().contains(cause) && lab.lines("ready").is_empty(),
            "{}",
            lab.output()
        );
    }
}

#[test]
fn tokens_are_checked_in_every_model() {
    in_every_model(async |model| {
        let issuer = Issuer::start().await.unwrap();
        let [(_, url), audience] = issuer.variables();
        let keys = format!("{url}/keys");
        let vars = [
            ("BOSUN_AUTH_ISSUER", url),
            ("BOSUN_AUTH_JWKS_URL", &keys),
            audience,
            ("APP_AUTH", "true"),
        ];
        let lab = model.lab(&vars).await;
        crate::support::eventually(async || lab.probe("/readyz").await == 200).await;
        let mut client = lab.http1().await;
        let header = format!("authorization: Bearer {}", issuer.token("ada", &[]));
        client.begin("GET /me", &[&header]).await.unwrap();
        assert_eq!(client.reply().await.unwrap().text(), "ada");
        assert_eq!(client.get("/me").await.status, 401);
    });
}
