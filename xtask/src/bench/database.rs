//! A PostgreSQL server with the table that `rows` reads, away from the measured server's CPU.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{
    kit::{Kit, pinned},
    process::{Process, Site},
};
use crate::{
    install::is_root,
    step::Run,
    tools::{self, Pgbouncer},
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

const TABLE: &str = "CREATE TABLE items (id int PRIMARY KEY, name text NOT NULL); \
                     INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 10000) n; \
                     ANALYZE items\n";

pub(super) struct Database {
    pub(super) url: String,
    _pooler: Option<Process>,
    server: Process,
    _folder: TempDir,
}

impl Database {
    /// With `is_pooled`, the URL leads to PgBouncer 1.24 in transaction mode.
    pub(super) fn start(kit: &Kit, is_pooled: bool) -> Result<Self> {
        let (initdb, folder) = (tools::postgres()?, TempDir::new()?);
        let data = folder.path().join("data");
        if is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY))?;
        }
        let command = |program| {
            let mut command = pinned(kit.load_cpus(1), initdb.with_file_name(program));
            command.env("PGDATA", &data).current_dir(&folder);
            if is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let site = || {
            let folder = folder.path().to_owned();
            Site::new(kit).map(|free| Site { folder, ..free })
        };
        let options = [
            "--username=postgres",
            "--auth=trust",
            "--no-sync",
            "--no-locale",
        ];
        command("initdb").args(options).read()?;
        let script = folder.path().join("script");
        fs::write(&script, TABLE)?;
        let mut single = command("postgres");
        single.args(["--single", "--exit-on-error=on", "postgres"]);
        single.stdin(fs::File::open(script)?).read()?;

        let own = site()?;
        let mut postgres = command("postgres");
        postgres.args(["-h", "127.0.0.1", "-k", "", "-p", &own.port.to_string()]);
        let server = Process::start(&mut postgres, own)?;
        let pooler = is_pooled.then(|| pooler(kit, site()?, server.site.port));
        let pooler = pooler.transpose()?;
        let port = pooler.as_ref().unwrap_or(&server).site.port;
        Ok(Self {
            url: format!("postgres://postgres@127.0.0.1:{port}/postgres?sslmode=disable"),
            _pooler: pooler,
            server,
            _folder: folder,
        })
    }
}

fn pooler(kit: &Kit, site: Site, server: u16) -> Result<Process> {
    // sqlx sends `extra_float_digits` unless it is told not to.
    let config = format!(
        "[databases]\npostgres = host=127.0.0.1 port={server} user=postgres\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
         pool_mode = transaction\nignore_startup_parameters = extra_float_digits\n",
        site.port
    );
    fs::write(site.folder.join("pgbouncer.ini"), config)?;
    let pgbouncer = tools::pgbouncer(Pgbouncer::V1_24)?;
    let mut command = pinned(kit.load_cpus(1), pgbouncer.get_program());
    Process::start(
        command.args(pgbouncer.get_args()).arg("pgbouncer.ini"),
        site,
    )
}

impl Drop for Database {
    fn drop(&mut self) {
        // Unlike SIGKILL, this also ends its children and frees its shared memory.
        if kill_process(Pid::from_child(&self.server.child.0), Signal::QUIT).is_ok() {
            let _ = self.server.child.0.wait();
        }
    }
}
