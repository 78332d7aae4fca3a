//! Limits, from file trees laid out as the kernel lays them out.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use crate::plan::cgroup::{MemoryGroup, Quota, Throttling};

const V2: &str = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const HYBRID: &str = "\
    38 36 0:34 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
    39 36 0:35 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
    46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
const V1_CONTAINER: &str =
    "39 36 0:35 /docker/a\\134x2db /sys/fs/cgroup/cpu ro master:9 - cgroup cgroup rw,cpu\n";

/// `files` are under `/sys/fs/cgroup`.
fn tree(cgroup: &str, mountinfo: &str, files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    let write = |path: String, content: &str| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    };
    write("proc/self/cgroup".into(), cgroup);
    write("proc/self/mountinfo".into(), mountinfo);
    for (path, content) in files {
        write(format!("sys/fs/cgroup/{path}"), content);
    }
    root
}

#[test]
fn the_tightest_quota_on_the_way_to_the_root_binds() {
    for (case, root, want) in [
        (
            "v2 container",
            tree("0::/", V2, &[("cpu.max", "150000 100000")]),
            Some(1500),
        ),
        (
            "v2 without a quota",
            tree("0::/", V2, &[("cpu.max", "max 100000")]),
            None,
        ),
        (
            "v2 with another period",
            tree("0::/", V2, &[("cpu.max", "25000 50000")]),
            Some(500),
        ),
        (
            "v2 under a tighter parent",
            tree(
                "0::/pods/a/b",
                V2,
                &[
                    ("pods/cpu.max", "50000 100000"),
                    ("pods/a/cpu.max", "max 100000"),
                    ("pods/a/b/cpu.max", "400000 100000"),
                    ("pods/sibling/cpu.max", "1000 100000"),
                ],
            ),
            Some(500),
        ),
        (
            "v2 outside its namespace",
            tree(
                "0::/../x",
                V2,
                &[("cpu.max", "max 100000"), ("../x/cpu.max", "1000 100000")],
            ),
            None,
        ),
        (
            "hybrid, nested",
            tree(
                "3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/x",
                HYBRID,
                &[
                    ("cpu,cpuacct/a/cpu.cfs_quota_us", "200000"),
                    ("cpu,cpuacct/a/cpu.cfs_period_us", "100000"),
                    ("cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1"),
                    ("cpu,cpuacct/a/b/cpu.cfs_period_us", "100000"),
                ],
            ),
            Some(2000),
        ),
        (
            "v1 mounted from a subtree",
            tree(
                "2:cpu:/docker/a\\x2db/inner",
                V1_CONTAINER,
                &[
                    ("cpu/inner/cpu.cfs_quota_us", "30000"),
                    ("cpu/inner/cpu.cfs_period_us", "100000"),
                ],
            ),
            Some(300),
        ),
        ("nonsense", tree("0::/", V2, &[("cpu.max", "5 0")]), None),
        ("no cgroups", TempDir::new().unwrap(), None),
    ] {
        assert_eq!(
            Quota::find(root.path()).map(|quota| quota.cpus.0),
            want,
            "{case}"
        );
    }
}

fn memory_limit(root: &std::path::Path) -> Option<usize> {
    MemoryGroup::find(root).map(|group| group.limit)
}

#[test]
fn a_groups_figure_has_its_sockets_and_not_its_page_cache() {
    let v2 = "anon 1000\nfile 70000\nkernel 9\nkernel_stack 1\npagetables 2\nsock 500\nshmem 30\n\
              anon_thp 1000\nslab_reclaimable 70000\nslab_unreclaimable 4\n";
    let v1 = "cache 70000\nrss 5\nshmem 5\ntotal_cache 70000\ntotal_rss 1000\ntotal_shmem 30\n";
    for (text, want) in [(v2, 1537), (v1, 1030)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let group = MemoryGroup {
            limit: 0,
            stat: file.path().into(),
        };
        assert_eq!(group.unreclaimable(), Some(want));
    }
}

#[test]
fn the_tightest_memory_limit_on_the_way_to_the_root_binds() {
    let v1 = "40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";
    let in_v1 = |limit| {
        tree(
            "4:memory:/a\n0::/",
            v1,
            &[("memory/a/memory.limit_in_bytes", limit)],
        )
    };
    let in_v2 = |own, parent| {
        tree(
            "0::/a/b",
            V2,
            &[("a/b/memory.max", own), ("a/memory.max", parent)],
        )
    };
    for (case, root, want) in [
        ("v1", in_v1("4096"), Some(4096)),
        ("v1 without a limit", in_v1("9223372036854771712"), None),
        ("v2", in_v2("4096", "8192"), Some(4096)),
        ("v2 on the parent", in_v2("max", "8192"), Some(8192)),
        ("v2 without a limit", in_v2("max", "max"), None),
    ] {
        assert_eq!(memory_limit(root.path()), want, "{case}");
    }
}

#[test]
fn throttling_is_read_from_the_cgroup_that_binds() {
    let v2 = tree(
        "0::/a",
        V2,
        &[
            ("cpu.max", "50000 100000"),
            (
                "cpu.stat",
                "usage_usec 1\nnr_periods 10\nnr_throttled 4\nthrottled_usec 2000",
            ),
            (
                "a/cpu.stat",
                "nr_periods 0\nnr_throttled 0\nthrottled_usec 0",
            ),
        ],
    );
    let v1 = tree(
        "2:cpu,cpuacct:/",
        HYBRID,
        &[
            ("cpu,cpuacct/cpu.cfs_quota_us", "50000"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000"),
            (
                "cpu,cpuacct/cpu.stat",
                "nr_periods 10\nnr_throttled 4\nthrottled_time 2000000",
            ),
        ],
    );
    let want = Throttling {
        periods: 10,
        throttled_periods: 4,
        throttled: Duration::from_millis(2),
    };
    for root in [v1, v2] {
        assert_eq!(Quota::find(root.path()).unwrap().throttling(), Some(want));
    }
}

#[test]
fn a_limit_is_found_among_any_other_mounts_and_controllers() {
    let words = [
        "-", "/", "cgroup", "rw,cpu", "0:26", "a\\040b", "é", "", "::", "max",
    ];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut line = || {
            let count = random.usize(..12);
            Vec::from_iter((0..count).map(|_| random.choice(words).unwrap())).join(" ")
        };
        let mounts = format!("{}\n{V2}{}", line(), line());
        let limit = seed as usize * 4096 + 4096;
        let root = tree(
            &format!("0::/\n{}", line()),
            &mounts,
            &[("memory.max", &limit.to_string())],
        );
        assert_eq!(memory_limit(root.path()), Some(limit), "seed {seed}");
    }
}
