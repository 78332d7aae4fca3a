//! A generated service or workspace in a temporary folder, and the checks that tests share.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use xtask::{project, root, step::Run, tools};

pub(crate) struct Service {
    pub(crate) folder: PathBuf,
    _parent: TempDir,
}

impl Service {
    /// Generates from a path. A service that is built needs a name that no other test uses.
    pub(crate) fn generate(name: &str, options: &[&str]) -> Result<Self> {
        Self::made_by(|parent| project::generate(parent, name, options))
    }

    /// Whatever `make` puts below a new folder.
    pub(crate) fn made_by(make: impl FnOnce(&Path) -> Result<PathBuf>) -> Result<Self> {
        let parent = TempDir::new()?;
        Ok(Self {
            folder: make(parent.path())?,
            _parent: parent,
        })
    }

    /// Generates from a git URL.
    pub(crate) fn clone_from(url: &str, name: &str, options: &[&str]) -> Result<Self> {
        let parent = TempDir::new()?;
        project::cargo_generate(parent.path())?
            .args(["--git", url, "--name", name])
            .args(options.iter().flat_map(|option| ["--define", option]))
            .read()?;
        Ok(Self {
            folder: parent.path().join(name),
            _parent: parent,
        })
    }

    pub(crate) fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.folder.join(file)).with_context(|| file.to_owned())
    }

    pub(crate) fn write(&self, file: &str, text: &str) -> Result<()> {
        write(&self.folder.join(file), text)
    }

    pub(crate) fn edit(&self, file: &str, from: &str, to: &str) -> Result<()> {
        edit(&self.folder.join(file), from, to)
    }

    pub(crate) fn cargo(&self, args: &[&str]) -> Result<String> {
        project::cargo(&self.folder).args(args).read()
    }

    /// `program`, to be run in the project's folder with cargo-generate at hand.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        command.env("PATH", tools::path_with(&[tools::cargo_generate()?])?);
        command.env("USER", "bosun").current_dir(&self.folder);
        Ok(command)
    }

    /// Runs one of the project's `scripts/`.
    pub(crate) fn script(&self, name: &str, args: &[&str]) -> Result<String> {
        let script = self.folder.join("scripts").join(name);
        self.command(script)?.args(args).read()
    }

    /// Runs the Dockerfile's steps that come before the one that compiles.
    pub(crate) fn prepare_as_the_image_does(&self) -> Result<()> {
        let dockerfile = self.read("Dockerfile")?;
        let (before, _) = dockerfile.split_once("RUN --mount").context("no build")?;
        for step in before.lines().filter_map(|line| line.strip_prefix("RUN ")) {
            self.command("sh")?.args(["-ec", step]).read()?;
        }
        Ok(())
    }

    /// Checks the format, lints every target and runs the service's own tests. Returns their report.
    pub(crate) fn check(&self) -> Result<String> {
        self.cargo(&["fmt", "--all", "--check"])?;
        reuse_the_runtime(&self.folder)?;
        let has_schema = |file: &PathBuf| file.extension().is_some_and(|end| end == "sql");
        let needs_postgres = files(&self.folder)?.keys().any(has_schema);
        let postgres = needs_postgres.then(tools::postgres).transpose()?;
        let path = tools::path_with(postgres.as_slice())?;
        let output = project::cargo(&self.folder)
            .args(["test", "--workspace", "--locked", "--color=never"])
            // Lints while it compiles, which saves a second pass over all the dependencies.
            .env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver")
            .env("PATH", path)
            .output()?;
        let report = String::from_utf8_lossy(&output.stdout).into_owned();
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(!log.contains("--locked"), "run `cargo xtask lock`\n{log}");
        ensure!(output.status.success(), "{log}{report}");
        ensure_no_warnings(&log)?;
        Ok(report)
    }

    /// Renders the service's chart with its values.
    pub(crate) fn manifests(&self) -> Result<String> {
        let name = self.folder.file_name().context("no name")?;
        Command::new(tools::helm()?)
            .arg("template")
            .arg(name)
            .args(["deploy/chart", "--values", "deploy/values.yaml"])
            .current_dir(&self.folder)
            .read()
    }
}

/// Fails if cargo's `log` has a warning.
pub(crate) fn ensure_no_warnings(log: &str) -> Result<()> {
    let mut warnings = log.lines().filter(|line| line.starts_with("warning"));
    // The one warning that is not about the service: a download had to be tried again.
    ensure!(warnings.all(|line| line.contains("network error")), "{log}");
    Ok(())
}

/// Dates the copied sources like their originals, so that cargo compiles them once for all.
pub(crate) fn reuse_the_runtime(project: &Path) -> Result<()> {
    let copy = project.join("vendor/bosun");
    if !copy.exists() {
        return Ok(());
    }
    for (file, bytes) in files(&copy)? {
        let original = root().join("runtime").join(&file);
        if fs::read(&original).is_ok_and(|same| same == bytes) {
            File::open(copy.join(file))?.set_modified(original.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

/// A git repository that holds the checkout as it is on disk.
pub(crate) struct Repository(TempDir);

impl Repository {
    pub(crate) fn new() -> Result<Self> {
        let repository = Self(project::snapshot()?);
        repository.git(&["init", "--initial-branch=main"])?;
        repository.commit()?;
        Ok(repository)
    }

    pub(crate) fn empty() -> Result<Self> {
        let repository = Self(TempDir::new()?);
        repository.git(&["init", "--initial-branch=main"])?;
        Ok(repository)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn url(&self) -> String {
        format!("file://{}", self.path().display())
    }

    /// This checkout's history, at `commit`.
    pub(crate) fn at(commit: &str) -> Result<Self> {
        let repository = Self(TempDir::new()?);
        repository.git(&["clone", "--no-checkout", &root().to_string_lossy(), "."])?;
        repository.git(&["checkout", "-b", "released", commit])?;
        Ok(repository)
    }

    /// Adds a commit that has this checkout's files, as they are on disk.
    pub(crate) fn catch_up(&self) -> Result<()> {
        let files = project::snapshot()?;
        let tree = format!("--work-tree={}", files.path().display());
        self.git(&[&tree, "add", "--all"])?;
        self.git(&["commit", "--allow-empty", "--message=Catch up"])?;
        self.git(&["reset", "--hard"])?;
        self.git(&["clean", "--force", "-d"]).map(drop)
    }

    /// Commits every change, and returns the commit's id.
    pub(crate) fn commit(&self) -> Result<String> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--allow-empty", "--message=Change"])?;
        Ok(self.git(&["rev-parse", "HEAD"])?.trim().to_owned())
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        Command::new("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(args)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(self.path())
            .read()
    }
}

pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("no parent")?)?;
    Ok(fs::write(path, text)?)
}

/// Replaces text that the file holds exactly once.
pub(crate) fn edit(path: &Path, from: &str, to: &str) -> Result<()> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let count = text.matches(from).count();
    ensure!(count == 1, "{path:?} holds {from:?} {count} times");
    write(path, &text.replace(from, to))
}

/// Every file below `folder` but git's own, by its relative path.
pub(crate) fn files(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = BTreeMap::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_file() {
            files.insert(path.strip_prefix(folder)?.to_owned(), fs::read(&path)?);
        } else if !path.ends_with(".git") {
            for entry in fs::read_dir(&path).with_context(|| path.display().to_string())? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(files)
}

/// The files that only one folder has, or that differ.
pub(crate) fn differences(a: &Path, b: &Path) -> Result<Vec<PathBuf>> {
    let (a, mut b) = (files(a)?, files(b)?);
    let mut different = Vec::new();
    for (file, bytes) in a {
        if b.remove(&file) != Some(bytes) {
            different.push(file);
        }
    }
    different.extend(b.into_keys());
    Ok(different)
}

/// The files of `runtime/` and the chart that a project's copies lack, or have in another form.
pub(crate) fn outdated(project: &Path) -> Result<Vec<PathBuf>> {
    let is_test = |file: &PathBuf| {
        file.iter()
            .any(|part| part == "tests" || part == "tests.rs")
    };
    let copy = project.join("vendor/bosun");
    let mut different = differences(&root().join("runtime"), &copy)?;
    different.retain(|file| !is_test(file) && file != "rustfmt.toml");
    let chart = project.join("deploy/chart");
    different.extend(differences(&root().join("charts/service"), &chart)?);
    Ok(different)
}
