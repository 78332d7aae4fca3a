use std::path::Path;

use super::*;

#[test]
fn a_signal_is_used_only_where_it_is_safe() {
    for (arch, kernel, glibc, refusal) in [
        ("x86_64", "5.10.0-32-amd64", Some("2.35"), None),
        ("aarch64", "6.1.102+", Some("2.41.9000"), None),
        ("x86_64", "6.8.0", Some("2.34"), Some("glibc 2.35")),
        ("x86_64", "6.8.0", Some("2.4"), Some("glibc 2.35")),
        ("x86_64", "6.8.0", None, Some("glibc 2.35")),
        ("x86_64", "5.4.0-1103-aws", Some("2.36"), Some("Linux 5.10")),
        ("aarch64", "5.15.0", Some("2.36"), Some("Linux 5.16")),
        ("x86_64", "", Some("2.36"), Some("Linux 5.10")),
        ("s390x", "6.8.0", Some("2.36"), Some("not s390x")),
    ] {
        match (signal::is_safe(arch, kernel, glibc), refusal) {
            (Ok(()), None) => {}
            (Err(why), Some(wanted)) if why.contains(wanted) => {}
            (other, _) => panic!("{arch} {kernel} {glibc:?}: {other:?}"),
        }
    }
}

#[test]
fn the_services_files_are_told_from_libraries() {
    let bosun = Some("/src/crates/shop/vendor/bosun");
    for (path, short, is_own) in [
        (
            "/src/crates/shop/src/http.rs",
            "crates/shop/src/http.rs",
            true,
        ),
        ("/src/src/build/plan.rs", "src/build/plan.rs", true),
        (
            "/rustc/59807616/library/std/src/fs.rs",
            "library/std/src/fs.rs",
            false,
        ),
        (
            "/c/registry/src/index-19/h2-0.4.2/src/lib.rs",
            "h2-0.4.2/src/lib.rs",
            false,
        ),
        (
            "/t/release/build/shop-1f/out/shop.v1.rs",
            "shop-1f/out/shop.v1.rs",
            false,
        ),
        ("/src/vendor/h2/src/lib.rs", "vendor/h2/src/lib.rs", false),
        (
            "/src/crates/shop/vendor/bosun/src/app/run.rs",
            "bosun/src/app/run.rs",
            false,
        ),
        (
            "/src/crates/shop/vendor/bosun/crates/engine/src/lib.rs",
            "bosun/crates/engine/src/lib.rs",
            false,
        ),
        (
            "/c/registry/src/index-19/bosun-engine-0.3.0/src/lib.rs",
            "bosun-engine-0.3.0/src/lib.rs",
            false,
        ),
    ] {
        let file = source::file(Path::new(path), Path::new("/src"), bosun);
        assert_eq!((&*file.path, file.is_own), (short, is_own));
    }
}

#[test]
fn a_prologue_gives_the_size_of_its_frame() {
    // push r15; push rbx; sub rsp, 0x118; mov rbx, rdi; push rax
    let code = b"\x41\x57\x53\x48\x81\xec\x18\x01\x00\x00\x48\x89\xfb\x50";
    assert_eq!(prologue::least_frame_size(code), 16 + 0x118);
    assert_eq!(prologue::least_frame_size(&code[..5]), 16);
}
