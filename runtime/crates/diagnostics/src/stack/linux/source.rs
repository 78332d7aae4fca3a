//! Tells the service's source files from libraries', and shortens their paths.

use std::path::Path;

use bosun_engine::os::stack::SourceFile;

/// Text that marks a path as a library's, and how many folders to drop after that text, such as
/// a commit's hash or a registry's name.
const LIBRARIES: [(&str, usize); 5] = [
    ("/rustc/", 1),
    ("/rustlib/src/rust/", 0),
    ("/rust/deps/", 0),
    ("/registry/src/", 1),
    ("/git/checkouts/", 0),
];

/// The folder that holds all of Bosun's crates: `vendor/bosun` in a generated service. Crates from
/// a registry have no such folder, and are told like any other library.
pub(super) fn bosun() -> Option<&'static str> {
    env!("CARGO_MANIFEST_DIR").strip_suffix("/crates/diagnostics")
}

/// `path` is absolute, `root` is the folder that the compiler ran in, and `bosun` is [`bosun`].
pub(super) fn file(path: &Path, root: &Path, bosun: Option<&str>) -> SourceFile {
    let text = path.to_string_lossy();
    let library = |path: &str| SourceFile {
        path: path.to_owned(),
        is_own: false,
    };
    if let Some(inside) = bosun.and_then(|bosun| path.strip_prefix(bosun).ok()) {
        return library(&format!("bosun/{}", inside.display()));
    }
    for (mark, folders) in LIBRARIES {
        if let Some((_, rest)) = text.split_once(mark) {
            return library(rest.splitn(folders + 1, '/').last().unwrap_or(rest));
        }
    }
    // A build script's output, such as tonic's servers.
    if let Some((_, rest)) = text.rsplit_once("/build/")
        && rest.split('/').nth(1) == Some("out")
    {
        return library(rest);
    }
    let path = path.strip_prefix(root).unwrap_or(path);
    SourceFile {
        is_own: path.extension() == Some("rs".as_ref()) && !path.starts_with("vendor"),
        path: path.to_string_lossy().into_owned(),
    }
}
