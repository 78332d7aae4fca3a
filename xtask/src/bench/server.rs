//! A running subject: starts it, checks its replies, and reads its use of CPU and memory.

use std::{
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::time::clock_getcpuclockid;
use rustix::process::{Pid, Signal, kill_process};

use super::{
    callgrind,
    database::Database,
    kit::{self, Kit},
    process::{Process, Site, WAIT_LIMIT},
    request::{GREETING, Request},
    subject::{GUARDED, Program, Subject},
    telemetry::Telemetry,
    workload::Setup,
};
use crate::{root, step::Run};

pub(super) struct Server<'a> {
    pub(super) kit: &'a Kit,
    pub(super) subject: Subject,
    pub(super) setup: Setup,
    pub(super) port: u16,
    pub(super) process: Process,
    pub(super) started: Instant,
    pub(super) telemetry: Telemetry,
    _upstream: Option<Process>,
    _database: Option<Database>,
}

impl<'a> Server<'a> {
    /// Returns once the port accepts connections.
    pub(super) fn start(kit: &'a Kit, subject: Subject, setup: Setup) -> Result<Self> {
        let upstream = setup
            .upstream
            .then(|| Process::beside_load(kit, "peer-floor"));
        let upstream = upstream.transpose()?;
        let port = upstream.as_ref().map(|upstream| upstream.site.port);
        let mut server = Self::calling(kit, subject, setup, port)?;
        server._upstream = upstream;
        Ok(server)
    }

    /// As [`start`](Self::start), with an upstream that is the caller's.
    pub(super) fn calling(
        kit: &'a Kit,
        subject: Subject,
        setup: Setup,
        upstream: Option<u16>,
    ) -> Result<Self> {
        let collector = setup.traces.then(|| Process::beside_load(kit, "collector"));
        let (collector, site) = (collector.transpose()?, Site::new(kit)?);
        let telemetry = Telemetry::new(setup, site.log(), collector);
        if subject.program == Program::Nginx {
            let config = fs::read_to_string(root().join("bench/nginx.conf"))?
                .replace("@PORT@", &site.port.to_string())
                .replace("@THREADS@", &setup.threads.to_string());
            fs::write(site.folder.join("nginx.conf"), config)?;
        }
        let mut command = command(kit, subject.program, setup, site.port);
        command.envs(telemetry.variables());
        if let Some(port) = upstream {
            let address = format!("127.0.0.1:{port}");
            command.envs(["APP_UPSTREAM", "UPSTREAM"].map(|name| (name, &address)));
        }
        let database = setup.database.then(|| Database::start(kit, setup.pooler));
        let database = database.transpose()?;
        command.envs(database.iter().map(|own| ("DATABASE_URL", &own.url)));
        if let Some(issuer) = kit.issuer.as_ref().filter(|_| GUARDED.contains(&subject)) {
            command.envs([("APP_AUTH", "true"), ("BOSUN_AUTH_AUDIENCE", "lab")]);
            command
                .envs(["BOSUN_AUTH_ISSUER", "BOSUN_AUTH_JWKS_URL"].map(|name| (name, &issuer.url)));
        }
        Ok(Self {
            kit,
            subject,
            setup,
            port: site.port,
            started: Instant::now(),
            process: Process::start(&mut command, site)?,
            telemetry,
            _upstream: None,
            _database: database,
        })
    }

    pub(super) fn url(&self, path: &str) -> String {
        let scheme = if self.setup.tls { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}{path}", self.port)
    }

    /// Opens a connection, gets `/json` on it and leaves it open.
    pub(super) fn greet(&self) -> Result<TcpStream> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        socket.set_read_timeout(Some(WAIT_LIMIT))?;
        socket.write_all(b"GET /json HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let (mut reply, mut buf) = (Vec::new(), [0; 1024]);
        while !reply.ends_with(GREETING.as_bytes()) {
            let count = socket.read(&mut buf).context("no greeting came")?;
            ensure!(count > 0, "wrong reply: {}", reply.escape_ascii());
            reply.extend(&buf[..count]);
        }
        Ok(socket)
    }

    /// Has curl make the request once, and checks the reply, the spans and the log line.
    pub(super) fn check(&self, request: &Request) -> Result<()> {
        let mut curl = Command::new("curl");
        curl.current_dir(self.kit.file(""))
            .args(["--disable", "--silent", "--show-error", "--fail"])
            .args(["--noproxy", "*", "--max-time", "60", "--cacert", "cert.pem"])
            .args(["--dump-header", "-", "--output", "reply"])
            .args(request.header_options())
            .arg(self.url(request.path));
        if !request.body.is_empty() {
            fs::write(self.kit.file("body"), &request.body)?;
            curl.args(["--data-binary", "@body"]);
        }
        let is_grpc = request.streams.is_some();
        if is_grpc {
            curl.arg("--http2-prior-knowledge");
        }
        let headers = curl.read()?;
        ensure!(
            !is_grpc || headers.contains("grpc-status: 0"),
            "the call failed:\n{headers}"
        );
        let reply = fs::read(self.kit.file("reply"))?;
        let (path, start) = (request.path, reply[..reply.len().min(200)].escape_ascii());
        ensure!(reply == request.reply, "wrong reply to {path}: {start}");
        self.telemetry.expect(1)
    }

    /// User and kernel time so far, of every thread that it has or had.
    pub(super) fn cpu(&self) -> Result<Duration> {
        let time = |pid: u32| {
            let clock = clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.cast_signed()));
            Ok(Duration::from(clock.context("it has exited")?.now()?))
        };
        self.processes().into_iter().map(time).sum()
    }

    /// The part of that which a JVM's compiler threads have used.
    pub(super) fn compiler_cpu(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.child.0.id()))?;
        let nanos = threads.flatten().filter_map(|thread| {
            let read = |name| fs::read_to_string(thread.path().join(name)).ok();
            read("comm").filter(|name| name.contains("CompilerThre"))?;
            read("schedstat")?.split(' ').next()?.parse::<u64>().ok()
        });
        Ok(Duration::from_nanos(nanos.sum()))
    }

    /// Resident memory.
    pub(super) fn kib(&self) -> Result<f64> {
        let kib = |pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            let line = line.context("it has exited")?;
            Ok(line.trim_end_matches("kB").trim().parse::<f64>()?)
        };
        self.processes().into_iter().map(kib).sum()
    }

    pub(super) fn open_files(&self) -> Result<usize> {
        let count = |pid| Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count());
        self.processes().into_iter().map(count).sum()
    }

    /// The process, and then its children: nginx's workers.
    fn processes(&self) -> Vec<u32> {
        let id = self.process.child.0.id();
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"));
        let ids = format!("{id} {}", children.unwrap_or_default());
        let ids = ids.split_whitespace().filter_map(|id| id.parse().ok());
        ids.collect()
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        // Killing nginx's master would leave its workers running.
        if self.subject.program == Program::Nginx
            && matches!(self.process.child.0.try_wait(), Ok(None))
            && kill_process(Pid::from_child(&self.process.child.0), Signal::TERM).is_ok()
        {
            let _ = self.process.child.0.wait();
        }
    }
}

fn command(kit: &Kit, program: Program, setup: Setup, port: u16) -> Command {
    let path = match program {
        Program::Lab(..) => kit.lab.clone(),
        Program::Rust(binary) => kit.peers.join(binary),
        Program::Java(_) => "java".into(),
        Program::Nginx => kit::NGINX.into(),
        Program::Kv(_) => kit.kv.clone(),
        Program::Rows(_) => kit.rows.clone(),
        Program::Redis => "redis-server".into(),
    };
    let cpus = kit.server_cpus(setup.cores);
    let mut command = match setup.callgrind {
        true => callgrind::command(cpus, &path),
        false => kit::pinned(cpus, path),
    };
    command.env("THREADS", setup.threads.to_string());
    let mut prefix = "";
    match program {
        Program::Lab(model, io) => {
            prefix = "BOSUN_";
            command.envs([
                ("BOSUN_MODEL", model),
                ("BOSUN_IO", io),
                ("BOSUN_LISTEN", &format!("127.0.0.1:{port}")),
                ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
                ("BOSUN_DEBUG_LISTEN", "127.0.0.1:0"),
            ]);
            if setup.threads != setup.cores {
                command.env("BOSUN_WORKER_THREADS", setup.threads.to_string());
            }
        }
        Program::Kv(io) => {
            command.envs([
                ("BOSUN_IO", io),
                ("BOSUN_LISTEN_REDIS", &format!("127.0.0.1:{port}")),
                ("BOSUN_LISTEN", "127.0.0.1:0"),
                ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
                ("BOSUN_DEBUG_LISTEN", "127.0.0.1:0"),
            ]);
        }
        Program::Rows(io) => {
            command.envs([
                ("BOSUN_IO", io),
                ("BOSUN_LISTEN", &format!("127.0.0.1:{port}")),
                ("BOSUN_ADMIN_LISTEN", "127.0.0.1:0"),
                ("BOSUN_DEBUG_LISTEN", "127.0.0.1:0"),
            ]);
        }
        Program::Redis => {
            // Like `kv`, it saves nothing.
            command.args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--port",
                &port.to_string(),
            ]);
        }
        Program::Rust(_) => {}
        Program::Java(class) => {
            command.args(["-cp", &kit.class_path(), class]);
        }
        Program::Nginx => {
            command.args(["-p", ".", "-c", "nginx.conf", "-e", "stderr"]);
        }
    }
    if setup.tls {
        command.env(format!("{prefix}TLS_CERT"), kit.file("cert.pem"));
        command.env(format!("{prefix}TLS_KEY"), kit.file("key.pem"));
    }
    command
}
