//! `cargo xtask demo`: generates a service, starts it and calls it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    no_more, project, root,
    step::{Background, Run, step},
    tools,
};

/// Runs the command.
pub fn run(args: Arguments) -> Result<()> {
    no_more(args)?;
    let cargo_generate = tools::cargo_generate()?;
    let parent = TempDir::with_prefix("bosun-demo-")?.keep();
    let folder = step("Generating the service `hello`", || {
        project::generate(&parent, "hello", &[])
    })?;
    step("Building it", || {
        let build = ["build", "--locked", "--bins", "--examples"];
        project::cargo(&folder).args(build).run()
    })?;
    let built = project::target().join("debug");
    let hello = built.join("hello");

    step("Its plan: `hello plan`", || {
        Command::new(&hello).arg("plan").run()
    })?;
    let (service, address) = step("Starting it on a free port", || start(&hello))?;
    step(&format!("HTTP: GET http://{address}/?name=Ada"), || {
        println!("{}", get(&address, "/?name=Ada")?);
        Ok(())
    })?;
    step("gRPC, on the same port: hello.v1.Greeter/Greet", || {
        let call = built.join("examples/call");
        Command::new(call).args(["Grace", &address]).run()
    })?;
    drop(service);

    println!(
        "
The service has stopped. Its source is in {folder}. To try next:

    {hello}
        Serves on port 8080. Open http://localhost:8080/docs for its API, and
        http://localhost:6060/debug/threads for its threads.

    BOSUN_MODEL=reuseport {hello} plan
        Plans another thread model for the same code.

    {cargo_generate} generate --git file://{root} --name orders
        Starts a service of your own, when run outside this checkout.
        docs/tutorial.md takes it from there to a pod.",
        folder = folder.display(),
        hello = hello.display(),
        cargo_generate = cargo_generate.display(),
        root = root().display(),
    );
    Ok(())
}

/// Starts the service, and returns it with its address once it is ready.
fn start(binary: &Path) -> Result<(Background, String)> {
    let mut service = Command::new(binary)
        .env("BOSUN_LISTEN", "127.0.0.1:0")
        .env("BOSUN_ADMIN_LISTEN", "127.0.0.1:0")
        .env("BOSUN_DEBUG_LISTEN", "off")
        .env("BOSUN_LOG_FORMAT", "json")
        .env_remove("BOSUN_LOG_FILTER")
        .env_remove("RUST_LOG")
        .stdout(Stdio::piped())
        .start()?;
    let mut log = BufReader::new(service.0.stdout.take().context("no log")?);
    let mut line = String::new();
    while log.read_line(&mut line)? > 0 {
        let event: Value = serde_json::from_str(&line)?;
        if event["message"] == "ready" {
            let address = event["listen"].as_str().context("no address")?;
            thread::spawn(move || io::copy(&mut log, &mut io::stdout()));
            return Ok((service, address.to_owned()));
        }
        // The rest of a good start repeats the plan.
        if event["level"] != "INFO" {
            print!("{line}");
        }
        line.clear();
    }
    bail!("it stopped before it was ready")
}

/// The body of a successful response.
fn get(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let request = format!("GET {path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{response}");
    let (_, body) = response.split_once("\r\n\r\n").context("no body")?;
    Ok(body.to_owned())
}
