//! Runs the commands of every README and page, as they are written, and checks their output.
//!
//! No list names the pages: [`Place::of`] tells from a page's commands where its reader is. `page`
//! says what counts as a command, `exceptions` lists those that are not run, and `terminal.sh` has
//! the stand-ins for Docker and a cluster. `--nocapture` shows each command and its time.

mod exceptions;
mod page;
mod terminal;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xtask::{
    markdown_files, project, root,
    step::{self, Run},
    tools,
};

use self::{
    exceptions::{NOT_COMPARED, NOT_RUN, entry_for},
    page::Page,
    terminal::Terminal,
};
use crate::{
    service::{Repository, Service},
    workspace::one_at_a_time,
};

const TUTORIAL: &str = "docs/tutorial.md";
const SHOP: &str = "examples/shop/README.md";
/// Tests of every service that has both protocols.
const GREETINGS: &[&str] = &["http_greets_from_the_pool", "grpc_greets_from_the_pool"];

/// Where a page's commands are typed. A test below follows the pages of each place.
#[derive(PartialEq)]
enum Place {
    /// In a clone of this repository.
    Clone,
    /// In or beside a clone, and then in the project that the page generates.
    NewProject,
    /// In the service `orders`, which the tutorial makes.
    Orders,
    /// In a service that has a database and asks for tokens.
    FullService,
    /// In a copy of `examples/shop`.
    Shop,
    /// In the projects that are generated with this README.
    Template,
}

impl Place {
    fn of(page: &Page) -> Self {
        match &*page.name {
            TUTORIAL => Self::Orders,
            SHOP => Self::Shop,
            "template/README.md.liquid" | "template/workspace/README.md.liquid" => Self::Template,
            _ if page.uses(&["cargo generate"]) => Self::NewProject,
            _ if starts_in_the_clone(page) => Self::Clone,
            _ if page.uses(&["DATABASE_URL", "BOSUN_AUTH_"]) => Self::FullService,
            _ => Self::Orders,
        }
    }

    fn pages(self) -> Result<Vec<Page>> {
        let mut pages = all_pages()?;
        pages.retain(|page| Self::of(page) == self);
        ensure!(!pages.is_empty(), "no page belongs to this test");
        Ok(pages)
    }
}

fn starts_in_the_clone(page: &Page) -> bool {
    !page.name.starts_with("docs/") || page.uses(&["cargo xtask", "--bin lab", "-p kv"])
}

/// The changelog is left out: its commands are upgrade steps, which `upgrade` tests.
fn all_pages() -> Result<Vec<Page>> {
    let mut files = markdown_files()?;
    files.retain(|file| file != "CHANGELOG.md");
    let pages = files.iter().map(|file| Page::read(root(), file));
    let mut pages = pages.collect::<Result<Vec<_>>>()?;
    pages.retain(|page| !page.steps.is_empty());
    Ok(pages)
}

#[test]
fn every_exception_is_needed() -> Result<()> {
    let pages = all_pages()?;
    let commands = || pages.iter().flat_map(Page::commands);
    for entry in NOT_RUN {
        let needed = commands().any(|(command, _)| entry_for(command, NOT_RUN) == Some(entry));
        ensure!(needed, "no page has the command `{entry}`");
    }
    for entry in NOT_COMPARED {
        let mut lines = commands().flat_map(|(_, shown)| shown);
        let needed = lines.any(|line| entry_for(line, NOT_COMPARED) == Some(entry));
        ensure!(needed, "no page shows the output `{entry}`");
    }
    let usage = Command::new(env!("CARGO_BIN_EXE_xtask")).read()?;
    for task in NOT_RUN.iter().flat_map(|e| e.strip_prefix("cargo xtask ")) {
        ensure!(usage.contains(&format!("\n  {task} ")), "no task `{task}`");
    }
    Ok(())
}

#[test]
fn following_a_page_with_a_mistake_fails() -> Result<()> {
    let folder = TempDir::new()?;
    let mut terminal = Terminal::open(folder.path())?;
    for (block, cause) in [
        ("sh\nfalse && true", "exited with 1"),
        ("sh\ncurl localhost:8080 | cat", "exited with 7"),
        ("sh\ncargo run", "ended before it was ready"),
        ("sh\necho 'warning: unused'", "warned"),
        ("console\n$ printf 'a\\n200'\na\n504", "shows `504`"),
        ("console\n$ printf 'a\\nb'\nb\na", "shows `a`"),
        ("console\n$ echo '{\"n\":1}'\n{\"n\":2}", "the page shows"),
        ("sh\ndocker build --tag orders:1 .", "no ./Dockerfile"),
        ("sh\nkind load docker-image orders:1", "no command has"),
        ("sh\nkubectl logs job/orders-migration", "makes no job/"),
        ("sh\nkubectl logs deploy/orders --tale 1", "unknown flag"),
    ] {
        let page = Page::parse("page", &format!("```{block}\n```"))?;
        let error = terminal.follow(&page).err().context(block)?;
        ensure!(format!("{error:#}").contains(cause), "{error:#}");
    }
    Ok(())
}

#[test]
fn following_the_pages_about_this_repository() -> Result<()> {
    let mut cargo = step::cargo();
    cargo.current_dir(root());
    let examples = build_as_tested(cargo, &["--all-features", "--bin=lab", "--bin=kv"])?;
    // Some commands save a file, which must not land in the checkout.
    let clone = Repository::new()?;
    for page in Place::Clone.pages()? {
        let mut terminal = Terminal::open(clone.path())?;
        terminal.use_built(&examples)?;
        terminal.follow(&page)?;
    }
    Ok(())
}

#[test]
fn following_the_pages_that_generate_a_project() -> Result<()> {
    let _turn = one_at_a_time();
    let bosun = bosun_for_offline_use()?;
    for page in Place::NewProject.pages()? {
        let home = TempDir::new()?;
        let mut terminal = open_with(&bosun, home.path())?;
        if starts_in_the_clone(&page) {
            terminal.run("git clone <Bosun's repository URL> bosun && cd bosun")?;
        }
        terminal.follow(&page)?;
    }
    Ok(())
}

#[test]
fn following_the_tutorial_and_the_pages_about_its_service() -> Result<()> {
    let _turn = one_at_a_time();
    let bosun = bosun_for_offline_use()?;
    let mut printed = String::new();
    let orders = Service::made_by(|home| {
        printed += &open_with(&bosun, home)?.follow(&Page::read(root(), TUTORIAL)?)?;
        Ok(home.join("orders"))
    })?;
    ensure!(orders.manifests()?.contains("5000000"));

    let mut pages = Place::Orders.pages()?;
    pages.retain(|page| page.name != TUTORIAL);
    // The README comes last, since its `cargo test` runs the tests that any page has added.
    pages.push(Page::read(&orders.folder, "README.md")?);
    for page in pages {
        printed += &open_with(&bosun, &orders.folder)?.follow(&page)?;
    }
    orders.cargo(&["fmt", "--check"])?;
    ensure_passed(&printed, GREETINGS)?;
    ensure_passed(&printed, &["counts_up_to_the_limit"])
}

#[test]
fn following_the_pages_about_a_database_and_tokens() -> Result<()> {
    let bosun = Repository::new()?;
    // `lab` is the audience of the test issuer's tokens.
    let service = Service::generate("lab", &["postgres=true", "auth=true"])?;
    service.cargo(&["fetch"])?;
    let mut terminal = open_with(&bosun, &service.folder)?;
    terminal.run("start_postgres lab orders")?;
    terminal.run(&format!("start_issuer {:?}", tools::python()?))?;
    let printed = terminal.follow(&Page::read(&service.folder, "README.md")?)?;
    ensure_passed(&printed, GREETINGS)?;
    ensure_passed(
        &printed,
        &["visits_are_counted", "a_forged_token_is_refused"],
    )?;

    // The terminal stays open, because each page sets only the variables of its own subject.
    for page in Place::FullService.pages()? {
        terminal.follow(&page)?;
    }

    // sqlx's macros need a database to compile, and the pages have left one migrated.
    service.write("tests/macros.rs", include_str!("macros.rs"))?;
    let printed = terminal.run("cargo test --test macros")?;
    ensure_passed(&printed, &["checked_queries_run_on_the_pool"])
}

#[test]
fn following_the_readmes_of_a_workspace_and_its_member() -> Result<()> {
    let _turn = one_at_a_time();
    let bosun = bosun_for_offline_use()?;
    let workspace = Service::generate("fleet", &["workspace=true"])?;
    for folder in [".", "services/orders"].map(|path| workspace.folder.join(path)) {
        open_with(&bosun, &folder)?.follow(&Page::read(&folder, "README.md")?)?;
    }
    Ok(())
}

#[test]
fn following_the_readme_of_the_shop() -> Result<()> {
    let _turn = one_at_a_time();
    let example = root().join("examples/shop");
    project::cargo(&example).args(["tree", "--locked"]).read()?;
    let contracts = "crates/contracts/build.rs";
    let template = fs::read(root().join("template/workspace").join(contracts))?;
    assert_eq!(fs::read(example.join(contracts))?, template);

    let shop = Service::made_by(project::shop)?;
    shop.cargo(&["fmt", "--all", "--check"])?;
    let mut terminal = Terminal::open(&shop.folder)?;
    let nats = tools::nats()?;
    terminal.run(&format!("PATH=$PATH:$(dirname {nats:?})"))?;
    terminal.run("start_postgres catalog checkout")?;
    let mut cargo = project::cargo(&shop.folder);
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver");
    terminal.use_built(&build_as_tested(cargo, &["--bins"])?)?;
    for page in Place::Shop.pages()? {
        let printed = terminal.follow(&page)?;
        ensure!(printed.matches(" ... ok").count() >= 10, "{printed}");
    }
    Ok(())
}

/// Bosun's repository, with every crate that its template uses downloaded: a terminal is offline.
fn bosun_for_offline_use() -> Result<Repository> {
    let fullest = Service::generate("fullest", &["postgres=true", "auth=true"])?;
    fullest.cargo(&["fetch"])?;
    Repository::new()
}

/// A terminal in `folder`, whose reader knows where Bosun is.
fn open_with(bosun: &Repository, folder: &Path) -> Result<Terminal> {
    let mut terminal = Terminal::open(folder)?;
    let (url, clone) = (bosun.url(), bosun.path());
    terminal.run(&format!("MANUAL_URL={url:?} MANUAL_CLONE={clone:?}"))?;
    Ok(terminal)
}

/// Builds a workspace's programs with the features that its tests turn on, and returns their paths.
///
/// `cargo run` would turn on only one package's features, and so compile most dependencies again.
fn build_as_tested(mut cargo: Command, programs: &[&str]) -> Result<Vec<PathBuf>> {
    // `--examples` turns on the features of dev-dependencies.
    cargo.args(["build", "--workspace", "--locked", "--examples"]);
    cargo.arg("--message-format=json-render-diagnostics");
    let mut built = Vec::new();
    for line in cargo.args(programs).read()?.lines() {
        let message: Value = serde_json::from_str(line)?;
        built.extend(message["executable"].as_str().map(PathBuf::from));
    }
    Ok(built)
}

fn ensure_passed(printed: &str, tests: &[&str]) -> Result<()> {
    for test in tests {
        let line = format!("test {test} ... ok");
        ensure!(printed.contains(&line), "no `{line}` in:\n{printed}");
    }
    Ok(())
}
