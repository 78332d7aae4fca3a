//! Redirects that are followed, and those that are errors.

use std::iter::repeat_with;

use bosun_context::error::Error;
use http::{Method, StatusCode};

use super::{Act, Server};
use crate::AcceptRedirect;

fn to(status: u16, location: &str) -> Act {
    Act::http((
        StatusCode::from_u16(status).unwrap(),
        [("location", location)],
    ))
}

#[tokio::test]
async fn a_redirect_within_the_upstream_is_followed() {
    let server = Server::start();
    let http = crate::http(server.name()).unwrap();
    for (method, status, then, body) in [
        (Method::GET, 302, Method::GET, "order"),
        (Method::PUT, 301, Method::PUT, "order"),
        (Method::POST, 303, Method::GET, ""),
        (Method::POST, 307, Method::POST, "order"),
        (Method::POST, 308, Method::POST, "order"),
    ] {
        server.will([to(status, "next?page=2")]);
        let request = http
            .request(method, "/a/b")
            .body("order")
            .bearer_auth("key");
        assert_eq!(request.send().await.unwrap().text().await.unwrap(), body);
        let second = &server.seen()[1];
        assert!(second.method == then && second.uri == "/a/next?page=2");
        assert_eq!(second.headers["authorization"], "Bearer key");
    }
}

#[tokio::test]
async fn any_other_is_an_error_that_names_the_place() {
    let (server, other) = (Server::start(), Server::start());
    let http = crate::http(server.name()).unwrap();
    let (here, away) = (
        format!("{}/next", server.address),
        format!("{}/next", other.address),
    );
    let post = || http.post("/?key=hunter2").body("order");
    let stream = reqwest::Body::wrap(http_body_util::Full::<bytes::Bytes>::from("order"));
    for (request, status, place, sent) in [
        (post(), 307, &away, 1),
        (post(), 303, &away, 1),
        (post(), 301, &here, 1),
        (post(), 302, &here, 1),
        (post().body(stream), 308, &here, 1),
        (http.get("/"), 302, &away, 1),
        (http.get("/"), 302, &here, 11),
    ] {
        let location = format!("http://ada:hunter2@{place}?key=hunter2");
        server.will(repeat_with(|| to(status, &location)).take(20));
        let error = Error::from(request.send().await.unwrap_err()).to_string();
        assert!(error.contains(&format!("to http://{place},")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
        assert_eq!((server.seen().len(), other.seen().len()), (sent, 0));
    }

    server.will([to(302, "/next")]);
    let response = http.get("/").with_extension(AcceptRedirect).send().await;
    assert_eq!(response.unwrap().headers()["location"], "/next");
}
