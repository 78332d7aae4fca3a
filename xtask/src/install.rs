//! Installs programs from Debian or conda-forge where it may, and says how to where it may not.

use std::{
    env::{self, consts::ARCH},
    fmt,
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::step::{Run, step};

/// The conda environment that [`advice`] has the user make.
const BY_HAND: &str = "tools";

/// A package that only the user can install.
#[derive(Debug, PartialEq)]
pub enum Missing {
    /// Debian's, which takes root.
    Debian(String),
    /// conda-forge's, which takes an installer.
    Conda(String),
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Debian(package) | Self::Conda(package)) = self;
        write!(f, "{package} is missing. {}", advice(&[self]))
    }
}

impl std::error::Error for Missing {}

/// The one command that installs all of these.
pub fn advice(missing: &[&Missing]) -> String {
    let (mut debian, mut conda) = (Vec::new(), Vec::new());
    for package in missing {
        match package {
            Missing::Debian(names) => debian.extend(names.split(' ')),
            Missing::Conda(name) => conda.push(&**name),
        }
    }
    if cfg!(target_os = "macos") {
        let formulae = Vec::from_iter(debian.into_iter().chain(conda).map(homebrew));
        return format!("To get it:\n\n    brew install {}", formulae.join(" "));
    }
    let (mut intro, mut commands) = (String::from("To get it on Debian or Ubuntu"), Vec::new());
    if !debian.is_empty() {
        let packages = debian.join(" ");
        commands.push(format!(
            "sudo apt-get install --no-install-recommends {packages}"
        ));
    }
    if !conda.is_empty() {
        intro += ", with micromamba for what they do not package";
        let prefix = cache().unwrap_or_default().join("conda").join(BY_HAND);
        let (prefix, packages) = (prefix.display(), conda.join(" "));
        commands.push(format!(
            "micromamba create -y -p '{prefix}' -c conda-forge {packages}"
        ));
    }
    format!("{intro}:\n\n    {}", commands.join(" && "))
}

fn homebrew(package: &str) -> &str {
    match package {
        "kubernetes-client" => "kubernetes-cli",
        "kubernetes-helm" => "helm",
        "libssl-dev" => "openssl",
        "nghttp2-client" => "nghttp2",
        "nodejs" => "node",
        "python3-venv" => "python",
        "redis-server" | "redis-tools" => "redis",
        same => same,
    }
}

/// Bosun's folder in the user's cache.
pub fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder; set HOME or XDG_CACHE_HOME")?;
    let cache = base.join("bosun");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(cache)
}

/// Looks for `program` on `PATH`, and where Debian keeps servers.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// `program` from `PATH`, or else from the conda-forge `package`, which may be `name=version`.
pub fn conda(program: &str, package: &str) -> Result<PathBuf> {
    if let Some(path) = find(program) {
        return Ok(path);
    }
    let name = package.split_once('=').map_or(package, |(name, _)| name);
    let by_hand = cache()?
        .join("conda")
        .join(BY_HAND)
        .join("bin")
        .join(program);
    if by_hand.is_file() {
        return Ok(by_hand);
    }
    Ok(conda_environment(name, &[package])?
        .join("bin")
        .join(program))
}

/// The folder of an environment that has these conda-forge packages.
pub fn conda_environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let _installing = lock(name)?;
    let prefix = cache()?.join("conda").join(name);
    let installed = prefix.join(".packages");
    if fs::read_to_string(&installed).ok() == Some(packages.join(" ")) {
        return Ok(prefix);
    }
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(find);
    let installer = installer.ok_or_else(|| Missing::Conda(packages.join(" ")))?;
    step(&format!("Installing {name} from conda-forge"), || {
        Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args(packages)
            .read()
    })?;
    fs::write(installed, packages.join(" "))?;
    Ok(prefix)
}

/// `program` from `PATH`, or else from the Debian `package`.
pub fn apt(program: &str, package: &str) -> Result<PathBuf> {
    if find(program).is_none() {
        apt_install(&[package])?;
    }
    find(program).with_context(|| format!("{package} is installed, but {program} is not on PATH"))
}

/// Installs Debian packages. That takes root, and this never asks for it.
pub fn apt_install(packages: &[&str]) -> Result<()> {
    let names = packages.join(" ");
    if find("apt-get").is_none() || !is_root() {
        return Err(Missing::Debian(names).into());
    }
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.args(["-qq", "-o", "DPkg::Lock::Timeout=600"])
            .env("DEBIAN_FRONTEND", "noninteractive");
        apt
    };
    let _installing = lock("apt")?;
    step(&format!("Installing {names}"), || {
        apt().arg("update").read()?;
        let install = ["install", "--yes", "--no-install-recommends"];
        apt().args(install).args(packages).read().map(drop)
    })
}

/// A command that runs `program` from a given release of Debian, whatever this machine has.
///
/// The package and its libraries are unpacked in the cache, which does not take root.
pub fn from_debian(release: &str, package: &str, program: &str) -> Result<Command> {
    const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
    ensure!(find("apt-get").is_some(), "this is not Debian or Ubuntu");
    if !fs::exists(KEYRING)? {
        apt_install(&["debian-archive-keyring"])?;
    }
    let name = format!("{package}-{release}");
    let _installing = lock(&name)?;
    let root = cache()?.join("debian").join(name);
    let unpacked = root.join(".unpacked");
    if !unpacked.exists() {
        step(&format!("Unpacking {package} of Debian {release}"), || {
            let apt = root.join("apt");
            for folder in ["lists/partial", "archives/partial"] {
                fs::create_dir_all(apt.join(folder))?;
            }
            let source =
                format!("deb [signed-by={KEYRING}] http://deb.debian.org/debian {release} main");
            fs::write(apt.join("sources.list"), source)?;
            let run = |args: &[&str]| {
                let mut command = Command::new("apt-get");
                for (option, path) in [
                    ("State", ""),
                    ("State::status", "none"),
                    ("Cache", ""),
                    ("Etc::SourceList", "sources.list"),
                    ("Etc::SourceParts", "none"),
                ] {
                    command.arg(format!("-oDir::{option}={}", apt.join(path).display()));
                }
                command
                    .args(["-qq", "-oDebug::NoLocking=1"])
                    .args(args)
                    .read()
            };
            run(&["update", "--error-on=any"])?;
            run(&[
                "install",
                "--download-only",
                "--no-install-recommends",
                package,
            ])?;
            let archives = fs::read_dir(apt.join("archives"))?
                .flatten()
                .map(|file| file.path());
            for archive in archives.filter(|file| file.extension() == Some("deb".as_ref())) {
                Command::new("dpkg-deb")
                    .arg("-x")
                    .args([&archive, &root])
                    .read()?;
            }
            fs::remove_dir_all(apt)?;
            Ok(fs::write(unpacked, "")?)
        })?;
    }
    let folders = ["usr/lib", "lib"].map(|lib| root.join(lib).join(format!("{ARCH}-linux-gnu")));
    let mut files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let loader = files.find(|file| file.file_name().as_encoded_bytes().starts_with(b"ld-linux"));
    let mut command = Command::new(loader.context("no loader was unpacked")?.path());
    command.arg("--library-path").arg(env::join_paths(folders)?);
    command.arg(root.join(program));
    Ok(command)
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Keeps tests that run side by side from installing the same thing twice.
pub(crate) fn lock(name: &str) -> Result<File> {
    let file = File::create(cache()?.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}
