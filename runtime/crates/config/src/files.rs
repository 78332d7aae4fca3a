//! The settings files that `BOSUN_CONFIG` names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_FILE: u64 = 1 << 20;
const MAX_FILES: usize = 256;

/// The file itself, or a folder's `*.toml` files in the order of their names.
pub(super) fn settings_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        // The kubelet removes a key's data before its link, and editors leave hidden files.
        if name.ends_with(".toml") && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!("it has over {MAX_FILES} files")));
        }
    }
    if files.is_empty() {
        return Err(io::Error::other("it is a folder with no .toml file"));
    }
    files.sort();
    Ok(files)
}

/// What each of those files holds, to tell when one changes.
pub fn settings_texts(path: &Path) -> Option<Vec<String>> {
    let files = settings_files(path).ok()?;
    files.iter().map(|file| read_text(file).ok()).collect()
}

/// Reads a small text file, without its byte order mark.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    let mut file = File::open(path)?.take(MAX_FILE + 1);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        return Err(io::Error::other("it is larger than 1MiB"));
    }
    Ok(text?.trim_start_matches('\u{feff}').to_owned())
}
