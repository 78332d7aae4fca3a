//! Business pools: refusals, bulkheads, and jobs that must not run.

use std::{pin::pin, thread};

use axum::{Router, routing::get};
use bosun::{
    App, Pool, PoolSpec, RequestTimeout,
    testing::{self, TestService},
};
use futures_util::future::poll_immediate;
use lab::proto::lab_client::LabClient;
use tokio::io::AsyncWriteExt;
use tonic::Code;

use crate::support::{self, Counter, Gate, Http1, Http2, Vars, in_every_model, message, ms, start};

/// A service whose one business thread is held at a gate.
struct Held {
    service: TestService,
    job: Job,
    gate: Gate,
    holder: Http1,
}

/// What has become of the requests to `/job`.
#[derive(Clone, Default)]
struct Job {
    queued: Counter,
    ran: Counter,
    handlers_gone: Counter,
}

impl Job {
    async fn submit(self, pool: Pool) -> bosun::Result<()> {
        let _gone = self.handlers_gone.on_drop();
        let mut job = pin!(pool.run(move || self.ran.add()));
        if let Some(refused) = poll_immediate(&mut job).await {
            return Ok(refused?);
        }
        self.queued.add();
        Ok(job.await?)
    }
}

impl Held {
    async fn start(more: Vars<'_>) -> Self {
        let (job, gate) = (Job::default(), Gate::default());
        let vars = [&[("BOSUN_BUSINESS_THREADS", "1")], more].concat();
        let (counted, held) = (job.clone(), gate.clone());
        let service = start(&vars, |app| {
            let (pool, same) = (app.business(), app.business());
            let submit = get(move || counted.submit(same));
            let hold = get(async move || pool.run(move || held.block()).await);
            let routes = Router::new()
                .route("/hold", hold.layer(RequestTimeout::none()))
                .route("/job", submit.clone())
                .route("/hasty-job", submit.layer(RequestTimeout::after(ms(300))));
            app.http(routes);
        })
        .await;
        let mut holder = Http1::connect(service.addr()).await;
        holder.begin("GET /hold", &[]).await.unwrap();
        gate.entered.reached(1).await;
        Self {
            service,
            job,
            gate,
            holder,
        }
    }

    async fn queue(&self, path: &str) -> Http1 {
        let queued = self.job.queued.count();
        let mut client = Http1::connect(self.service.addr()).await;
        client.begin(&format!("GET {path}"), &[]).await.unwrap();
        self.job.queued.reached(queued + 1).await;
        client
    }

    /// Frees the thread, lets it work through the queue, and returns how many jobs ran.
    async fn release(mut self) -> usize {
        self.gate.open();
        self.holder.reply().await.unwrap().ok();
        support::eventually(async || self.holder.get("/block?ms=0").await.status == 200).await;
        self.job.ran.count()
    }
}

#[tokio::test]
async fn a_full_queue_refuses_without_waiting_on_both_protocols() {
    let held = Held::start(&[("BOSUN_BUSINESS_QUEUE", "2")]).await;
    let queued = [held.queue("/job").await, held.queue("/job").await];

    let addr = held.service.addr();
    support::get(addr, "/job").await.assert_refused();
    let mut grpc = LabClient::new(held.service.grpc());
    let refusal = grpc.block(message("", 0)).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unavailable);
    support::get(addr, "/json").await.ok();

    held.gate.open();
    for mut client in queued {
        client.reply().await.unwrap().ok();
    }
    assert_eq!(held.release().await, 2);
}

#[test]
fn a_queued_job_whose_caller_left_never_runs() {
    support::in_models(
        |model| !model.is_inline(),
        async |model| {
            let held = Held::start(&model.vars(&[])).await;
            drop(held.queue("/job").await);

            let mut half_closed = held.queue("/job").await;
            half_closed.stream().shutdown().await.unwrap();

            let http2 = Http2::connect(held.service.addr()).await;
            let (_response, mut stream) = http2.begin("GET /job", &[]).await;
            held.job.queued.reached(3).await;
            stream.send_reset(h2::Reason::CANCEL);

            held.job.handlers_gone.reached(3).await;
            assert_eq!(held.release().await, 0);
        },
    );
}

#[tokio::test]
async fn abandoned_jobs_do_not_fill_the_queue() {
    let held = Held::start(&[("BOSUN_BUSINESS_QUEUE", "1")]).await;
    drop(held.queue("/job").await);
    held.job.handlers_gone.reached(1).await;
    let _waiting = held.queue("/job").await;
    assert_eq!(held.release().await, 1);
}

#[tokio::test]
async fn a_closure_that_never_runs_is_dropped_by_its_own_caller() {
    let (gate, mut dropped) = (Gate::default(), Vec::new());
    let (send, pool) = tokio::sync::oneshot::channel();
    let vars = [("BOSUN_BUSINESS_THREADS", "1")];
    let _service = start(&vars, |app| drop(send.send(app.business()))).await;
    let (pool, held) = (pool.await.unwrap(), gate.clone());
    let mut holder = pin!(pool.run(move || held.block()));
    assert!(poll_immediate(&mut holder).await.is_none());
    gate.entered.reached(1).await;

    // The second job clears the first from the queue, by when the first's closure must be gone.
    for _ in 0..2 {
        let count = Counter::default();
        let captured = count.on_drop();
        let mut job = Box::pin(pool.run(move || drop(captured)));
        assert!(poll_immediate(&mut job).await.is_none());
        dropped.push(count.count());
        drop(job);
        dropped.push(count.count());
    }
    gate.open();
    holder.await.unwrap();
    assert_eq!(dropped, [0, 1, 0, 1]);
}

#[tokio::test]
async fn a_queued_job_whose_deadline_passed_never_runs() {
    let held = Held::start(&[]).await;
    let mut client = held.queue("/hasty-job").await;
    client.reply().await.unwrap().problem(504);
    assert_eq!(held.release().await, 0);
}

#[test]
fn a_panic_in_a_job_fails_that_request_alone() {
    in_every_model(async |model| {
        let service = start(&model.vars(&[]), |app| {
            let pool = app.business();
            let job = async move || pool.run::<(), _>(|| panic!("a private detail")).await;
            app.http(Router::new().route("/job", get(job)));
        })
        .await;
        let mut client = Http1::connect(service.addr()).await;
        for _ in 0..10 {
            let reply = client.get("/job").await;
            reply.problem(500);
            assert!(!reply.text().contains("private"));
        }
        client.get("/block?ms=0").await.ok();
    });
}

#[test]
fn a_full_named_pool_leaves_the_others_alone() {
    in_every_model(async |model| {
        let (job, gate) = (Job::default(), Gate::default());
        let (counted, held) = (job.clone(), gate.clone());
        let service = bosun::service!().pool(PoolSpec::blocking("files").threads(1).queue(1));
        let setup = async |app: &mut App, (): ()| {
            let (pool, same) = (app.pool("files")?, app.pool("files")?);
            let hold = move || {
                held.block();
                thread::current().name().unwrap().to_owned()
            };
            let routes = Router::new()
                .route("/hold", get(async move || pool.run(hold).await))
                .route("/job", get(move || counted.submit(same)));
            app.http(routes);
            lab::setup(app, ()).await
        };
        let service = testing::start_with(service, model.vars(&[]), setup).await;
        let service = service.unwrap();
        let addr = service.addr();
        let (holder, queued, ()) = tokio::join!(
            support::get(addr, "/hold"),
            async {
                gate.entered.reached(1).await;
                support::get(addr, "/job").await
            },
            async {
                job.queued.reached(1).await;
                support::get(addr, "/job").await.assert_refused();
                support::get(addr, "/block?ms=0").await.ok();
                gate.open();
            },
        );
        assert!(holder.ok().starts_with("files-"), "{holder:?}");
        queued.ok();
    });
}

#[tokio::test]
async fn asking_for_an_undeclared_pool_fails_set_up_and_names_it() {
    let setup = async |app: &mut App, (): ()| app.pool("hsah").map(drop);
    let service = bosun::service!().pool(PoolSpec::cpu("hash"));
    let error = testing::start(service, setup).await.err().unwrap();
    assert!(error.to_string().contains("hsah"), "{error}");
}

#[tokio::test]
async fn a_job_knows_its_request() {
    let service = start(&[], |app| {
        let pool = app.business();
        let job = || bosun::deadline().and(bosun::request_id()).unwrap();
        app.http(Router::new().route("/id", get(async move || pool.run(job).await)));
    })
    .await;
    let reply = support::get(service.addr(), "/id").await;
    assert_eq!(Some(reply.ok()), reply.header("x-request-id"));
}
