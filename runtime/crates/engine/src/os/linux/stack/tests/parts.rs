use std::io::Write;
use std::path::Path;

use gimli::Reader;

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
    ] {
        let file = source::file(Path::new(path), Path::new("/src"));
        assert_eq!((&*file.path, file.is_own), (short, is_own));
    }
}

#[test]
fn a_prologue_gives_the_size_of_its_frame() {
    // push r15; push rbx; sub rsp, 0x118; mov rbx, rdi; push rax
    let code = b"\x41\x57\x53\x48\x81\xec\x18\x01\x00\x00\x48\x89\xfb\x50";
    assert_eq!(instructions::least_frame_size(code), 16 + 0x118);
    assert_eq!(instructions::least_frame_size(&code[..5]), 16);
}

#[test]
fn a_file_is_read_across_blocks_and_not_past_a_range() {
    let mut random = fastrand::Rng::with_seed(1);
    let bytes = Vec::from_iter((0..700_000).map(|_| random.u8(..)));
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&bytes).unwrap();
    let whole = reader::FileReader::new(file).unwrap();
    for _ in 0..500 {
        let start = random.usize(..bytes.len());
        let longest = (bytes.len() - start).min(1 << random.u8(..16));
        let length = random.usize(..=longest);
        let mut part = whole.at(start).unwrap().split(length).unwrap();
        let wanted = &bytes[start..start + length];
        assert_eq!(part.to_slice().unwrap(), wanted);
        assert_eq!(part.find(0).ok(), wanted.iter().position(|byte| *byte == 0));
        assert!(part.skip(length).is_ok() && part.read_u8().is_err());
    }
}
