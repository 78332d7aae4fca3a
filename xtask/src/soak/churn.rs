//! Minutes of mixed and rude traffic beside many open connections, watching for leaks.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{
    client::{Client, request, sleep_until},
    lab::Lab,
};
use crate::{step::Run, tools};

const WAIT_LIMIT: Duration = Duration::from_secs(30);
/// Each open connection makes a request this often, which is within the idle timeout.
const VISIT: Duration = Duration::from_secs(60);
const ROUND: Duration = Duration::from_millis(100);
const SAMPLE: Duration = Duration::from_secs(5);

/// What is watched, and how much it may grow, in percent.
const GAUGES: [(&str, u64); 3] = [("descriptors", 1), ("threads", 0), ("resident KiB", 5)];

pub(super) fn run(program: &Path, length: Duration, connections: u32) -> Result<()> {
    // Short enough for every connection to be replaced before the comparison begins.
    let age = format!("{}s", length.as_secs() / 4);
    let lab = Lab::start(program, &[("BOSUN_MAX_CONNECTION_AGE", &age)])?;
    let (addr, end) = (lab.addr, Instant::now() + length);
    let samples = thread::scope(|scope| {
        let loads = [
            (
                "keep-alive requests",
                scope.spawn(|| hold(addr, end, connections)),
            ),
            ("rounds of mixed requests", scope.spawn(|| mix(addr, end))),
            (
                "rounds of rude requests",
                scope.spawn(|| misbehave(addr, end)),
            ),
            ("gRPC calls", scope.spawn(|| call(addr, end))),
        ];
        let samples = watch(&lab, end);
        for (name, load) in loads {
            let count = load.join().ok().context("a client panicked")?;
            println!("{:>8} {name}", count.context(name)?);
        }
        samples
    })?;
    lab.stop()?;

    let quarter = samples.len() / 4;
    let mut grown = Vec::new();
    for (index, (name, percent)) in GAUGES.into_iter().enumerate() {
        let peak = |n: usize| {
            let samples = samples[n * quarter..].iter().take(quarter);
            samples.map(|sample| sample[index]).max().unwrap_or(0)
        };
        let peaks = [0, 1, 2, 3].map(peak);
        println!("{name}, the peak of each quarter: {peaks:?}");
        if peaks[3] * 100 > peaks[1] * (100 + percent) {
            grown.push(name);
        }
    }
    ensure!(grown.is_empty(), "{grown:?} grew after the second quarter");
    Ok(())
}

fn watch(lab: &Lab, end: Instant) -> Result<Vec<[u64; 3]>> {
    let mut samples = Vec::new();
    every(SAMPLE, end, |_| {
        samples.push([lab.count("fd")?, lab.count("task")?, lab.resident_kib()?]);
        Ok(())
    })?;
    Ok(samples)
}

/// Calls `turn` with 0, 1, 2 and so on until `end`, and returns the count.
fn every(period: Duration, end: Instant, mut turn: impl FnMut(u32) -> Result<()>) -> Result<u32> {
    let (start, mut count) = (Instant::now(), 0);
    while Instant::now() < end {
        turn(count)?;
        count += 1;
        sleep_until(end.min(start + period * count));
    }
    Ok(count)
}

fn expect(client: &mut Client, request: &str, status: u16) -> Result<()> {
    let line = || request.lines().next().unwrap_or_default().to_owned();
    let got = client.exchange(request).with_context(line)?;
    ensure!(got == status, "`{}` got {got}, not {status}", line());
    Ok(())
}

fn hold(addr: SocketAddr, end: Instant, connections: u32) -> Result<u32> {
    let new = |_| Client::new(addr, WAIT_LIMIT);
    let mut clients: Vec<_> = (0..connections.max(1)).map(new).collect();
    let (count, json) = (clients.len() as u32, request("/json", ""));
    every(VISIT / count, end, |turn| {
        let client = &mut clients[(turn % count) as usize];
        expect(client, &json, 200)?;
        // One that was asked to reconnect does so now, to keep the count up.
        if !client.is_connected() {
            expect(client, &json, 200)?;
        }
        Ok(())
    })
}

fn mix(addr: SocketAddr, end: Instant) -> Result<u32> {
    let mut client = Client::new(addr, WAIT_LIMIT);
    let upload = "POST /echo HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100000\r\n\r\n";
    let upload = upload.to_owned() + &"x".repeat(100_000);
    every(ROUND, end, |turn| {
        for path in ["/whoami", "/sleep?ms=1", "/block?ms=1", "/cpu?us=100"] {
            expect(&mut client, &request(path, ""), 200)?;
        }
        expect(&mut client, &upload, 200)?;
        expect(&mut client, &request("/panic", ""), 500)?;
        expect(&mut client, &request(&format!("/scan/{turn}"), ""), 404)
    })
}

fn misbehave(addr: SocketAddr, end: Instant) -> Result<u32> {
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
                   sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    let client = || Client::new(addr, WAIT_LIMIT);
    every(ROUND, end, |_| {
        // Closing a socket with unread data resets it.
        for request in [request("/stream", ""), request("/ws", upgrade)] {
            client().send(&request)?.peek(&mut [0])?;
        }
        for abandoned in [
            &request("/block?ms=20", ""),
            "POST /echo HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\nhalf",
            "GET /js",
        ] {
            client().send(abandoned)?;
        }
        expect(&mut client(), "nonsense\r\n\r\n", 400)
    })
}

/// Calls `Echo` from four new connections every ten seconds.
fn call(addr: SocketAddr, end: Instant) -> Result<u32> {
    const CALLS: u32 = 400;
    let message = NamedTempFile::new()?;
    fs::write(&message, b"\0\0\0\0\x06\x0a\x04ahoy")?;
    let mut h2load = Command::new(tools::h2load()?);
    h2load
        .args([
            "--requests",
            &CALLS.to_string(),
            "--clients",
            "4",
            "-m",
            "8",
        ])
        .args(["--connection-inactivity-timeout", "30"])
        .args(["--header", "content-type: application/grpc", "--data"])
        .arg(message.path())
        .arg(format!("http://{addr}/lab.v1.Lab/Echo"));
    let batches = every(Duration::from_secs(10), end, |_| {
        let report = h2load.read()?;
        let all = format!(" {CALLS} succeeded");
        ensure!(report.contains(&all), "calls failed\n{report}");
        Ok(())
    })?;
    Ok(batches * CALLS)
}
