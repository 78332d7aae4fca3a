//! What the manual's tests leave out, and why. An entry that no page needs fails a test.

/// How each command that is not run begins.
pub(super) const NOT_RUN: &[&str] = &[
    // This is the command that runs these tests.
    "cargo xtask test",
    // It takes many minutes, and a quiet machine.
    "cargo xtask bench",
    // `builds::the_demo_calls_its_service_over_both_protocols` runs it.
    "cargo xtask demo",
    // `registry::a_release_is_packaged_and_projects_take_it_by_version` runs the code of these two.
    "cargo xtask version",
    "cargo xtask package",
    // It needs the network. `tools::cargo_generate` installs the same version for these tests.
    "cargo install cargo-generate --version 0.23.14 --locked",
    // It needs Docker. `cargo xtask e2e` starts a cluster.
    "kind create cluster",
];

/// How each line of output that is not compared begins.
pub(super) const NOT_COMPARED: &[&str] = &[
    // These depend on the number of CPUs that the machine has.
    "CPU budget ",
    "workers ",
    // This depends on what else the machine is doing.
    "No bottleneck",
];

/// The entry of `list` with which `line` begins, after any `NAME=value`.
pub(super) fn entry_for(line: &str, list: &[&'static str]) -> Option<&'static str> {
    let words = line.split(' ').skip_while(|word| word.contains('='));
    let rest = Vec::from_iter(words).join(" ");
    list.iter().copied().find(|start| rest.starts_with(start))
}
