//! Times an established TLS connection while new ones keep arriving, with a boss and without.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::{lab::Lab, percentile};
use crate::{step::Run, tools};

const SECONDS: u32 = 10;
/// They arrive in ten waves a second.
const HANDSHAKES_A_SECOND: u32 = 200;

pub(super) fn run(program: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    Command::new(tools::apt("openssl", "openssl")?)
        .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes"])
        .args(["-subj", "/CN=localhost", "-out", &cert, "-keyout", &key])
        .read()?;

    println!("model        handshakes/s    median       p99   reactor CPU");
    for model in ["boss-worker", "pooled"] {
        let vars = [
            ("BOSUN_MODEL", model),
            ("BOSUN_WORKER_THREADS", "1"),
            ("BOSUN_TLS_CERT", &cert),
            ("BOSUN_TLS_KEY", &key),
        ];
        let lab = Lab::start(program, &vars)?;
        let url = format!("https://{}/json", lab.addr);
        for rate in [0, HANDSHAKES_A_SECOND] {
            let before = lab.cpu_time("worker-")?;
            let mut times = std::thread::scope(|scope| {
                let storm = scope.spawn(|| storm(&url, rate));
                let times = established(&url);
                storm.join().ok().context("the storm panicked")?.and(times)
            })?;
            let cpu = lab.cpu_time("worker-")? - before;
            let [median, p99] = [50, 99].map(|percent| percentile(&mut times, percent));
            println!("{model:<12} {rate:>12} {median:>9.1?} {p99:>9.1?} {cpu:>13.1?}");
        }
        lab.stop()?;
    }
    Ok(())
}

/// Makes `rate` new connections a second, with one request each.
fn storm(url: &str, rate: u32) -> Result<()> {
    if rate == 0 {
        return Ok(());
    }
    let (total, wave) = ((rate * SECONDS).to_string(), (rate / 10).to_string());
    let report = Command::new(tools::h2load()?)
        .args(["--h1", "--requests", &total, "--clients", &total])
        .args(["--rate", &wave, "--rate-period", "100ms", url])
        .read()?;
    let all = format!(" {total} succeeded");
    ensure!(report.contains(&all), "handshakes failed\n{report}");
    Ok(())
}

/// The latencies of steady requests on one connection. The rate does not divide the waves'.
fn established(url: &str) -> Result<Vec<Duration>> {
    let log = NamedTempFile::new()?;
    Command::new(tools::h2load()?)
        .args(["--rps", "97", "--duration", &SECONDS.to_string(), url])
        .arg("--log-file")
        .arg(log.path())
        .read()?;
    let time = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [_, "200", microseconds, ..] => Ok(Duration::from_micros(microseconds.parse()?)),
        _ => anyhow::bail!("a request failed: {line}"),
    };
    fs::read_to_string(log)?.lines().map(time).collect()
}
