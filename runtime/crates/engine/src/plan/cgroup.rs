//! Finds the CPU quota and the memory limit that bind this process, under cgroup v1 or v2.
//!
//! A limit on any ancestor binds too, so the tightest one wins. Whatever cannot be read sets no
//! limit: sandboxes hide these files, and a service must still start there.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use bosun_config::Millicores;

/// A CPU quota, and the cgroup that sets it.
#[derive(Clone, Debug)]
pub struct Quota {
    pub(super) cpus: Millicores,
    pub(super) directory: PathBuf,
}

/// A memory limit, and the cgroup that sets it.
#[derive(Clone, Debug)]
pub(crate) struct MemoryGroup {
    /// In bytes.
    pub(crate) limit: usize,
    pub(super) stat: PathBuf,
}

/// How much the quota has throttled the cgroup since the cgroup was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttling {
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1,
    V2,
}

impl Quota {
    /// Looks under `root`, which is `/` outside tests.
    pub(super) fn find(root: &Path) -> Option<Self> {
        let (version, directories) = directories(root, "cpu")?;
        let quotas = directories.into_iter().filter_map(|directory| {
            Some(Self {
                cpus: quota(&directory, version)?,
                directory,
            })
        });
        quotas.min_by_key(|quota| quota.cpus)
    }

    pub(super) fn throttling(&self) -> Option<Throttling> {
        let stat = fs::read_to_string(self.directory.join("cpu.stat")).ok()?;
        let field = |name: &str| {
            stat.lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
        };
        let v2 = field("throttled_usec").map(Duration::from_micros);
        Some(Throttling {
            periods: field("nr_periods")?,
            throttled_periods: field("nr_throttled")?,
            throttled: v2.or_else(|| field("throttled_time").map(Duration::from_nanos))?,
        })
    }
}

impl MemoryGroup {
    /// Looks under `root`, which is `/` outside tests.
    pub(crate) fn find(root: &Path) -> Option<Self> {
        let (version, directories) = directories(root, "memory")?;
        let file = match version {
            Version::V1 => "memory.limit_in_bytes",
            Version::V2 => "memory.max",
        };
        let groups = directories.into_iter().filter_map(|directory| {
            let text = fs::read_to_string(directory.join(file)).ok()?;
            // No limit is `max` in v2, and nearly 2^63 in v1.
            let limit: u64 = text.trim().parse().ok().filter(|&bytes| bytes < 1 << 62)?;
            Some(Self {
                limit: limit.try_into().ok()?,
                stat: directory.join("memory.stat"),
            })
        });
        groups.min_by_key(|group| group.limit)
    }

    /// The bytes that the cgroup holds now and that the kernel could not reclaim.
    pub(crate) fn unreclaimable(&self) -> Option<usize> {
        // The first two fields belong to cgroup v1, which does not count sockets against the limit.
        const FIELDS: [&str; 8] = [
            "total_rss",
            "total_shmem",
            "anon",
            "shmem",
            "sock",
            "slab_unreclaimable",
            "kernel_stack",
            "pagetables",
        ];
        let stat = fs::read_to_string(&self.stat).ok()?;
        let names = if stat.contains("total_rss ") {
            &FIELDS[..2]
        } else {
            &FIELDS[2..]
        };
        let fields = stat.lines().filter_map(|line| line.split_once(' '));
        let counted = fields.filter(|(name, _)| names.contains(name));
        counted.map(|(_, bytes)| bytes.parse::<usize>().ok()).sum()
    }
}

/// The directories of this process's cgroup and its ancestors, in `controller`'s hierarchy.
fn directories(root: &Path, controller: &str) -> Option<(Version, Vec<PathBuf>)> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let mounts = fs::read_to_string(root.join("proc/self/mountinfo")).ok()?;
    let (version, cgroup) = membership(&memberships, controller)?;
    let mounts = mounts
        .lines()
        .filter_map(|line| mount(line, version, controller));
    let directories = mounts.flat_map(|(subtree, mount_point)| {
        // A container may see its own cgroup mounted under a name that is not its path.
        let inside = Path::new(cgroup).strip_prefix(subtree).ok();
        let inside =
            inside.filter(|path| !path.components().any(|part| part == Component::ParentDir));
        let top = root.join(mount_point.trim_start_matches('/'));
        inside
            .unwrap_or(Path::new(""))
            .ancestors()
            .map(move |path| top.join(path))
    });
    Some((version, directories.collect()))
}

/// The hierarchy that has the controller, and this process's path in that hierarchy. A hybrid host
/// lists both versions, and then v1 has the controller.
fn membership<'a>(memberships: &'a str, controller: &str) -> Option<(Version, &'a str)> {
    let entries = || {
        memberships
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
    };
    let v1 = entries().find(|(controllers, _)| lists(controllers, controller));
    let v2 = entries().find(|(controllers, _)| controllers.is_empty());
    v1.map(|(_, path)| (Version::V1, path))
        .or(v2.map(|(_, path)| (Version::V2, path)))
}

/// The subtree that a line of `mountinfo` mounts, and its mount point, if the line is for the
/// controller's hierarchy.
fn mount(line: &str, version: Version, controller: &str) -> Option<(String, String)> {
    let (place, filesystem) = line.split_once(" - ")?;
    let mut filesystem = filesystem.split(' ');
    let matches = match (version, filesystem.next()?) {
        (Version::V1, "cgroup") => lists(filesystem.nth(1)?, controller),
        (Version::V2, "cgroup2") => true,
        _ => false,
    };
    // systemd's unit names hold backslashes, which `mountinfo` writes in octal, like spaces.
    let mut paths = place
        .split(' ')
        .skip(3)
        .map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
    matches.then_some((paths.next()?, paths.next()?))
}

fn lists(controllers: &str, controller: &str) -> bool {
    controllers.split(',').any(|listed| listed == controller)
}

/// No quota is `max` in v2 and `-1` in v1; neither parses.
fn quota(directory: &Path, version: Version) -> Option<Millicores> {
    let read = |name| fs::read_to_string(directory.join(name)).ok();
    let text = match version {
        Version::V1 => format!(
            "{} {}",
            read("cpu.cfs_quota_us")?,
            read("cpu.cfs_period_us")?
        ),
        Version::V2 => read("cpu.max")?,
    };
    let mut numbers = text
        .split_whitespace()
        .map(|number| number.parse::<usize>().ok());
    let (quota, period) = (numbers.next()??, numbers.next()??);
    Some(Millicores(
        quota.checked_mul(1000)?.checked_div(period)?.max(1),
    ))
}
