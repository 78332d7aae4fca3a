//! A PostgreSQL server of a test's own.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, geteuid, kill_process};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// An empty PostgreSQL server, stopped and deleted when this is dropped.
///
/// It runs the programs installed on this machine, from `PATH` or from where Debian and Red Hat
/// put them. It listens only on a Unix socket in a private folder, so tests can start many at once.
#[derive(Debug)]
pub struct Postgres {
    url: String,
    server: Child,
    _folder: Folder,
}

impl Postgres {
    /// Creates the server, and blocks until it accepts connections.
    pub fn start() -> io::Result<Self> {
        let programs = programs()?;
        let folder = Folder::create()?;
        let made = command(&programs.join("initdb"), &folder)
            .args(["--username=postgres", "--auth=trust", "--no-sync"])
            .args(["--encoding=UTF8", "--no-locale"])
            .output()?;
        if !made.status.success() {
            let log = String::from_utf8_lossy(&made.stderr);
            return Err(io::Error::other(format!("initdb failed: {log}")));
        }

        let (log, log_writer) = io::pipe()?;
        let server = command(&programs.join("postgres"), &folder)
            // Many tests may share the server, each with a pool.
            .args([
                "--listen-addresses=",
                "--fsync=off",
                "--max-connections=1000",
                "-k",
            ])
            .arg(&folder.0)
            .stderr(log_writer)
            .spawn()?;
        let socket = folder.0.display();
        let postgres = Self {
            url: format!("postgres://postgres@localhost:5432/postgres?host={socket}"),
            server,
            _folder: folder,
        };

        let mut log = BufReader::new(log);
        let mut text = String::new();
        while !text.contains("ready to accept connections") {
            if log.read_line(&mut text)? == 0 {
                return Err(io::Error::other(format!("postgres failed: {text}")));
            }
        }
        // A full pipe would stop the server.
        bosun_engine::os::thread::spawn("postgres-log", move || {
            io::copy(&mut log, &mut io::sink())
        })?;
        Ok(postgres)
    }

    /// The URL of its database, with a superuser's rights.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike SIGKILL, this also ends its children and frees its shared memory.
        let _ = kill_process(Pid::from_child(&self.server), Signal::QUIT);
        let _ = self.server.wait();
    }
}

/// Holds the data and the socket.
#[derive(Debug)]
struct Folder(PathBuf);

impl Folder {
    fn create() -> io::Result<Self> {
        // Not `TMPDIR`: a socket's path may have only about 100 bytes.
        let path = PathBuf::from(format!("/tmp/bosun-postgres-{:x}", fastrand::u64(..)));
        fs::DirBuilder::new().mode(0o700).create(&path)?;
        let folder = Self(path);
        if geteuid().is_root() {
            chown(&folder.0, Some(NOBODY), Some(NOBODY))?;
        }
        Ok(folder)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A command that no `PG*` variable or locale of the developer's can affect.
fn command(program: &Path, folder: &Folder) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PGDATA", &folder.0);
    command.current_dir(&folder.0).stdin(Stdio::null());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// The folder that holds `initdb` and `postgres`.
fn programs() -> io::Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = ["/usr/lib/postgresql", "/usr"]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    env::split_paths(&path)
        .chain(versions)
        .find(|folder| folder.join("initdb").is_file() && folder.join("postgres").is_file())
        .ok_or_else(|| {
            io::Error::other(
                "this test needs PostgreSQL's `initdb` and `postgres`; put them on PATH, or on \
                 Debian or Ubuntu run `sudo apt-get install postgresql`",
            )
        })
}
