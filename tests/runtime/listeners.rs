//! Handlers of a service's own protocol, as people write them.

use std::time::Duration;

use bosun::{
    App, ListenerSpec, Result,
    tcp::Connection,
    testing::{self, TestService},
};
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_util::codec::{Framed, LinesCodec};

use crate::support::{Counter, Gate, Lab, Vars, connect, soon};

async fn start<F: Future<Output = Result<()>> + Send + 'static>(
    vars: Vars<'_>,
    handler: impl Fn(Connection, bosun::Pool) -> F + Send + Sync + 'static,
) -> TestService {
    let setup = async |app: &mut App, (): ()| {
        let pool = app.business();
        app.listen("lines", move |client| handler(client, pool.clone()))?;
        Ok(())
    };
    let service = bosun::service!().listener(ListenerSpec::new("lines", 7000));
    let started = testing::start_with(service, vars.iter().copied(), setup);
    started.await.unwrap()
}

async fn client(service: &TestService) -> Framed<TcpStream, LinesCodec> {
    Framed::new(
        connect(service.listener_addr("lines")).await,
        LinesCodec::new(),
    )
}

async fn next(client: &mut Framed<TcpStream, LinesCodec>) -> Option<String> {
    soon(client.try_next()).await.unwrap()
}

async fn has_metric(service: &TestService, line: &str) -> bool {
    let response = service.http().get(service.admin_url("/metrics")).send();
    response.await.unwrap().text().await.unwrap().contains(line)
}

#[tokio::test]
async fn a_handler_speaks_first_uses_a_pool_and_panics_alone() {
    let service = start(&[], async |connection, pool| {
        let peer = connection.peer_addr();
        let mut lines = connection.framed(LinesCodec::new());
        lines.send(peer.to_string()).await?;
        while let Some(line) = lines.try_next().await? {
            assert_ne!(line, "panic");
            let in_job = pool.run(bosun::request_id).await?;
            let is_same = in_job.is_some() && in_job == bosun::request_id();
            lines.feed(is_same.to_string()).await?;
        }
        Ok(())
    })
    .await;
    let (mut first, mut second) = (client(&service).await, client(&service).await);
    for client in [&mut first, &mut second] {
        let own = client.get_ref().local_addr().unwrap().to_string();
        assert_eq!(next(client).await, Some(own));
    }
    first.send("panic").await.unwrap();
    assert_eq!(next(&mut first).await, None);
    second.send("job").await.unwrap();
    assert_eq!(next(&mut second).await.unwrap(), "true");
    let panics = "bosun_listener_failures_total{listener=\"lines\",reason=\"panic\"} 1";
    assert!(has_metric(&service, panics).await);
}

#[tokio::test]
async fn an_idle_read_fails_on_any_task_and_the_handler_can_still_write() {
    let service = start(&[("BOSUN_IDLE_TIMEOUT", "200ms")], async |mut io, _| {
        tokio::spawn(async move {
            let error = io.read_to_end(&mut Vec::new()).await.unwrap_err();
            io.write_all(format!("{:?}\n", error.kind()).as_bytes())
                .await
        });
        Ok(())
    })
    .await;
    let mut client = client(&service).await;
    client.send("half of a message").await.unwrap();
    assert_eq!(next(&mut client).await.unwrap(), "TimedOut");
    assert_eq!(next(&mut client).await, None);
}

#[tokio::test]
async fn a_busy_handler_is_not_idle_and_the_drain_waits_for_it() {
    let gate = Gate::default();
    let held = gate.clone();
    let service = start(&[("BOSUN_IDLE_TIMEOUT", "2s")], move |connection, _| {
        let gate = held.clone();
        async move {
            let mut lines = connection.framed(LinesCodec::new());
            while let Some(line) = lines.try_next().await? {
                gate.pass().await;
                lines.send(line).await?;
            }
            Ok(())
        }
    })
    .await;
    let mut busy = client(&service).await;
    busy.send("slow").await.unwrap();
    gate.entered.reached(1).await;
    assert_eq!(next(&mut client(&service).await).await, None);

    let mut idle = client(&service).await;
    let stopped = tokio::spawn(service.stop());
    assert_eq!(next(&mut idle).await, None);
    gate.open();
    assert_eq!(next(&mut busy).await.unwrap(), "slow");
    soon(stopped).await.unwrap().unwrap();
}

#[tokio::test]
async fn the_halves_of_a_split_connection_work_on_two_tasks() {
    let received = Counter::default();
    let counter = received.clone();
    let service = start(&[], move |connection, _| {
        let (mut sink, mut stream) = connection.framed(LinesCodec::new()).split();
        let counter = counter.clone();
        tokio::spawn(async move {
            while let Some(Ok(_)) = stream.next().await {
                counter.add();
            }
        });
        async move {
            for _ in 0..20 {
                sink.send("x".repeat(1 << 20)).await?;
            }
            Ok(())
        }
    })
    .await;
    let mut client = client(&service).await;
    for count in 1..=20 {
        client.send("poke").await.unwrap();
        received.reached(count).await;
        assert_eq!(next(&mut client).await.unwrap().len(), 1 << 20);
    }
}

#[tokio::test]
async fn a_codec_without_a_limit_is_held_to_max_body() {
    let service = start(&[("BOSUN_MAX_BODY", "100kB")], async |connection, _| {
        let mut lines = connection.framed(LinesCodec::new());
        while let Some(line) = lines.next().await {
            let reply = line.map_or_else(|error| error.to_string(), |line| line.len().to_string());
            lines.send(&reply).await?;
            reply.parse::<usize>()?;
        }
        Ok(())
    })
    .await;
    let mut client = client(&service).await;
    for length in [99_999, 99_999, 300_000] {
        client.send("x".repeat(length)).await.unwrap();
    }
    for reply in ["99999", "99999", "a frame exceeds BOSUN_MAX_BODY"] {
        assert_eq!(next(&mut client).await.unwrap(), reply);
    }
}

#[tokio::test]
async fn the_watchdog_names_the_listener_of_a_handler_that_blocks() {
    let lab = Lab::fixture(&[]).await;
    let _client = connect(lab.listener("blocking").await).await;
    let stall = lab.logged("reactor stalled").await;
    assert_eq!(stall["route"], "blocking");
}

#[tokio::test]
async fn a_listener_and_its_handler_must_both_be_there() {
    let spec = |name| ListenerSpec::new(name, 7000).idle_timeout(Duration::MAX);
    for (declared, served, says) in [
        (&["a"][..], &[][..], "app.listen(\"a\", handler)"),
        (&[], &["a"], "ListenerSpec::new(\"a\", PORT)"),
        (&["a"], &["a", "a"], "has a handler already"),
        (&["a-b", "A_B"], &[], "declared twice"),
        (&["a b"], &[], "use letters"),
    ] {
        let service = (declared.iter()).fold(bosun::service!(), |s, name| s.listener(spec(*name)));
        let setup = async move |app: &mut App, (): ()| {
            (served.iter()).try_for_each(|name| app.listen(name, async |_| Ok(())).map(drop))
        };
        let error = testing::start(service, setup)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(says), "{error}");
    }
}
