//! Follows the engine's choice between Linux's system calls and their portable twins.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(portable)");
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("DEP_BOSUN_PORTABLE").is_some() {
        println!("cargo::rustc-cfg=portable");
    }
}
