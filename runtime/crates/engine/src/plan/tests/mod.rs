//! The planner on made-up hosts, and cgroups from fixtures.

mod cgroups;
mod choices;
mod properties;

use std::path::PathBuf;

use bosun_config::{Millicores, Problem};

use super::cgroup::Quota;
use super::{Host, Plan};
use crate::tests::{assert_problems, load};

/// A machine whose mask starts at CPU 4, so that an index is never mistaken for a CPU.
fn machine(cpus: usize) -> Host {
    Host {
        is_linux: true,
        cpus: (4..4 + cpus).collect(),
        quota: None,
        memory_group: None,
        physical_memory: 64 << 30,
        kubernetes: false,
        file_limit: 1024,
        io_uring: Ok(()),
    }
}

fn node(cpus: usize) -> Host {
    Host {
        kubernetes: true,
        ..machine(cpus)
    }
}

fn with_quota(host: Host, millicores: usize) -> Host {
    Host {
        quota: Some(Quota {
            cpus: Millicores(millicores),
            directory: PathBuf::new(),
        }),
        ..host
    }
}

/// Plans for settings such as `MODEL=single PIN=off`.
#[track_caller]
fn try_plan(host: &Host, settings: &str) -> Result<Plan, Vec<Problem>> {
    let pairs = settings
        .split_whitespace()
        .map(|setting| setting.split_once('=').unwrap());
    let pairs: Vec<_> = pairs
        .map(|(name, value)| (format!("BOSUN_{name}"), value))
        .collect();
    let loaded = load::<()>(
        &pairs
            .iter()
            .map(|(name, value)| (name.as_str(), *value))
            .collect::<Vec<_>>(),
    );
    assert_problems(&loaded.problems, &[]);
    super::plan(&loaded.settings, host)
}
