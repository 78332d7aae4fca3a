//! Compares uploads to `lab` and to stock tonic, over a round trip of 20 ms.

use std::{
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Programs,
    lab::{Lab, build_in},
};
use crate::{root, step::Run};

const BYTES: u64 = 4_000_000;
const TARGET: f64 = 0.8;

fn group(
    protocol: &str,
    (connections, streams): (u64, u64),
    bytes: u64,
    habit: &str,
    up: Value,
) -> Value {
    json!({
        "protocol": protocol, "connections": connections, "streams": streams, "bytes": bytes,
        "habit": habit, "up": up, "down": "Free", "delay_ms": 0,
    })
}

pub(super) fn run(programs: &Programs) -> Result<()> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let _tonic = Command::new(build_in(
        &root().join("bench"),
        "peers",
        "peer-tonic",
        "release",
    )?)
    .env("PORT", address.port().to_string())
    .env("THREADS", thread::available_parallelism()?.to_string())
    .start()?;
    let is_up = |_| {
        thread::sleep(Duration::from_millis(50));
        TcpStream::connect(address).is_ok()
    };
    ensure!((0..200).any(is_up), "tonic did not start");

    let (free, slow) = (|| json!("Free"), || json!({"Rate": 80_000}));
    let mut failures = Vec::new();
    println!("{:>38}  MB/s  tonic alone  ratio", "");
    for (name, clients, neighbours) in [
        ("one call at a time", (1, 1), None),
        ("twenty on one connection", (1, 20), None),
        ("twenty connections", (20, 1), None),
        (
            "one, beside 16 quiet streams",
            (1, 1),
            Some(group("GrpcStream", (16, 1), 10, "Quiet", free())),
        ),
        (
            "one, beside 60 slow streams",
            (1, 1),
            Some(group("GrpcStream", (60, 1), 8000, "Eager", slow())),
        ),
        (
            "one, beside 60 slow uploads of 4 MB",
            (1, 1),
            Some(group("Http1", (60, 1), BYTES, "Eager", slow())),
        ),
    ] {
        let mut calls = group("Grpc", clients, BYTES, "Eager", free());
        calls["delay_ms"] = 5000.into();
        let lab = Lab::start(&programs.lab, &[("BOSUN_MEMORY_LIMIT", "256Mi")])?;
        let own = speed(
            programs,
            lab.addr,
            [calls.clone()].into_iter().chain(neighbours).collect(),
        )?;
        let peer = speed(programs, address, vec![calls])?;
        println!("{name:>38}  {own:4.0}  {peer:11.0}  {:5.2}", own / peer);
        failures.extend((own < TARGET * peer).then_some(name));
    }
    ensure!(
        failures.is_empty(),
        "below {TARGET} of tonic's speed: {failures:?}"
    );
    Ok(())
}

/// The megabytes that the first group has echoed in each of the eight seconds after its delay.
fn speed(programs: &Programs, address: SocketAddr, groups: Vec<Value>) -> Result<f64> {
    let mix = json!({"round_trip_ms": 20, "seconds": 13, "groups": groups});
    let outcome = programs.drive("mix", &json!([mix, address, null]))?;
    let served = outcome["tallies"][0]["served"]
        .as_u64()
        .context("no tally")?;
    Ok((served * BYTES) as f64 / 8e6)
}
