//! A shell in which a test types a page's commands. `terminal.sh` is its other half.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use xtask::{project, root, step::Background, tools};

use super::{
    exceptions::{NOT_COMPARED, NOT_RUN, entry_for},
    page::{Page, Step},
};
use crate::service::{edit, ensure_no_warnings, reuse_the_runtime, write};

/// A page's builds may have to wait for those of other tests, in the same target folder.
const TIME_LIMIT: &str = "30m";

/// What a reader would type in place of each placeholder. A test sets these variables.
const PLACEHOLDERS: [(&str, &str); 3] = [
    ("<Bosun's repository URL>", "$MANUAL_URL"),
    ("<Bosun's clone>", "$MANUAL_CLONE"),
    ("TOKEN=...", "TOKEN=$MANUAL_TOKEN"),
];

/// Has a network of its own, so the default ports are free. Dropping it ends all that it started.
pub(super) struct Terminal {
    shell: Background,
    output: BufReader<ChildStdout>,
    /// Where the last command left the shell.
    pub(super) folder: PathBuf,
    /// Holds the files of `terminal.sh`.
    state: TempDir,
}

impl Terminal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let state = TempDir::new()?;
        let mut shell = tools::sandbox()?;
        shell.args(["timeout", TIME_LIMIT, "bash"]);
        shell.arg(root().join("xtask/tests/template/manual/terminal.sh"));
        set_variables(&mut shell, state.path())?;
        let shell = shell.current_dir(folder);
        let mut shell = Background(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        Ok(Self {
            output: BufReader::new(shell.0.stdout.take().context("no output")?),
            shell,
            folder: folder.to_owned(),
            state,
        })
    }

    /// Has `cargo run` start these programs, when a command names one, and build nothing.
    pub(super) fn use_built(&self, programs: &[PathBuf]) -> Result<()> {
        for program in programs {
            let name = program.file_name().context("no name")?.display();
            symlink(program, self.state.path().join(format!("built-{name}")))?;
        }
        Ok(())
    }

    /// Takes each of the page's steps, and returns all that its commands printed.
    pub(super) fn follow(&mut self, page: &Page) -> Result<String> {
        println!("{}", page.name);
        let printed = page.steps.iter().map(|step| self.take(step));
        printed.collect::<Result<_>>().context(page.name.clone())
    }

    fn take(&mut self, step: &Step) -> Result<String> {
        match step {
            Step::Run(command, _) if entry_for(command, NOT_RUN).is_some() => {}
            Step::Run(command, shown) => {
                let printed = self.run(command)?;
                compare(shown, &printed).with_context(|| format!("`{command}`"))?;
                return Ok(printed);
            }
            Step::Write(file, text) => write(&self.folder.join(file), text)?,
            Step::Edit(file, from, to) => edit(&self.folder.join(file), from, to)?,
        }
        Ok(String::new())
    }

    /// Returns what `command` printed, once it has succeeded or has started a service.
    pub(super) fn run(&mut self, command: &str) -> Result<String> {
        reuse_the_runtime(&self.folder)?;
        let fill = |text: String, (placeholder, value)| text.replace::<&str>(placeholder, value);
        let typed = PLACEHOLDERS.into_iter().fold(command.to_owned(), fill);
        writeln!(self.shell.0.stdin.as_ref().context("no input")?, "{typed}")?;

        let (started, mut printed) = (Instant::now(), String::new());
        for line in (&mut self.output).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            let end = line.strip_prefix("@@ended ");
            let Some((status, folder)) = end.and_then(|end| end.split_once(' ')) else {
                printed += &(line + "\n");
                continue;
            };
            println!("{:6.1} s  {command}", started.elapsed().as_secs_f32());
            ensure!(status == "0", "`{command}` exited with {status}\n{printed}");
            ensure_no_warnings(&printed).with_context(|| format!("`{command}` warned"))?;
            self.folder = folder.into();
            return Ok(printed);
        }
        bail!("the shell ended, or its {TIME_LIMIT} ran out, during `{command}`\n{printed}")
    }
}

/// Gives the shell its programs and the shared target folder, and none of the developer's settings.
fn set_variables(shell: &mut Command, state: &Path) -> Result<()> {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy().to_uppercase();
        let settings = ["APP_", "BOSUN_", "DATABASE_URL", "OTEL_", "PG", "RUST_LOG"];
        if settings.iter().any(|start| text.starts_with(start)) || text.ends_with("_PROXY") {
            shell.env_remove(name);
        }
    }
    for (name, value) in project::cargo(root()).get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    let programs = [
        tools::cargo_generate()?,
        tools::curl()?,
        tools::helm()?,
        tools::jq()?,
        tools::kubectl()?,
        tools::redis("redis-cli")?,
        // `PATH` may hold only a link to `initdb`, without the programs beside it.
        tools::postgres()?.canonicalize()?,
    ];
    shell
        .env("PATH", tools::path_with(&programs)?)
        // As in `Service::check`, so that each can use what the other has built.
        .env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver")
        .env("CARGO_NET_OFFLINE", "true")
        .env("CARGO_TERM_COLOR", "never")
        .env("KUBECONFIG", "/dev/null")
        .env("USER", "bosun")
        .env("TMPDIR", state)
        .env("MANUAL_CHECKOUT", root());
    Ok(())
}

/// Each line that the page shows must be among the printed lines, in the same order.
fn compare(shown: &[String], printed: &str) -> Result<()> {
    let mut lines = printed.lines().map(without_ids);
    for line in shown {
        let wanted = without_ids(line);
        ensure!(
            entry_for(line, NOT_COMPARED).is_some() || lines.any(|line| line == wanted),
            "the page shows `{line}`, but the command printed:\n{printed}"
        );
    }
    Ok(())
}

/// Drops the numbers that differ from run to run, as in `"business-1"` and `"127.0.0.1:51234"`.
fn without_ids(line: &str) -> String {
    let parts = line.split('"').enumerate().map(|(index, part)| {
        let stem = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_quoted_id = index % 2 == 1 && stem.ends_with(['-', ':']);
        if is_quoted_id { stem } else { part }
    });
    Vec::from_iter(parts).join("\"")
}
