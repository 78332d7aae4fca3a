//! What Cargo cannot check of the runtime's structure: no import circles within a crate, no
//! protocol among the engine's dependencies, and Linux's calls in one place.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use syn::{Item, UseTree, visit::Visit};

type Names = Vec<String>;

/// One source file outside the tests.
#[derive(Default)]
struct Module {
    /// Every path that it writes, from the crate's root if it is the crate's own.
    paths: Vec<Names>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, Names>,
    children: Names,
    own: Names,
}

impl Module {
    fn absolute(&self, path: &[String]) -> Names {
        let supers = path.iter().take_while(|name| *name == "super").count();
        match path[0].as_str() {
            "self" => [&self.own, &path[1..]].concat(),
            "super" => [&self.own[..self.own.len() - supers], &path[supers..]].concat(),
            "crate" => [&self.own[..1], &path[1..]].concat(),
            _ => path.to_vec(),
        }
    }

    fn import(&mut self, mut path: Names, tree: &UseTree) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|tree| self.import(path.clone(), tree));
            }
            UseTree::Name(last) => last.ident.to_string(),
            UseTree::Rename(last) => last.ident.to_string(),
            UseTree::Glob(_) => "*".into(),
        };
        path.push(name.clone());
        let path = self.absolute(&path);
        self.imports.insert(name, path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.ident == "tests" => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.push(module.ident.to_string());
            }
            Item::Use(import) => self.import(Vec::new(), &import.tree),
            _ => syn::visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let names = Vec::from_iter(path.segments.iter().map(|step| step.ident.to_string()));
        if names.len() > 1 {
            self.paths.push(self.absolute(&names));
        }
        syn::visit::visit_path(self, path);
    }
}

fn read(file: &Path, folder: PathBuf, own: Names, all: &mut BTreeMap<Names, Module>) {
    let mut module = Module {
        own: own.clone(),
        ..Module::default()
    };
    module.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
    for child in &module.children {
        let folder = folder.join(child);
        let files = [folder.with_extension("rs"), folder.join("mod.rs")];
        let file = files.iter().find(|file| file.exists()).unwrap();
        read(
            file,
            folder,
            [&own[..], std::slice::from_ref(child)].concat(),
            all,
        );
    }
    all.insert(own, module);
}

/// The modules of every crate. A path starts with the name of its crate's folder, in brackets.
fn runtime() -> BTreeMap<Names, Module> {
    let (top, mut all) = (xtask::root().join("runtime"), BTreeMap::new());
    let parts = fs::read_dir(top.join("crates")).unwrap();
    for folder in parts.map(|entry| entry.unwrap().path()).chain([top]) {
        let name = format!("[{}]", folder.file_name().unwrap().display());
        let source = folder.join("src");
        let roots = ["lib.rs", "main.rs"].map(|file| source.join(file));
        let root = roots.iter().find(|file| file.exists()).unwrap();
        read(root, source, vec![name], &mut all);
    }
    assert!(all.len() > 100, "only {} modules were found", all.len());
    all
}

/// The module that defines what `path` names, through any re-exports.
fn definer(all: &BTreeMap<Names, Module>, path: &[String]) -> Option<Names> {
    let length = (1..=path.len())
        .rev()
        .find(|&n| all.contains_key(&path[..n]))?;
    let imports = &all[&path[..length]].imports;
    match path.get(length).and_then(|name| imports.get(name)) {
        Some(source) if source != path => definer(all, source),
        _ => Some(path[..length].to_vec()),
    }
}

#[test]
fn the_engine_depends_on_no_protocol() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--package=bosun-engine",
        "--all-features",
        "--locked",
    ]);
    let tree = tree
        .args(["--edges=normal", "--prefix=none"])
        .output()
        .unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    let names = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
    assert!(names.contains(&"tokio"), "{tree}");
    for library in ["hyper", "h2", "axum", "tonic", "sqlx", "reqwest"] {
        assert!(!names.contains(&library), "bosun-engine has {library}");
    }
}

#[test]
fn only_os_uring_and_stacks_call_linux() {
    let allowed = [
        "[engine]::os",
        "[engine]::net::uring",
        "[diagnostics]::stack::linux",
    ];
    for (own, module) in runtime() {
        let own = own.join("::");
        if allowed.iter().any(|module| own.starts_with(module)) {
            continue;
        }
        for path in &module.paths {
            let is_raw = matches!(&*path[0], "libc" | "io_uring");
            assert!(!is_raw, "{own} names {}", path.join("::"));
        }
    }
}

#[test]
fn no_siblings_import_each_other_in_a_circle() {
    let all = runtime();
    let mut uses = BTreeMap::<Names, BTreeSet<Names>>::new();
    for (own, module) in &all {
        for used in module.paths.iter().filter_map(|path| definer(&all, path)) {
            // A module and what it contains are one thing.
            if let Some(fork) = own.iter().zip(&used).position(|(a, b)| a != b) {
                let siblings = uses.entry(own[..=fork].to_vec()).or_default();
                siblings.insert(used[..=fork].to_vec());
            }
        }
    }
    // Whatever leads to no circle is dropped, until only circles and the ways into them are left.
    loop {
        let left = BTreeSet::from_iter(uses.keys().cloned());
        uses.values_mut()
            .for_each(|used| used.retain(|name| left.contains(name)));
        let wanted = BTreeSet::from_iter(uses.values().flatten().cloned());
        uses.retain(|name, used| !used.is_empty() && wanted.contains(name));
        if uses.len() == left.len() {
            break;
        }
    }
    let line = |(own, used): (&Names, &BTreeSet<Names>)| {
        let used = Vec::from_iter(used.iter().filter_map(|names| names.last()));
        format!("{} uses {used:?}\n", own.join("::"))
    };
    assert!(
        uses.is_empty(),
        "\n{}",
        String::from_iter(uses.iter().map(line))
    );
}
