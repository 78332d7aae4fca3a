//! Changing the settings file of a running service.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use futures_util::future::select_all;
use tempfile::TempDir;

use crate::support::{Lab, Signal, Vars, eventually, is_portable};

/// The fixture, with its settings file mounted as the kubelet mounts a ConfigMap.
struct Tuned {
    lab: Lab,
    folder: TempDir,
}

impl Tuned {
    async fn start(settings: &str, more: Vars<'_>) -> Self {
        let folder = TempDir::new().unwrap();
        publish(&folder, settings);
        let file = folder.path().join("settings.toml");
        symlink("..data/settings.toml", &file).unwrap();
        let vars = [&[("BOSUN_CONFIG", file.to_str().unwrap())], more].concat();
        let lab = Lab::fixture(&vars).await;
        Self { lab, folder }
    }

    /// Publishes `settings`, sends SIGHUP, and waits for one more line that says `outcome`.
    async fn change(&self, settings: &str, outcome: &str) {
        let before = self.lab.lines(outcome).len();
        publish(&self.folder, settings);
        self.lab.signal(Signal::HUP);
        eventually(async || self.lab.lines(outcome).len() > before).await;
    }

    async fn has_threads(&self, group: &str, count: usize) {
        eventually(async || self.lab.group(group).len() == count).await;
    }
}

fn publish(folder: &TempDir, settings: &str) {
    let version: PathBuf = TempDir::new_in(folder).unwrap().keep();
    fs::write(version.join("settings.toml"), settings).unwrap();
    let link = folder.path().join("..data_tmp");
    symlink(version, &link).unwrap();
    fs::rename(link, folder.path().join("..data")).unwrap();
}

#[tokio::test]
async fn a_changed_file_is_noticed_without_a_signal() {
    let tuned = Tuned::start("business_threads = 2", &[]).await;
    tuned.has_threads("business", 2).await;
    publish(
        &tuned.folder,
        "business_threads = 5\npool_files_threads = 3",
    );
    tuned.lab.logged("settings reloaded").await;
    tuned.has_threads("business", 5).await;
    tuned.has_threads("files", 3).await;
    let nice = if is_portable() { 0 } else { 10 };
    eventually(async || tuned.lab.group("business").iter().all(|t| t.nice >= nice)).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_thread_that_fails_to_start_is_not_counted_and_is_tried_again() {
    use rustix::process::{Resource, getrlimit, prlimit};

    // Stacks so large that a limit on the address space stops new threads, and nothing else.
    const STACK: u64 = 256 << 20;
    let vars = [("RUST_MIN_STACK", &*STACK.to_string())];
    let tuned = Tuned::start("business_threads = 2", &vars).await;
    // The first reload starts the thread that reads the file.
    let same = "business_threads = 2";
    tuned.change(same, "settings reloaded").await;
    let pid = tuned.lab.pid();
    let statm = fs::read_to_string(format!("/proc/{}/statm", pid.as_raw_pid())).unwrap();
    let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
    let mut limit = getrlimit(Resource::As);
    limit.current = Some(pages * rustix::param::page_size() as u64 + STACK * 3 / 4);
    let unlimited = prlimit(Some(pid), Resource::As, limit).unwrap();

    let settings = "business_threads = 4\npool_files_queue = 9";
    tuned.change(settings, "settings reloaded").await;
    let pools = tuned.lab.lines("settings reloaded")[1]["pools"].to_string();
    assert!(pools.contains("business: 2 threads"), "{pools}");
    assert!(pools.contains("files: 2 threads, queue of 9"), "{pools}");

    prlimit(Some(pid), Resource::As, unlimited).unwrap();
    tuned.lab.signal(Signal::HUP);
    tuned.has_threads("business", 4).await;
}

#[tokio::test]
async fn a_shrinking_pool_finishes_its_jobs() {
    let tuned = Tuned::start("business_threads = 3", &[]).await;
    let mut clients = Vec::new();
    for _ in 0..3 {
        clients.push(tuned.lab.ask("/job/1000").await);
    }
    eventually(async || tuned.lab.lines("work started").len() == 3).await;
    tuned
        .change("business_threads = 1", "settings reloaded")
        .await;
    for mut client in clients {
        client.reply().await.unwrap().ok();
    }
    tuned.has_threads("business", 1).await;
    tuned.lab.get("/block?ms=0").await.ok();
    assert_eq!(tuned.lab.probe("/livez").await, 200);
}

#[tokio::test]
async fn a_queue_length_changes() {
    let tuned = Tuned::start("business_threads = 1", &[]).await;
    let _holder = tuned.lab.ask("/job/100000").await;
    tuned.lab.logged("work started").await;
    let shorter = "business_threads = 1\nbusiness_queue = 1";
    tuned.change(shorter, "settings reloaded").await;
    let jobs = (0..2).map(|_| Box::pin(tuned.lab.get("/block?ms=0")));
    select_all(jobs).await.0.assert_refused();
}

#[tokio::test]
async fn the_log_filter_changes() {
    let tuned = Tuned::start("", &[]).await;
    let quiet = tuned.lab.get("/whisper").await;
    let louder = r#"log_filter = "info,fixture=debug""#;
    tuned.change(louder, "settings reloaded").await;
    tuned.lab.get("/whisper").await.ok();
    let first = tuned.lab.logged("whisper").await;
    assert_ne!(first["request_id"].as_str(), quiet.header("x-request-id"));
}

#[tokio::test]
async fn a_bad_file_keeps_the_old_values_and_says_why() {
    let tuned = Tuned::start("business_threads = 2", &[]).await;
    for (settings, named) in [
        ("business_threads = 4\nbusiness_queue = \"long\"", "long"),
        ("business_threads = 4\nbusines_queue = 1", "busines_queue"),
        ("business_threads = [", "settings.toml"),
    ] {
        tuned.change(settings, "settings not reloaded").await;
        tuned.lab.mentioned(named).await;
        assert_eq!(tuned.lab.group("business").len(), 2);
    }
    tuned
        .change("business_threads = 3", "settings reloaded")
        .await;
    tuned.has_threads("business", 3).await;
}

#[tokio::test]
async fn a_change_that_needs_a_restart_says_so_and_the_rest_applies() {
    let tuned = Tuned::start("worker_threads = 1", &[]).await;
    let settings = "worker_threads = 2\nbusiness_threads = 3";
    tuned.change(settings, "settings reloaded").await;
    let notice = tuned.lab.logged_where(|line| {
        let line = line.to_string();
        line.contains("restart") && line.contains("BOSUN_WORKER_THREADS")
    });
    notice.await;
    tuned.has_threads("business", 3).await;
    assert_eq!(tuned.lab.group("worker").len(), 1);
}

#[tokio::test]
async fn a_variable_still_wins_over_the_file() {
    let tuned = Tuned::start("", &[("BOSUN_BUSINESS_THREADS", "2")]).await;
    let settings = "business_threads = 5\npool_files_threads = 3";
    tuned.change(settings, "settings reloaded").await;
    tuned.has_threads("files", 3).await;
    assert_eq!(tuned.lab.group("business").len(), 2);
}

#[tokio::test]
async fn sighup_without_a_file_is_harmless() {
    let mut lab = Lab::start(&[]).await;
    lab.signal(Signal::HUP);
    lab.get("/json").await.ok();
    lab.stop().await;
}

#[tokio::test]
async fn an_empty_file_is_not_applied() {
    let tuned = Tuned::start("business_threads = 2", &[]).await;
    tuned.change("", "settings not reloaded").await;
    tuned.lab.mentioned("the file is empty").await;
    tuned.has_threads("business", 2).await;

    tuned
        .change("business_threads = 12", "settings reloaded")
        .await;
    tuned.has_threads("business", 12).await;
}

#[tokio::test]
async fn a_refused_file_shows_in_a_metric_until_it_is_mended() {
    let tuned = Tuned::start("business_queue = 8", &[]).await;
    let failed = async || {
        tuned
            .lab
            .metric("bosun_reload_failed", &[r#"file="settings""#])
            .await
    };
    assert_eq!(failed().await, 0.0);
    tuned
        .change("business_queue = '2k'", "settings not reloaded")
        .await;
    assert_eq!(failed().await, 1.0);
    tuned
        .change("business_queue = 2000", "settings reloaded")
        .await;
    eventually(async || failed().await == 0.0).await;
}

#[tokio::test]
async fn a_folders_files_are_read_in_order_over_the_inline_settings_and_watched() {
    let folder = TempDir::new().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("a.toml", "business_threads = 2\npool_files_threads = 6");
    write("b.toml", "business_threads = 3");
    write(".b.toml", "an editor's");
    let inline = "business_threads = 9\npool_hash_threads = 5";
    let vars = [
        ("BOSUN_CONFIG", folder.path().to_str().unwrap()),
        ("BOSUN_CONFIG_TOML", inline),
    ];
    let lab = Lab::fixture(&vars).await;
    let sizes = || ["business", "files", "hash"].map(|group| lab.group(group).len());
    eventually(async || sizes() == [3, 6, 5]).await;
    write("c.toml", "business_threads = 4");
    eventually(async || sizes() == [4, 6, 5]).await;
    assert!(lab.lines("these changes need a restart").is_empty());
}
