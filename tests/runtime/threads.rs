//! Which threads run, where, and which one gets a connection.

use crate::support::{Http1, Lab, command, eventually, in_models, own_cpus};

const TWO_REACTORS: (&str, &str) = ("BOSUN_WORKER_THREADS", "2");

#[tokio::test]
async fn threads_are_named_after_their_roles() {
    let lab = Lab::start(&[
        TWO_REACTORS,
        ("BOSUN_BOSS_THREADS", "2"),
        ("BOSUN_BUSINESS_THREADS", "3"),
    ])
    .await;
    let sizes = || ["boss", "worker", "business"].map(|group| lab.group(group).len());
    eventually(async || sizes() == [2, 2, 3]).await;
    assert!(lab.threads().iter().any(|thread| thread.name == "app"));
}

#[tokio::test]
async fn the_boss_gives_each_connection_to_the_least_loaded_reactor() {
    let lab = Lab::start(&[TWO_REACTORS, ("BOSUN_STALL_WARN", "30s")]).await;
    let mut clients = Vec::new();
    for _ in 0..8 {
        let mut client = lab.http1().await;
        clients.push((client.handler().await, client));
    }
    let emptied = clients[0].0.clone();
    let (mut leaving, staying): (Vec<_>, Vec<_>) =
        clients.into_iter().partition(|(name, _)| *name == emptied);
    assert_eq!((leaving.len(), staying.len()), (4, 4));

    leaving.truncate(1);
    eventually(async || lab.connections().len() == 5).await;
    // Once the reactor answers again, it has finished letting the others go.
    leaving[0].1.handler().await;

    // Round robin would alternate here.
    let mut newcomers = Vec::<Http1>::new();
    for _ in 0..3 {
        let mut client = lab.http1().await;
        assert_eq!(client.handler().await, emptied);
        newcomers.push(client);
    }
}

#[tokio::test]
async fn pinning_gives_each_reactor_a_cpu_and_leaves_other_threads_the_mask() {
    let mask = own_cpus();
    let count = mask.len().to_string();
    let lab = Lab::start(&[("BOSUN_PIN", "on"), ("BOSUN_WORKER_THREADS", &count)]).await;
    let mut pinned: Vec<_> = lab.group("worker").into_iter().map(|t| t.cpus).collect();
    pinned.sort();
    let one_each: Vec<_> = mask.iter().map(|&cpu| vec![cpu]).collect();
    assert_eq!(pinned, one_each);
    for thread in lab.threads() {
        let is_reactor = thread.name.starts_with("worker-");
        assert!(is_reactor || thread.cpus == mask, "{thread:?}");
    }
}

#[tokio::test]
async fn nothing_is_pinned_when_told_not_to_or_on_shared_cores() {
    let mask = own_cpus();
    for vars in [
        &[("BOSUN_PIN", "off")][..],
        &[("BOSUN_CPU_REQUEST", "500m"), ("BOSUN_CPU_LIMIT", "500m")],
    ] {
        for thread in Lab::start(vars).await.threads() {
            assert_eq!(thread.cpus, mask, "{} with {vars:?}", thread.name);
        }
    }
}

#[tokio::test]
async fn cpus_are_chosen_from_the_mask() {
    let last = own_cpus().pop().unwrap();
    let mut confined = command("/usr/bin/taskset", &[("BOSUN_PIN", "on")]);
    confined.args(["--cpu-list", &last.to_string(), Lab::PROGRAM]);
    let lab = Lab::spawn(confined).ready().await;
    assert_eq!(lab.group("worker").len(), 1);
    for thread in lab.threads() {
        assert_eq!(thread.cpus, [last], "{}", thread.name);
    }
}

#[tokio::test]
async fn threads_that_a_pinned_handler_starts_get_the_whole_mask() {
    let mask = own_cpus();
    let last = *mask.last().unwrap();
    let list = format!("{last}-{last}");
    let lab = Lab::fixture(&[("BOSUN_PIN", &list), ("BOSUN_WORKER_THREADS", "1")]).await;
    assert_eq!(lab.group("worker")[0].cpus, [last]);

    lab.get("/spawn-threads").await.ok();
    eventually(async || {
        let threads = lab.threads();
        let mut narrowed = threads.iter().filter(|thread| thread.cpus != mask);
        let only_the_reactor = narrowed.clone().count() <= 1
            && narrowed.all(|thread| thread.name.starts_with("worker-"));
        lab.group("helper").len() == 1 && only_the_reactor
    })
    .await;
}

#[tokio::test]
async fn processes_that_a_pinned_handler_starts_get_the_whole_mask() {
    let last = *own_cpus().last().unwrap();
    let list = format!("{last}-{last}");
    let lab = Lab::fixture(&[("BOSUN_PIN", &list), ("BOSUN_WORKER_THREADS", "1")]).await;
    let allowed = |process: &str| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("Cpus_allowed_list"));
        line.unwrap().to_owned()
    };
    let reply = lab.get("/spawn-processes").await;
    let (child, grandchild) = reply.ok().trim().split_once(' ').unwrap();
    eventually(async || {
        [child, grandchild]
            .iter()
            .all(|pid| allowed(pid) == allowed("thread-self"))
    })
    .await;
}

#[tokio::test]
async fn a_thread_that_pinned_itself_in_the_set_up_or_away_from_the_reactors_stays_pinned() {
    let mask = own_cpus();
    let (first, last) = (mask[0], *mask.last().unwrap());
    let list = format!("{last}-{last}");
    let lab = Lab::fixture(&[("BOSUN_PIN", &list), ("APP_PIN", &last.to_string())]).await;
    for query in ["", "?pool"] {
        lab.get(&format!("/pin-a-thread/{first}{query}")).await.ok();
    }

    // This thread starts later, so the others have been looked at once it is released.
    lab.get("/spawn-threads").await.ok();
    eventually(async || lab.group("helper").first().is_some_and(|t| t.cpus == mask)).await;
    let mut own = Vec::from_iter(lab.group("own").into_iter().map(|thread| thread.cpus));
    own.sort();
    assert_eq!(own, [[first], [first], [last]]);
}

#[tokio::test]
async fn only_pool_threads_are_niced() {
    let own = rustix::process::getpriority_process(None).unwrap();
    for (vars, step) in [(&[][..], 10), (&[("BOSUN_BUSINESS_NICE", "0")], 0)] {
        let lab = Lab::fixture(vars).await;
        let in_a_pool = |name: &str| {
            let pools = ["business-", "hash-", "files-"];
            pools.iter().any(|pool| name.starts_with(pool))
        };
        eventually(async || {
            let pooled = lab.threads().into_iter().filter(|t| in_a_pool(&t.name));
            let nices: Vec<_> = pooled.map(|thread| thread.nice).collect();
            let is_right = |nice| if step == 0 { nice == own } else { nice >= step };
            lab.group("files").len() == 2 && nices.into_iter().all(is_right)
        })
        .await;
        for thread in lab.threads().iter().filter(|t| !in_a_pool(&t.name)) {
            assert_eq!(thread.nice, own, "{}", thread.name);
        }
    }
}

#[tokio::test]
async fn a_cpu_pool_is_sized_to_the_budget_unless_a_variable_says_otherwise() {
    let lab = Lab::fixture(&[("BOSUN_CPU_LIMIT", "1"), ("BOSUN_POOL_FILES_THREADS", "5")]).await;
    let sizes = || ["worker", "hash", "business", "files"].map(|group| lab.group(group).len());
    eventually(async || sizes() == [1, 1, 4, 5]).await;
}

#[test]
fn spawn_blocking_is_capped() {
    let own_kind_of_runtime =
        |name| ["single", "thread-per-connection", "work-stealing"].contains(&name);
    in_models(
        |model| own_kind_of_runtime(model.name),
        async |model| {
            let lab = model.fixture(&[]).await;
            let threads = lab.get("/spawn-blocking/400").await.json();
            assert!(threads.as_u64().unwrap() <= 64, "{threads} threads");
        },
    );
}

#[tokio::test]
async fn block_in_place_on_a_reactor_is_told_what_to_use_instead() {
    let lab = Lab::fixture(&[]).await;
    lab.get("/block-in-place").await.problem(500);
    let advice = lab.mentioned("multi-threaded runtime").await.to_string();
    assert!(advice.contains("business"), "{advice}");
    assert!(advice.contains("work-stealing"), "{advice}");

    let lab = Lab::fixture(&[("BOSUN_MODEL", "work-stealing")]).await;
    assert_eq!(lab.get("/block-in-place").await.ok(), "done");
}

#[tokio::test]
async fn only_a_boss_that_starts_no_threads_waits_for_its_turn() {
    for (model, wanted) in [
        ("boss-worker", &["boss-0"][..]),
        ("thread-per-connection", &[]),
    ] {
        let lab = Lab::start(&[("BOSUN_MODEL", model)]).await;
        let mut client = lab.http1().await;
        client.get("/json").await.ok();
        let batch = lab.threads().into_iter().filter(|thread| thread.is_batch);
        assert_eq!(Vec::from_iter(batch.map(|thread| thread.name)), wanted);
    }
}
