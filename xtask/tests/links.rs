//! Every relative link in the Markdown files leads to a file, and every anchor to a heading.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use xtask::{markdown_files, root};

#[test]
fn every_link_leads_somewhere() -> Result<()> {
    let (mut count, mut broken) = (0, String::new());
    for file in markdown_files()? {
        let page = root().join(&file);
        for link in relative_links(&fs::read_to_string(&page)?) {
            count += 1;
            if let Err(error) = resolve(&page, &link) {
                broken += &format!("{file}: {link}: {error}\n");
            }
        }
    }
    ensure!(count > 0, "no link was found");
    ensure!(broken.is_empty(), "these links are broken:\n{broken}");
    Ok(())
}

#[test]
fn a_missing_file_or_heading_is_noticed() -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    let page = folder.path().join("page.md");
    let text = "# The `plan`'s I/O\n## Limits\n## Limits\n```sh\n# comment\n```";
    fs::write(&page, text)?;
    for (link, resolves) in [
        ("page.md", true),
        ("page.md#the-plans-io", true),
        ("#limits-1", true),
        ("#limits-2", false),
        ("#comment", false),
        ("other.md", false),
    ] {
        assert_eq!(resolve(&page, link).is_ok(), resolves, "{link}");
    }
    Ok(())
}

fn relative_links(text: &str) -> impl Iterator<Item = String> {
    let links = Parser::new_ext(text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    links.map(String::from).filter(|link| !link.contains(':'))
}

fn resolve(page: &Path, link: &str) -> Result<()> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => page.to_owned(),
        _ => page.parent().context("no folder")?.join(path),
    };
    ensure!(target.exists(), "there is no such file");
    if !anchor.is_empty() {
        let anchors = anchors(&fs::read_to_string(target)?);
        ensure!(anchors.contains(anchor), "there is no such heading");
    }
    Ok(())
}

/// The anchors that GitHub gives to a page's headings. A repeated heading gets a number.
fn anchors(text: &str) -> BTreeSet<String> {
    let (mut anchors, mut title) = (BTreeSet::new(), String::new());
    for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(text) | Event::Code(text) => title += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = title.to_lowercase().replace(' ', "-");
                plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let (mut anchor, mut repeats) = (plain.clone(), 0);
                while !anchors.insert(anchor) {
                    repeats += 1;
                    anchor = format!("{plain}-{repeats}");
                }
            }
            _ => {}
        }
    }
    anchors
}
