//! Chooses between Linux's system calls and their portable twins.

use std::env;

/// Compiles the portable twins on Linux too, so that they can be tested there.
const FORCE: &str = "FORCE_PORTABLE_OS";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(portable, io_uring)");
    println!("cargo::rerun-if-env-changed={FORCE}");
    let is_linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if !is_linux || env::var_os(FORCE).is_some() {
        println!("cargo::rustc-cfg=portable");
        // The diagnostics crate has a portable twin too, and reads this as `DEP_BOSUN_PORTABLE`.
        println!("cargo::metadata=portable=1");
    } else if cfg!(feature = "io-uring") {
        println!("cargo::rustc-cfg=io_uring");
    }
}
