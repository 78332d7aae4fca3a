// Turns the service's name into one that cargo, protobuf, Helm and Kubernetes all accept, or
// refuses it.

import "template/hooks/crates" as crates;

// The longest name of a Helm release.
const LONGEST = 53;

const KEYWORDS = [
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "crate",
    "do", "dyn", "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in",
    "let", "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref",
    "return", "self", "static", "struct", "super", "trait", "true", "try", "type", "typeof",
    "unsafe", "unsized", "use", "virtual", "where", "while", "yield",
];

// Rust's own crates, cargo's folders, Bosun's crates, and the Service that every cluster has.
const RESERVED = [
    "alloc", "core", "proc-macro", "std", "test",
    "build", "deps", "examples", "incremental",
    "bosun", "bosun-runtime", "contracts", "workspace-hack", "kubernetes",
];

if !variable::is_set("project-name") {
    return;
}

let given = variable::get("project-name");
let name = to_kebab_case(given);
let letters = "abcdefghijklmnopqrstuvwxyz";

let fault = if name.to_chars().some(|c| !(c in letters + "0123456789-")) {
    "may hold only the letters a to z, digits and hyphens"
} else if name == "" || !(name[0] in letters) {
    "must start with a letter, as the name of a crate or a Service does"
} else if name.len > LONGEST {
    `has ${name.len} characters, and Helm allows ${LONGEST}`
} else if name in KEYWORDS {
    `is a Rust keyword; try "${name}-service"`
} else if name in RESERVED || name in crates::NAMES {
    `is taken by something that the service depends on; try "${name}-service"`
};

if fault != () {
    abort(`The name "${given}" ${fault}.`);
}
variable::set("project-name", name);
