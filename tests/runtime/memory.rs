//! No traffic takes a service past its memory limit. `cargo xtask soak memory` gives the figures.

mod downloads;
mod mixes;

use e2e_driver::link::Link;
use e2e_driver::pressure::{self, Traffic};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::{Mutex, MutexGuard};

use crate::support::{Lab, Vars, eventually, grpcio, grpcio_at, ms};

/// Each of these takes both CPUs and hundreds of megabytes.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// A stall's report reads the program's symbols, and a loaded machine would cause one.
const LIMIT: [(&str, &str); 2] = [("BOSUN_MEMORY_LIMIT", "256Mi"), ("BOSUN_STALL_WARN", "30s")];

async fn turn() -> MutexGuard<'static, ()> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    ONE_AT_A_TIME.lock().await
}

/// Sends traffic to a service with a limit of 256 MiB, and checks its memory then and afterwards.
async fn stays_within_the_limit(vars: Vars<'_>, traffic: impl AsyncFnOnce(&Lab)) {
    let _turn = turn().await;
    let lab = Lab::start(&[vars, &LIMIT].concat()).await;
    let at_rest = lab.resident_mib();
    traffic(&lab).await;
    let peak = lab.peak_resident_mib();
    assert!(peak < 230, "{peak} MiB");
    eventually(async || lab.resident_mib() < at_rest + 30).await;
}

macro_rules! cases {
    ($($name:ident: $traffic:ident $($variable:literal = $value:literal)?,)*) => {$(
        #[tokio::test]
        async fn $name() {
            stays_within_the_limit(&[$(($variable, $value))?], async |lab| {
                pressure::run(Traffic::$traffic, &lab.addr.to_string()).await.unwrap();
            })
            .await;
        }
    )*};
}

cases! {
    uploads: Uploads,
    uploads_on_io_uring: Uploads "BOSUN_IO" = "io-uring",
    chunked_uploads: ChunkedUploads "BOSUN_MODEL" = "thread-per-connection",
    http2_uploads: Http2Uploads,
    large_calls: LargeCalls "BOSUN_MODEL" = "work-stealing",
    unfinished_uploads: UnfinishedUploads,
    unread_echoes: UnreadEchoes,
    unread_streams: UnreadStreams,
    unread_large_streams: UnreadLargeStreams,
    silent_calls: SilentCalls,
    dripping_uploads: DrippingUploads,
    unfinished_headers: UnfinishedHeaders,
    idle_websockets: IdleWebSockets,
    large_messages: LargeMessages,
    oversized_messages: OversizedMessages,
}

#[tokio::test]
async fn unread_streams_from_grpcio() {
    stays_within_the_limit(&[], async |lab| grpcio(lab, "unread_streams")).await;
}

#[tokio::test]
async fn decompression_bombs() {
    stays_within_the_limit(&[], async |lab| grpcio(lab, "compression")).await;
}

#[tokio::test]
async fn messages_of_many_fields() {
    stays_within_the_limit(&[], async |lab| grpcio(lab, "many_fields")).await;
}

#[tokio::test]
async fn json_of_many_fields() {
    stays_within_the_limit(&[], async |lab| {
        for (tags, allowed) in [(1_048_575, &[413][..]), (600_000, &[200, 503])] {
            let body = format!(r#"{{"name":"A","tags":[{}""]}}"#, r#""","#.repeat(tags));
            let post = async |_| {
                lab.http1()
                    .await
                    .post("/v1/greetings", &[], body.as_bytes())
                    .await
                    .status
            };
            for status in futures_util::future::join_all((0..4).map(post)).await {
                assert!(allowed.contains(&status), "{tags}: {status}");
            }
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_large_calls_from_grpcio_over_a_round_trip() {
    stays_within_the_limit(&[], async |lab| {
        let proxy = Link::with_round_trip(ms(2)).proxy(lab.addr.to_string());
        grpcio_at(lab, proxy.await.unwrap(), "large_calls");
    })
    .await;
}

#[tokio::test]
async fn connections_that_go_idle_give_their_buffers_back() {
    const COUNT: u64 = 4000;
    stays_within_the_limit(&[], async |lab| {
        let heap_kib = || (lab.resident_mib() - lab.resident_files_mib()) * 1024;
        let (before, mut clients) = (heap_kib(), Vec::new());
        for _ in 0..COUNT {
            let mut client = lab.http1().await;
            assert_eq!(client.get("/json").await.status, 200);
            clients.push(client);
        }
        eventually(async || heap_kib() < before + 6 * COUNT).await;
    })
    .await;
}

#[tokio::test]
async fn a_body_in_chunks_of_one_byte() {
    const LENGTH: usize = 1_000_000;
    stays_within_the_limit(&[], async |lab| {
        let (mut client, before) = (lab.http1().await, lab.resident_mib());
        client
            .begin("POST /echo", &["transfer-encoding: chunked"])
            .await
            .unwrap();
        for _ in 0..100 {
            client
                .send("1\r\nx\r\n".repeat(LENGTH / 100))
                .await
                .unwrap();
        }
        client.send("0\r\n\r\n").await.unwrap();
        assert!(client.reply().await.unwrap().ok() == "x".repeat(LENGTH));
        assert!(lab.peak_resident_mib() < before + 15);
    })
    .await;
}
