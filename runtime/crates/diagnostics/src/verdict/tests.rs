use super::super::measurements::{ReactorRow, ThreadRow};
use super::super::stalls::Occurrence;
use super::*;

/// Two idle reactors and two idle pools, on two CPUs.
fn idle() -> Measurements {
    let mut load = Measurements::default();
    (load.cpu.budget, load.accept.limit) = (2.0, 100);
    (load.cpu.cores, load.cpu.others) = (2, Some(0.0));
    load.reactors.extend((0..2).map(|index| ReactorRow {
        name: format!("worker-{index}"),
        ..ReactorRow::default()
    }));
    load.pools
        .extend(["business", "pdf-out"].map(|name| PoolRow {
            name: name.into(),
            threads: 4,
            ..PoolRow::default()
        }));
    load
}

fn backlog(pool: &mut PoolRow, wait_ms: f64) {
    (pool.mean_running, pool.mean_queued, pool.wait_ms) = (4.0, 9.0, Some(wait_ms));
}

fn stalled(load: &mut Measurements, cause: &'static str, seconds_ago: u64) {
    load.stalls.push(StallRow {
        current: Occurrence {
            thread: "worker-1".into(),
            ongoing: seconds_ago == 0,
            seconds_ago,
            ..Occurrence::default()
        },
        route: Some("/slow".into()),
        cause,
        ..StallRow::default()
    });
}

fn busy(load: &mut Measurements, shares: [f64; 2]) {
    [load.reactors[0].busy, load.reactors[1].busy] = shares;
    load.cpu.used = shares.iter().sum();
}

#[track_caller]
fn check(kind: &str, advice: &str, change: impl FnOnce(&mut Measurements)) {
    let mut load = idle();
    change(&mut load);
    let verdict = of(&load);
    assert!(
        verdict.kind == kind && verdict.sentence.contains(advice),
        "{verdict:?}"
    );
}

#[test]
fn ordinary_load_is_no_bottleneck() {
    check("none", "room", |load| busy(load, [0.7, 0.6]));
    check("none", "room", |load| {
        backlog(&mut load.pools[0], 0.2);
        load.pools[0].mean_running = 2.0;
    });
    check("none", "room", |load| load.pools[0].mean_running = 4.0);
    check("none", "room", |load| load.cpu.others = Some(1.9));
    check("none", "room", |load| stalled(load, "blocked", 60));
    check("none", "room", |load| load.cpu.throttled = Some(0.1));
}

#[test]
fn each_limit_is_named_with_its_setting() {
    check("pool", "BOSUN_BUSINESS_THREADS from 4", |load| {
        backlog(&mut load.pools[0], 80.0);
    });
    check("pool", "BOSUN_POOL_PDF_OUT_THREADS", |load| {
        backlog(&mut load.pools[0], 80.0);
        load.pools[1].refused_per_second = 3.0;
    });
    check("reactors", "BOSUN_CPU_LIMIT", |l| busy(l, [0.9, 0.95]));
    check("reactors", "worker-1 is", |l| busy(l, [0.1, 0.95]));
    check("reactors", "BOSUN_WORKER_THREADS to 4", |load| {
        busy(load, [0.9, 0.95]);
        load.cpu.budget = 4.5;
    });
    for (computing, advice) in [(0.1, "blocking calls"), (0.9, "BOSUN_CPU_REQUEST")] {
        check("reactors", advice, |load| {
            busy(load, [0.9, 0.95]);
            (load.cpu.used, load.reactors[1].computing) = (0.2, computing);
            (load.cpu.others, load.cpu.waiting) = (Some(1.8), 2.0 * computing - 0.2);
        });
    }
    check("cpu", "95%", |load| load.cpu.used = 1.9);
    check("connections", "CONNECTIONS", |l| l.accept.open = 100);
    check("memory", "BOSUN_MEMORY_LIMIT", |load| {
        load.refused_for_memory_per_second = 1.0;
    });
    check("memory", "waiting", |load| {
        (load.memory.waiting, load.cpu.used) = (1, 1.9);
    });
    check("memory", "cancelled", |load| {
        load.memory.cancelled_per_second = 1.0
    });
    check("requests", "BOSUN_MAX_REQUESTS", |load| {
        load.requests_refused_per_second = 1.0;
    });
}

#[test]
fn a_cause_comes_before_its_effects() {
    check("stall", "/slow in app::slow (src/app.rs:7)", |load| {
        stalled(load, "blocked", 2);
        stalled(load, "blocked", 0);
        load.stalls[1].culprit = Some("app::slow (src/app.rs:7)".into());
        busy(load, [0.0, 1.0]);
    });
    check("quota", "80%", |load| {
        stalled(load, "throttled", 0);
        busy(load, [1.0, 1.0]);
        backlog(&mut load.pools[0], 80.0);
        load.cpu.throttled = Some(0.8);
    });
    check("cpu", "will not help", |load| {
        backlog(&mut load.pools[0], 80.0);
        load.pools[0].computing = 0.9;
    });
}

#[test]
fn a_stalled_app_thread_explains_refusals_and_a_stalled_task_does_not() {
    for (thread, refused, kind, says) in [
        ("app", 1.0, "stall", "the set-up's connections"),
        ("task-sync", 1.0, "requests", "BOSUN_MAX_REQUESTS"),
        ("task-sync", 0.0, "stall", "task-sync"),
    ] {
        check(kind, says, |load| {
            stalled(load, "blocked", 0);
            load.stalls[0].current.thread = thread.into();
            load.threads.push(ThreadRow {
                name: thread.into(),
                stuck: true,
                ..ThreadRow::default()
            });
            load.requests_refused_per_second = refused;
        });
    }
}

/// Four clients, each asking for 5 ms of a pool of two threads. The threads get `used` CPUs.
fn four_clients(load: &mut Measurements, used: f64) {
    let pool = &mut load.pools[0];
    (pool.threads, pool.computing) = (2, 0.95);
    (pool.mean_running, pool.mean_queued) = (1.9, 1.5);
    (load.cpu.used, load.cpu.waiting) = (used, 2.0 - used);
    load.cpu.others = Some(2.0 - used);
}

#[test]
fn a_pool_is_judged_over_the_window_and_not_at_its_end() {
    for (running, queued, wait_ms) in [(2, 2, 5.1), (2, 2, 4.2), (1, 0, 4.9), (0, 0, 0.5)] {
        check("cpu", "will not help", |load| {
            four_clients(load, 1.8);
            let pool = &mut load.pools[0];
            (pool.running, pool.queued, pool.wait_ms) = (running, queued, Some(wait_ms));
        });
    }
}

#[test]
fn the_remedy_for_too_little_cpu_fits_what_withholds_it() {
    for (bound_by, used, throttled, remedy) in [
        (CpuBound::Limit, 1.9, None, "raise the CPU limit"),
        (CpuBound::Request, 1.9, None, "raise the CPU request"),
        (CpuBound::Machine, 1.9, None, "more cores"),
        (CpuBound::Machine, 0.8, None, "use 1.2 of the 2 CPUs"),
        (CpuBound::Limit, 0.8, Some(0.0), "raise the CPU request"),
        (CpuBound::Limit, 0.8, Some(0.2), "raise the CPU limit"),
    ] {
        check("cpu", remedy, |load| {
            four_clients(load, used);
            (load.cpu.bound_by, load.cpu.throttled) = (bound_by, throttled);
        });
    }
    check("cpu", "other processes", |load| {
        four_clients(load, 0.8);
        load.pools[0].mean_queued = 0.0;
    });
    check("pool", "BOSUN_BUSINESS_THREADS", |load| {
        four_clients(load, 0.1);
        load.pools[0].computing = 0.1;
    });
}

#[test]
fn under_a_model_with_one_reactor_the_remedy_is_one_that_it_allows() {
    for (inline, used, budget, kind, remedy) in [
        (0.95, 0.02, 2.0, "model", "BOSUN_MODEL=pooled"),
        (0.95, 0.98, 2.0, "model", "BOSUN_MODEL=pooled"),
        (0.95, 0.98, 1.0, "reactors", "BOSUN_CPU_LIMIT"),
        (0.0, 0.02, 2.0, "reactors", "a named pool"),
        (0.0, 0.98, 2.0, "reactors", "BOSUN_MODEL=boss-worker"),
    ] {
        check(kind, remedy, |load| {
            load.has_one_reactor_by_model = true;
            load.reactors.truncate(1);
            (load.reactors[0].busy, load.reactors[0].computing) = (1.0, used);
            (load.pools[0].threads, load.pools[0].mean_running) = (0, inline);
            (load.cpu.used, load.cpu.budget) = (used, budget);
        });
    }
}

#[test]
fn a_database_pool_is_blamed_for_a_standing_queue_unless_the_reactors_are_behind() {
    let pool = |waiting, uses_per_second, wait_ms| DatabaseRow {
        name: "db:5432/orders".into(),
        limit: 10,
        waiting,
        uses_per_second,
        wait_ms,
        ..DatabaseRow::default()
    };
    for (kind, advice, pool) in [
        (
            "database",
            "max_connections from 10",
            pool(9, 100.0, Some(90.0)),
        ),
        ("database", "pool db:5432/orders is", pool(3, 0.0, None)),
        ("none", "room", pool(2, 9000.0, Some(0.2))),
        ("none", "room", pool(0, 1.0, Some(100.0))),
    ] {
        check(kind, advice, |load| load.databases.push(pool));
    }
    check("reactors", "busy", |load| {
        load.databases.push(pool(9, 100.0, Some(90.0)));
        busy(load, [0.95, 0.95]);
    });
}
