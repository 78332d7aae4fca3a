//! What `cargo xtask soak` runs, and `cargo xtask e2e` inside the cluster, where Services' names
//! and addresses work.
//!
//! Each command takes one JSON argument and prints JSON.

mod collector;
mod grpc;
mod load;
mod request;

use std::{env, fs, net::SocketAddr};

use anyhow::{Context, Result, bail};
use e2e_driver::{footprint::Sampler, mix::Mix, overload, pressure};
use serde_json::{Value, from_str, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [command, input] = &args[..] else {
        bail!("give a command and one JSON argument");
    };
    let output = match command.as_str() {
        "certificate" => certificate(from_str(input)?)?,
        "collect" => collector::serve(from_str(input)?).await?,
        "flood" => request::flood(from_str(input)?).await?,
        "greet" => grpc::greet_once(from_str(input)?).await?,
        "load" => load::run(from_str(input)?).await?,
        "draw" => json!(Mix::from_seed(from_str(input)?)),
        "mix" => mix(from_str(input)?).await?,
        "overload" => json!(overload::run(from_str(input)?).await?),
        "pressure" => {
            let (traffic, address): (_, String) = from_str(input)?;
            json!(pressure::run(traffic, &address).await?)
        }
        "request" => request::once(from_str(input)?).await?,
        "threads" => threads(from_str(input)?)?,
        _ => bail!("there is no command `{command}`"),
    };
    println!("{output}");
    Ok(())
}

/// Runs a mix. Given the service's process, it also checks health and measures memory.
async fn mix((mix, address, pid): (Mix, SocketAddr, Option<u32>)) -> Result<Value> {
    let sampler = pid.map(|pid| Sampler::start(pid, address.port()));
    let tallies = mix
        .run(&address.to_string(), pid.is_some() && !mix.is_redis())
        .await?;
    Ok(json!({"tallies": tallies, "peak_mib": sampler.map(Sampler::peak_mib).transpose()?}))
}

/// A new self-signed certificate for `host`, as the data of a TLS Secret.
fn certificate(host: String) -> Result<Value> {
    let made = rcgen::generate_simple_self_signed([host])?;
    Ok(json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()}))
}

/// The CPUs on which the kernel lets each thread of a process run, by the thread's name.
fn threads(pid: u32) -> Result<Value> {
    let mut threads = json!({});
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let status = fs::read_to_string(task?.path().join("status"))?;
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.map(str::trim).context(name)
        };
        threads[field("Name:")?] = field("Cpus_allowed_list:")?.into();
    }
    Ok(threads)
}
