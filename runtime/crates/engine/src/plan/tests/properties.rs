//! What the engine may take for granted in any plan.

use std::collections::BTreeSet;

use bosun_config::Model;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::{machine, try_plan, with_quota};
use crate::plan::{Backend, Host, Workers};

prop_compose! {
    fn host()(
        cpus in prop::collection::btree_set(0..96_usize, 1..48),
        quota in option::of(1..100_000_usize),
        kubernetes: bool,
        has_io_uring: bool,
        file_limit in select(vec![1024, 65_536, 1 << 30, u64::MAX]),
    ) -> Host {
        let io_uring = if has_io_uring { Ok(()) } else { Err("denied".into()) };
        let host = Host { cpus: Vec::from_iter(cpus), kubernetes, io_uring, file_limit, ..machine(0) };
        quota.into_iter().fold(host, with_quota)
    }
}

proptest! {
    #[test]
    fn every_model_runs_anywhere_by_default_and_within_the_budget(
        host in host(),
        model in select(&Model::ALL[..]),
        resources in "(CPU_REQUEST=[1-9]00m)? (CPU_LIMIT=[1-9][0-9]?)?",
    ) {
        let plan = try_plan(&host, &format!("MODEL={model} IO=auto {resources}")).unwrap();
        prop_assert!(plan.budget > 0.0 && plan.budget <= host.cpus.len() as f64);
        prop_assert!(host.quota.iter().all(|quota| plan.budget <= quota.cpus.cpus()));
        prop_assert!(plan.workers.threads() as f64 <= plan.budget.max(1.0));
        prop_assert!((1..host.file_limit).contains(&(plan.max_connections as u64)));
    }

    #[test]
    fn any_plan_can_be_carried_out(
        host in host(),
        model in select(&Model::ALL[..]),
        wishes in "(IO=(auto|io-uring))? (PIN=(on|off|[0-9]|1-3))? (WORKER_THREADS=[1-9])? (BOSS_THREADS=2)?",
    ) {
        let plan = match try_plan(&host, &format!("MODEL={model} {wishes}")) {
            Ok(plan) => plan,
            Err(problems) => {
                // Only a setting that was given can be at fault.
                for problem in problems.iter().map(ToString::to_string) {
                    let (variable, _) = problem.trim_start_matches("BOSUN_").split_once('=').unwrap();
                    prop_assert!(wishes.contains(variable), "{problem}");
                }
                return Ok(());
            }
        };
        prop_assert!(plan.workers.threads() >= 1);
        prop_assert!(plan.pools[0].name == "business" && plan.pools[1].threads >= 1);
        if let Workers::Reactors { cpus } = &plan.workers {
            let pinned: BTreeSet<_> = cpus.iter().flatten().collect();
            prop_assert!(pinned.is_empty() || pinned.len() == cpus.len());
            prop_assert!(pinned.iter().all(|cpu| host.cpus.contains(cpu)));
            prop_assert!(plan.backend == Backend::Epoll || host.io_uring.is_ok());
        } else {
            prop_assert!(plan.bosses >= 1 && plan.backend == Backend::Epoll);
        }
    }
}
