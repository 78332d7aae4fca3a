//! Follows `docs/tutorial.md`, so that its code is known to work.
//!
//! A block of code starts with a comment that names its file. A `diff` block edits that file, in
//! hunks parted by `...`, and any other creates it.

use std::fs;

use anyhow::{Context, Result};
use xtask::root;

use crate::service::Service;

#[test]
fn the_tutorial_leads_to_a_working_service() -> Result<()> {
    let service = Service::generate("orders", &[])?;
    let tutorial = fs::read_to_string(root().join("docs/tutorial.md"))?;
    for block in tutorial.split("```").skip(1).step_by(2) {
        let (language, block) = block.split_once('\n').context("an empty block")?;
        if matches!(language, "sh" | "console") {
            continue;
        }
        let (comment, code) = block.split_once('\n').context("an empty block")?;
        let file = comment.trim_start_matches(['/', '#', ' ']);
        if language == "diff" {
            for hunk in code.split("...\n") {
                service.edit(file, &side(hunk, '-'), &side(hunk, '+'))?;
            }
        } else {
            service.write(file, code)?;
        }
    }
    assert!(service.check()?.contains("counts_up_to_the_limit ... ok"));
    assert!(service.manifests()?.contains("5000000"));
    Ok(())
}

/// The text before (`-`) or after (`+`) a hunk.
fn side(hunk: &str, sign: char) -> String {
    hunk.split_inclusive('\n')
        .filter_map(|line| line.strip_prefix([' ', sign]))
        .collect()
}
