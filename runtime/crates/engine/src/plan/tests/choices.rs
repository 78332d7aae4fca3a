//! Tables of settings and hosts, and the plan that each must get.

use super::{machine, node, try_plan, with_quota};
use crate::plan::{Backend, Host, Workers};
use crate::tests::assert_problems;

fn denied() -> Host {
    Host {
        io_uring: Err("Operation not permitted".into()),
        ..machine(4)
    }
}

#[test]
fn threads_follow_the_budget() {
    for (host, settings, budget, workers, business) in [
        (machine(8), "", 8.0, 8, 32),
        (with_quota(machine(8), 2500), "", 2.5, 2, 10),
        (with_quota(machine(2), 4000), "", 2.0, 2, 8),
        (with_quota(node(8), 3000), "CPU_LIMIT=250m", 0.25, 1, 4),
        (node(64), "CPU_REQUEST=100m", 2.0, 2, 8),
        (node(64), "CPU_REQUEST=2100m", 3.0, 3, 12),
        (node(1), "CPU_REQUEST=100m", 1.0, 1, 4),
        (node(64), "CPU_REQUEST=100m CPU_LIMIT=8", 8.0, 8, 32),
    ] {
        let plan = try_plan(&host, settings).unwrap();
        let got = (
            plan.budget,
            plan.workers.threads(),
            plan.pools[0].threads,
            plan.pools[1].threads,
        );
        assert_eq!(
            got,
            (budget, workers, business, workers),
            "{settings} on {host:?}"
        );
    }
}

#[test]
fn reactors_are_pinned_only_to_cores_of_their_own_or_on_request() {
    for (host, settings, want) in [
        (machine(2), "", "2 reactors, pinned to CPUs 4-5"),
        (machine(2), "WORKER_THREADS=1", "1 reactor, not pinned"),
        (machine(2), "PIN=off", "2 reactors, not pinned"),
        (with_quota(machine(1), 500), "", "1 reactor, not pinned"),
        (with_quota(machine(4), 2000), "", "2 reactors, not pinned"),
        (node(2), "", "2 reactors, not pinned"),
        (
            node(2),
            "CPU_REQUEST=2 CPU_LIMIT=2",
            "2 reactors, pinned to CPUs 4-5",
        ),
        (
            node(1),
            "CPU_REQUEST=1000m CPU_LIMIT=1",
            "1 reactor, pinned to CPU 4",
        ),
        (
            node(8),
            "CPU_REQUEST=2 CPU_LIMIT=2",
            "2 reactors, not pinned",
        ),
        (
            node(2),
            "CPU_REQUEST=1 CPU_LIMIT=2",
            "2 reactors, not pinned",
        ),
        (
            node(1),
            "CPU_REQUEST=500m CPU_LIMIT=500m",
            "1 reactor, not pinned",
        ),
        (
            node(1),
            "CPU_REQUEST=1 CPU_LIMIT=1 WORKER_THREADS=2",
            "2 reactors, not pinned",
        ),
        (machine(2), "CPU_REQUEST=100m", "2 reactors, not pinned"),
        (
            node(8),
            "PIN=on WORKER_THREADS=2",
            "2 reactors, pinned to CPUs 4-5",
        ),
        (machine(8), "PIN=9,5-6", "3 reactors, pinned to CPUs 9,5-6"),
        (
            machine(8),
            "PIN=9,5 MODEL=single",
            "1 reactor, pinned to CPU 9",
        ),
    ] {
        let plan = try_plan(&host, settings).unwrap();
        assert_eq!(plan.workers.to_string(), want, "{settings} on {host:?}");
    }
}

#[test]
fn each_model_is_a_plan() {
    let reactors = |count| Workers::Reactors {
        cpus: vec![None; count],
    };
    for (model, bosses, workers, business, connections) in [
        ("boss-worker", 1, reactors(4), 16, 844),
        ("single", 0, reactors(1), 0, 860),
        ("pooled", 0, reactors(1), 16, 860),
        ("reuseport", 0, reactors(4), 16, 848),
        (
            "thread-per-connection",
            1,
            Workers::PerConnection { threads: 4 },
            0,
            256,
        ),
        (
            "work-stealing",
            1,
            Workers::Stealing { threads: 4 },
            16,
            844,
        ),
    ] {
        let plan = try_plan(&node(4), &format!("MODEL={model}")).unwrap();
        let got = (
            plan.bosses,
            plan.workers,
            plan.pools[0].threads,
            plan.max_connections,
        );
        assert_eq!(got, (bosses, workers, business, connections), "{model}");
        assert_eq!(
            (plan.pools[1].threads, plan.pools[1].queue),
            (4, 64),
            "{model}"
        );
    }
}

#[test]
fn tls_gets_more_bosses() {
    let pem = tempfile::NamedTempFile::new().unwrap();
    let tls = format!("TLS_CERT={0} TLS_KEY={0}", pem.path().to_str().unwrap());
    assert_eq!(
        [1, 4, 12].map(|cpus| try_plan(&machine(cpus), &tls).unwrap().bosses),
        [2, 2, 6]
    );
}

#[test]
fn auto_takes_io_uring_where_it_can_and_says_why_not() {
    for (host, settings, backend, reason) in [
        (machine(4), "", Backend::Epoll, "BOSUN_IO is epoll"),
        (
            machine(4),
            "IO=io-uring MODEL=single",
            Backend::IoUring,
            "BOSUN_IO is io-uring",
        ),
        (machine(4), "IO=auto", Backend::IoUring, "allows it"),
        (
            denied(),
            "IO=auto",
            Backend::Epoll,
            "Operation not permitted",
        ),
        (
            machine(4),
            "IO=auto MODEL=work-stealing",
            Backend::Epoll,
            "no reactors",
        ),
    ] {
        let plan = try_plan(&host, settings).unwrap();
        assert_eq!(plan.backend, backend, "{settings}");
        assert!(plan.to_string().contains(reason), "{plan}");
    }
}

#[test]
fn contradictions_are_all_refused() {
    let cases: [(Host, &str, &[&str]); 9] = [
        (
            machine(4),
            "MODEL=single WORKER_THREADS=2 BOSS_THREADS=1 BUSINESS_THREADS=2 BUSINESS_QUEUE=2",
            &[
                "BOSUN_WORKER_THREADS=\"2\": contradicts BOSUN_MODEL=single",
                "BOSUN_BOSS_THREADS=\"1\"",
                "BOSUN_BUSINESS_THREADS=\"2\"",
                "BOSUN_BUSINESS_QUEUE=\"2\"",
            ],
        ),
        (
            machine(4),
            "MODEL=reuseport BOSS_THREADS=2",
            &["has no boss"],
        ),
        (
            machine(4),
            "MODEL=work-stealing PIN=on IO=io-uring",
            &["BOSUN_PIN=\"on\"", "BOSUN_IO=\"io-uring\""],
        ),
        (
            machine(4),
            "MODEL=thread-per-connection WORKER_THREADS=200 MAX_CONNECTIONS=50000",
            &["bound the threads", "at most 10000"],
        ),
        (denied(), "IO=io-uring", &["BOSUN_IO=auto"]),
        (machine(4), "PIN=0", &["choose from 4-7"]),
        (
            machine(4),
            "PIN=on WORKER_THREADS=5",
            &["lower BOSUN_WORKER_THREADS to 4"],
        ),
        (machine(4), "MAX_CONNECTIONS=5000", &["use at most 844"]),
        (
            Host {
                file_limit: 32,
                ..machine(4)
            },
            "",
            &["ulimit -n=\"32\""],
        ),
    ];
    for (host, settings, wanted) in cases {
        assert_problems(&try_plan(&host, settings).unwrap_err(), wanted);
    }
}

#[test]
fn the_tightest_memory_limit_gives_the_budget_and_the_caps() {
    const MIB: usize = 1 << 20;
    for (cgroup, settings, budget, connections, requests) in [
        (Some(256), "", 128, 4096, 8192),
        (None, "MEMORY_LIMIT=256Mi", 128, 4096, 8192),
        (Some(64), "MEMORY_LIMIT=1Gi", 32, 1024, 2048),
        (Some(1024), "MEMORY_LIMIT=0.125Gi", 64, 2048, 4096),
        (
            Some(64),
            "MAX_CONNECTIONS=50000 MAX_REQUESTS=9",
            32,
            50_000,
            9,
        ),
    ] {
        let host = Host {
            memory_group: cgroup.map(|mib| crate::plan::MemoryGroup {
                limit: mib * MIB,
                stat: Default::default(),
            }),
            file_limit: 1 << 20,
            ..machine(2)
        };
        let plan = try_plan(&host, settings).unwrap();
        let got = (
            plan.memory_budget / MIB,
            plan.max_connections,
            plan.max_requests,
        );
        assert_eq!(
            got,
            (budget, connections, requests),
            "{cgroup:?}, {settings}"
        );
    }
}

#[test]
fn the_text_says_what_was_chosen_and_why() {
    let plan = try_plan(&with_quota(node(8), 2500), "CPU_REQUEST=1 CPU_LIMIT=2500m").unwrap();
    assert_eq!(plan.to_string(), "\
model        boss-worker
I/O          epoll
CPU budget   2.5 of 8 CPUs
listener     http: 127.0.0.1:8080
accepts      1 boss thread
workers      2 reactors, not pinned
pool         business: 10 threads at nice 10, a queue of 1024
pool         hash: 2 threads at nice 10, a queue of 64
memory       a budget of 32 GiB, in a limit of 64 GiB
connections  at most 852
requests     at most 16384

Why:
- The CPU budget is 2.5 CPUs: that is the cgroup's quota, and the affinity mask allows 4-11.
- 2 worker threads: the budget, rounded down, and at least 1.
- Reactors are not pinned: the pod shares its cores, since its CPU request and limit do not both equal the mask's 8 CPUs.
- 1 boss thread: without TLS handshakes, accepting is little work.
- Sockets use epoll: BOSUN_IO is epoll.
- The business pool has 10 threads: 4 for each CPU of the budget, and at least 4, since its jobs may block.
- The hash pool has 2 threads: its jobs compute, so the budget, rounded down, and at least 1.
- The memory budget for peers' data is 32 GiB: half of the machine's memory, 64 GiB.
- At most 852 connections: the limit of 1024 open files, less 172 for probes, files and outbound calls.
- At most 16384 waiting requests: the memory budget allows more.");
}

#[test]
fn what_needs_linux_is_absent_elsewhere_and_refused_by_name() {
    let mac = Host {
        is_linux: false,
        ..machine(8)
    };
    let plan = super::try_plan(&mac, "IO=auto").unwrap();
    let text = plan.to_string();
    for part in [
        "8 reactors, not pinned",
        "at nice 0",
        "This is not Linux",
        "kqueue",
    ] {
        assert!(text.contains(part), "{text}");
    }
    for setting in [
        "PIN=on",
        "PIN=4-5",
        "IO=io-uring",
        "MODEL=reuseport",
        "BUSINESS_NICE=5",
    ] {
        let problems = super::try_plan(&mac, setting).unwrap_err();
        let (name, _) = setting.split_once('=').unwrap();
        let said = problems[0].to_string();
        assert!(said.contains(name) && said.contains("Linux"), "{said}");
    }
}
