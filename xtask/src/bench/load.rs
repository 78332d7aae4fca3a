//! Runs wrk, h2load and redis-benchmark against a server, and reads what they print.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::{
    kit::pinned,
    results::{Metric, Sample},
    server::Server,
};
use crate::step::Run;

/// What a load generator counted.
#[derive(Debug, PartialEq)]
pub(super) struct Counts {
    /// Requests that succeeded.
    pub(super) requests: f64,
    pub(super) errors: f64,
    /// Successes a second.
    pub(super) rate: f64,
}

/// Loads `path` flat out.
pub(super) fn wrk(
    server: &Server,
    path: &str,
    connections: usize,
    seconds: u32,
    options: &[&str],
) -> Result<Sample> {
    let cpus = server.kit.load_cpus(server.setup.cores);
    let mut wrk = pinned(cpus, "wrk");
    wrk.arg(format!("--threads={}", cpus.len().min(connections)))
        .arg(format!("--connections={connections}"))
        .arg(format!("--duration={seconds}"))
        .args(["--latency", "--timeout=30", &server.url(path)])
        .args(options);
    let before = server.cpu()?;
    let output = wrk.read()?;
    let cpu = server.cpu()? - before;
    let (counts, [p50, p99]) = read_wrk(&output).with_context(|| format!("wrk said:\n{output}"))?;
    sample(&counts, cpu, [p50, p99], server.kib()?)
}

/// An h2load command for `path`, to which the caller adds the shape of the load.
pub(super) fn h2load(server: &Server, path: &str, connections: usize) -> Command {
    let mut h2load = pinned(server.kit.load_cpus(server.setup.cores), "h2load");
    h2load
        .current_dir(server.kit.file(""))
        .arg(format!("--clients={connections}"))
        .arg("--groups=X25519") // What browsers use. It would otherwise end up with P-384.
        .args(["--connection-inactivity-timeout=30", &server.url(path)]);
    h2load
}

/// Runs an [`h2load`] command for a time, leaving the opening of its connections out of the
/// figures. Each reply must have a body of `reply_bytes`: gRPC fails with the HTTP status 200.
pub(super) fn timed(
    server: &Server,
    h2load: &mut Command,
    connections: usize,
    seconds: u32,
    reply_bytes: usize,
) -> Result<Sample> {
    let log = server.kit.file("latencies");
    fs::write(&log, "")?;
    let opening = connections * if server.setup.tls { 4000 } else { 150 };
    let mut running = h2load
        .arg(format!("--warm-up-time={}ms", 100 + opening / 1000))
        .args([&format!("--duration={seconds}"), "--log-file=latencies"])
        .stdout(Stdio::piped())
        .start()?;
    let (mut output, mut before, mut after) = (String::new(), None, None);
    for line in BufReader::new(running.0.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        if line.starts_with("Main benchmark duration is started") {
            before = Some((Instant::now(), server.cpu()?));
            let open = server.open_files()?;
            ensure!(open > connections, "it has only {open} files open");
        } else if line.starts_with("Main benchmark duration is over") {
            after = Some((Instant::now(), server.cpu()?, server.kib()?));
        }
        output += &(line + "\n");
    }
    let said = || format!("h2load said:\n{output}");
    let ((began, before), (ended, after, kib)) = before.zip(after).with_context(said)?;
    let mut counts = read_h2load(&output).with_context(said)?;
    // h2load divides by the time asked for, though with many connections it stops late.
    counts.rate = counts.requests / (ended - began).as_secs_f64();

    // Up to 16 replies on each connection straddle the start of the timed part.
    let whole = body_bytes(&output).with_context(said)? / reply_bytes as f64;
    ensure!(
        whole + 16.0 * connections as f64 >= counts.requests,
        "{} replies held only {whole:.0} bodies",
        counts.requests
    );
    let latencies = percentiles(&fs::read_to_string(log)?).context("no request was answered")?;
    sample(&counts, after - before, latencies, kib)
}

/// Sends a number of `command`s that takes about `seconds`, over 10,000 keys of 64-byte values.
pub(super) fn redis(server: &Server, command: &str, depth: usize, seconds: u32) -> Result<Sample> {
    let run = |command: &str, requests: usize, depth: usize| {
        let mut load = pinned(server.kit.load_cpus(server.setup.cores), "redis-benchmark");
        // It exits with a failure at the first error reply.
        load.args(["-p", &server.port.to_string(), "-t", command, "--csv"])
            .args(["-r", "10000", "-d", "64", "-P", &depth.to_string()])
            .args(["-n", &requests.to_string()])
            .read()
    };
    // Every key is then there, all but surely, so that a `GET` returns a value.
    run("set", 160_000, 16)?;
    let requests = 100_000 * depth * seconds as usize;
    let before = server.cpu()?;
    let output = run(command, requests, depth)?;
    let cpu = server.cpu()? - before;
    let column = |index| {
        let cell = output.lines().last()?.split(',').nth(index)?;
        cell.trim_matches('"').parse::<f64>().ok()
    };
    let said = || format!("redis-benchmark said:\n{output}");
    let counts = Counts {
        requests: requests as f64,
        errors: 0.0,
        rate: column(1).with_context(said)?,
    };
    let (p50, p99) = column(4).zip(column(6)).with_context(said)?;
    sample(&counts, cpu, [p50 * 1e3, p99 * 1e3], server.kib()?)
}

fn sample(counts: &Counts, cpu: Duration, [p50, p99]: [f64; 2], kib: f64) -> Result<Sample> {
    ensure!(counts.requests > 0.0, "no request succeeded");
    Ok(Sample::from([
        (Metric::Rate, counts.rate),
        (Metric::Cpu, cpu.as_secs_f64() * 1e6 / counts.requests),
        (Metric::P50, p50),
        (Metric::P99, p99),
        (Metric::Memory, kib / 1024.0),
        (Metric::Errors, counts.errors),
    ]))
}

/// The counts, and the median and 99th percentile of latency in microseconds.
fn read_wrk(output: &str) -> Option<(Counts, [f64; 2])> {
    let after = |label| {
        let mut lines = output.lines();
        lines.find_map(|line| Some(line.trim().strip_prefix(label)?.trim()))
    };
    let micros = |label| {
        let text = after(label)?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let units = [("us", 1.0), ("ms", 1e3), ("s", 1e6)];
        Some(number.parse::<f64>().ok()? * units.iter().find(|each| each.0 == unit)?.1)
    };
    let total = |label| {
        let words = after(label).unwrap_or_default().split([' ', ',']);
        let numbers = words.filter_map(|word| word.parse::<f64>().ok());
        numbers.fold(0.0, |sum, number| sum + number)
    };
    let answered = number_before(output, " requests in ")?;
    let refused = total("Non-2xx or 3xx responses:");
    let counts = Counts {
        requests: answered - refused,
        errors: refused + total("Socket errors:"),
        rate: total("Requests/sec:") * (1.0 - refused / answered),
    };
    Some((counts, [micros("50%")?, micros("99%")?]))
}

pub(super) fn read_h2load(output: &str) -> Option<Counts> {
    Some(Counts {
        requests: number_before(output, " succeeded,")?,
        errors: number_before(output, " failed,")?,
        rate: number_before(output, " req/s,")?,
    })
}

fn body_bytes(h2load_output: &str) -> Option<f64> {
    number_before(h2load_output, ") data")
}

/// The median and 99th percentile of the third column of h2load's log.
fn percentiles(log: &str) -> Option<[f64; 2]> {
    let micros = log
        .lines()
        .map(|line| line.split('\t').nth(2)?.parse().ok());
    let mut micros = micros.collect::<Option<Vec<u32>>>()?;
    micros.sort_unstable();
    let at = |percent: usize| {
        let rank = (micros.len() * percent).div_ceil(100);
        Some(f64::from(micros[rank.checked_sub(1)?]))
    };
    Some([at(50)?, at(99)?])
}

fn number_before(text: &str, label: &str) -> Option<f64> {
    let (before, _) = text.split_once(label)?;
    before.rsplit([' ', '(', '\n']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrk_errors_are_counted_and_are_not_throughput() {
        let output = "  Latency Distribution
     50%  412.00us
     75%  500.00us
     99%    1.25s
  1000 requests in 2.00s, 1.20MB read
  Socket errors: connect 1, read 2, write 0, timeout 4
  Non-2xx or 3xx responses: 250
Requests/sec:    500.00
";
        let counts = Counts {
            requests: 750.0,
            errors: 257.0,
            rate: 375.0,
        };
        assert_eq!(read_wrk(output), Some((counts, [412.0, 1_250_000.0])));
        assert_eq!(read_wrk("unable to connect"), None);
    }

    #[test]
    fn h2load_is_read() {
        let output = "finished in 1.15s, 900.00 req/s, 52.73KB/s
requests: 903 total, 967 started, 903 done, 900 succeeded, 3 failed, 0 errored, 0 timeout
traffic: 52.73KB (54000) total, 4.39KB (4500) headers (space savings 95.00%), 17.58KB (18000) data
";
        let counts = Counts {
            requests: 900.0,
            errors: 3.0,
            rate: 900.0,
        };
        assert_eq!(read_h2load(output), Some(counts));
        assert_eq!(body_bytes(output), Some(18_000.0));
        let log: String = (1..=200).rev().map(|n| format!("7\t200\t{n}\n")).collect();
        assert_eq!(percentiles(&log), Some([100.0, 198.0]));
        assert_eq!(percentiles(""), None);
    }
}
