//! Stacks of code that is built with the template's release profile.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, mem};

use super::*;

const SERVICE: &str = r#"
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

#[unsafe(no_mangle)]
pub extern "C" fn serve(stop: &AtomicBool, blocks: bool) {
    while !stop.load(Relaxed) {
        leave_stale_frames(black_box(8));
        let mut handler = std::pin::pin!(handler(stop, blocks));
        let _ = handler.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    }
}

async fn handler(stop: &AtomicBool, blocks: bool) {
    if blocks {
        doze(); // handler blocks
    } else {
        black_box(forward(stop)); // handler computes
    }
}

fn doze() {
    bosun_engine::wait(Duration::from_millis(50)); // doze
}

#[inline(never)]
fn forward(stop: &AtomicBool) -> u64 {
    compute(black_box(1), stop) // forward
}

#[inline(never)]
fn compute(mut state: u64, stop: &AtomicBool) -> u64 {
    while !stop.load(Relaxed) {
        state = mix(state); // compute
    }
    state
}

fn mix(state: u64) -> u64 {
    state / (state >> 40 | 3) + state * 977 // mix
}

#[inline(never)]
fn leave_stale_frames(depth: u32) {
    if depth > 0 {
        leave_stale_frames(depth - 1);
    }
    black_box(depth);
}
"#;

/// Stands in for the copy of Bosun in a generated service. A generic function is compiled with the
/// service's code, so it has a file and a line.
const VENDORED: &str =
    "pub fn wait(time: impl Into<std::time::Duration>) { std::thread::sleep(time.into()) }";
const ENGINE: &str = "vendor/bosun/crates/engine";

type Serve = extern "C" fn(&AtomicBool, bool);

fn build(folder: &Path, flags: &str) -> Serve {
    let template =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../template/Cargo.toml.liquid");
    let template = fs::read_to_string(template).unwrap();
    let profile = &template[template.find("[profile.release]").unwrap()..];
    let dependency = format!("[dependencies]\nbosun-engine.path = '{ENGINE}'\n");
    let manifest = "[package]\nname = 'orders'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n";
    let manifest = [manifest, &dependency, profile.split("{%").next().unwrap()].concat();
    let engine = folder.join(ENGINE);
    fs::create_dir_all(engine.join("src")).unwrap();
    fs::write(
        engine.join("Cargo.toml"),
        "[package]\nname = 'bosun-engine'\nedition = '2024'",
    )
    .unwrap();
    fs::write(engine.join("src/lib.rs"), VENDORED).unwrap();
    fs::create_dir(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/lib.rs"), SERVICE).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PROFILE")) {
        cargo.env_remove(name);
    }
    cargo.args(["build", "--release", "--offline", "--target-dir=target"]);
    cargo.env("CARGO_BUILD_BUILD_DIR", folder.join("target"));
    let built = cargo.env("RUSTFLAGS", flags).current_dir(folder).output();
    assert!(built.as_ref().unwrap().status.success(), "{built:?}");

    let library = folder.join("target/release/liborders.so");
    let library = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library is the source above, where `serve` has this type, and it stays loaded.
    unsafe {
        let serve = libc::dlsym(
            libc::dlopen(library.as_ptr(), libc::RTLD_NOW),
            c"serve".as_ptr(),
        );
        assert!(!serve.is_null());
        mem::transmute::<*mut c_void, Serve>(serve)
    }
}

/// The service's own frames and all others, innermost first, while the service is in `innermost`.
fn frames_in(serve: Serve, blocks: bool, innermost: &str) -> [Vec<String>; 2] {
    static STOP: AtomicBool = AtomicBool::new(false);
    STOP.store(false, Relaxed);
    let (tid, _stop, thread) = spawn(move |_| serve(&STOP, blocks));
    let frames = stack_through(innermost, || capture(tid).ok());
    STOP.store(true, Relaxed);
    thread.join().unwrap();
    [true, false].map(|is_own| {
        let some = frames.iter().filter(|frame| frame.is_own() == is_own);
        some.map(Frame::to_string).collect()
    })
}

#[test]
fn inlined_functions_have_names_files_and_lines() {
    let at = |function: &str, text: &str| {
        let line = SERVICE
            .lines()
            .position(|line| line.contains(text))
            .unwrap()
            + 1;
        format!("{function} (src/lib.rs:{line})")
    };
    // With frame pointers, a blocked thread cannot be unwound until its frame pointer is found.
    for flags in ["", "-Cforce-frame-pointers=yes"] {
        let folder = tempfile::tempdir().unwrap();
        let serve = build(folder.path(), flags);
        let (handler, outermost) = ("orders::handler::{{closure}}", at("serve", ".poll("));

        let blocked = [
            at("orders::doze", "// doze"),
            at(handler, "// handler blocks"),
        ];
        let [frames, others] = frames_in(serve, true, "nanosleep");
        let vendored = format!("bosun_engine::wait ({ENGINE}/src/lib.rs:1)");
        assert!(others.contains(&vendored), "{others:#?}");
        assert_eq!(
            frames,
            [&blocked[..], std::slice::from_ref(&outermost)].concat()
        );

        let [frames, _] = frames_in(serve, false, "orders::mix");
        let inner = [
            at("orders::mix", "// mix"),
            at("orders::compute", "// compute"),
        ];
        assert_eq!(frames[..2], inner);
        assert_eq!(frames[2], at("orders::forward", "// forward"));
        assert_eq!(frames[3..], [at(handler, "// handler computes"), outermost]);
    }
}
