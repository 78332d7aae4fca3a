//! Every mistake in a service's own code ends the same way, with its cause and its remedy.

use std::{convert::Infallible, time::Duration};

use axum::{Router, routing::get};
use bosun::{
    App, Error, ListenerSpec, PoolSpec, Result, Service,
    client::{Breaker, Upstream},
    messaging::{ConsumerSpec, Message},
    testing,
};
use futures_util::stream;

use crate::contracts::{Library, proto::library::library_server::LibraryServer};

struct Never;

impl Message for Never {
    fn header(&self, _: &str) -> Option<&[u8]> {
        None
    }

    async fn ack(&self) -> Result<()> {
        Ok(())
    }

    async fn nack(&self, _: &Error) -> Result<()> {
        Ok(())
    }
}

fn consume(app: &mut App, spec: ConsumerSpec) {
    let subscribe = async || Ok(stream::pending::<Result<Never, Infallible>>());
    app.consume(spec, subscribe, async |_| Ok(()));
}

fn orders() -> ConsumerSpec {
    ConsumerSpec::new("test", "orders")
}

async fn assert_fails(service: Service, setup: fn(&mut App) -> Result<()>, causes: &[&str]) {
    let started = testing::start(service, async move |app, (): ()| setup(app));
    let error = started.await.unwrap_err().to_string();
    assert!(error.starts_with("the set-up failed: "), "{error}");
    assert!(causes.iter().all(|cause| error.contains(cause)), "{error}");
}

#[tokio::test]
async fn the_mistakes_of_a_set_up_are_named_together() {
    let setup = |app: &mut App| {
        app.every("sweep", Duration::ZERO, async || Ok(()));
        consume(app, orders().concurrency(0));
        consume(app, orders().timeout(Duration::ZERO));
        for _ in 0..2 {
            consume(app, orders());
            app.grpc(LibraryServer::new(Library));
        }
        app.listen("redis", async |_| Ok(())).map(drop)
    };
    let causes = [
        r#"the task "sweep" has a period of zero"#,
        "a concurrency of 0",
        "a timeout of zero",
        "already a consumer",
        "Library",
        r#"no listener called "redis""#,
    ];
    assert_fails(bosun::service!(), setup, &causes).await;
}

#[tokio::test]
async fn the_mistakes_in_what_is_declared_are_named_together() {
    let command = async |(): (), _| Ok(());
    let service = bosun::service!()
        .pool(PoolSpec::blocking("files").threads(0))
        .listener(ListenerSpec::new("two words", 7000))
        .command("plan", "Taken", command)
        .command("help", "Taken too", command)
        .command("twice", "Once", command)
        .command("twice", "Again", command);
    let causes = ["`.threads(0)`", "two words", "`plan`", "`help`", "`twice`"];
    assert_fails(service, |_| Ok(()), &causes).await;
}

#[tokio::test]
async fn a_mistake_that_a_client_or_axum_finds_ends_the_same_way() {
    let client = |_: &mut App| {
        let upstream = Upstream::new("catalog:7070").breaker(Breaker::default().failures(0));
        upstream.http().map(drop)
    };
    assert_fails(bosun::service!(), client, &["`Breaker::off()`"]).await;

    let routes = |app: &mut App| {
        let router = || Router::new().route("/", get(async || ""));
        app.http(router()).http(router());
        Ok(())
    };
    assert_fails(bosun::service!(), routes, &["Overlapping method route"]).await;
}
