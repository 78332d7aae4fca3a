//! Runs mixes of clients, each drawn from a seed, against a new service with a limit of 256 MiB.

use std::{
    ops::Range,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Programs, lab::Lab};

const LIMIT_MIB: u64 = 256;
/// Seeds take these in turn.
const SETTINGS: [(&str, &str); 4] = [
    ("BOSUN_MODEL", "boss-worker"),
    ("BOSUN_MODEL", "work-stealing"),
    ("BOSUN_IO", "io-uring"),
    ("BOSUN_MODEL", "reuseport"),
];

pub(super) fn run(programs: &Programs, kv: &Path, seeds: Range<u64>) -> Result<()> {
    let (mut failures, mut highest) = (Vec::new(), 0);
    println!("seed  peak MiB    served   refused       cut");
    for seed in seeds.clone() {
        let mix = programs.drive("draw", &json!(seed))?;
        let is_redis = mix.to_string().contains("Redis");
        let vars = [
            ("BOSUN_MEMORY_LIMIT", &*format!("{LIMIT_MIB}Mi")),
            SETTINGS[seed as usize % SETTINGS.len()],
        ];
        let lab = match is_redis {
            true => Lab::start_kv(kv, &vars)?,
            false => Lab::start(&programs.lab, &vars)?,
        };
        match run_one(programs, lab, &mix) {
            Ok([peak, served, refused, cut]) => {
                println!("{seed:4}  {peak:8}  {served:8}  {refused:8}  {cut:8}");
                highest = highest.max(peak);
            }
            Err(error) => {
                println!("{seed:4}  failed: {error:#}\n      {mix}");
                failures.push(seed);
            }
        }
    }
    println!(
        "{} mixes; the highest peak, with sockets, was {highest} MiB",
        seeds.count()
    );
    ensure!(
        failures.is_empty(),
        "seeds {failures:?} failed; repeat one with `--first-seed N --seeds 1`"
    );
    Ok(())
}

fn run_one(programs: &Programs, lab: Lab, mix: &Value) -> Result<[u64; 4]> {
    let outcome = programs.drive("mix", &json!([mix, lab.addr, lab.pid()]))?;
    let peak = outcome["peak_mib"].as_u64().context("no peak")?;
    let tallies = outcome["tallies"].as_array().context("no tallies")?;
    let [served, refused, cut] = ["served", "refused", "cut"]
        .map(|name| tallies.iter().filter_map(|one| one[name].as_u64()).sum());
    ensure!(peak < LIMIT_MIB, "the peak was {peak} MiB");

    let shortages = lab.metric("bosun_memory_shortages_total")?;
    let counted = shortages + lab.metric("bosun_requests_refused_total")?;
    ensure!(
        refused + cut == 0 || counted > 0.0,
        "{refused} refused and {cut} cut, but none counted"
    );
    ensure!(
        shortages == 0.0 || lab.has_logged("memory is short")?,
        "no shortage was logged"
    );

    let left = Instant::now();
    while let used @ 2e6.. = lab.metric("bosun_memory_used_bytes")? {
        ensure!(
            left.elapsed() < Duration::from_secs(45),
            "{used} bytes are held for clients that have left"
        );
        thread::sleep(Duration::from_millis(50));
    }
    lab.stop()?;
    Ok([peak, served, refused, cut])
}
