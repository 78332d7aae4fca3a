// Turns a copy of the repository into a service: `template/`, the runtime and the chart, less what
// the options leave out.

fn names_in(folder) {
    file::listdir(folder).map(|path| path.split("/").pop())
}

let protocols = variable::get("protocols");
let http = protocols != "grpc";
let grpc = protocols != "http";
let postgres = variable::get("postgres");
let copy = variable::get("runtime_git") == "";
variable::set("http", http);
variable::set("grpc", grpc);
variable::set("copy", copy);

// A workspace cannot hold two packages of one name, so there each service's copy gets its own.
if !variable::is_set("runtime_package") {
    let rename = copy && variable::get("within_cargo_project");
    let own_name = variable::get("project-name") + "-bosun";
    variable::set("runtime_package", if rename { own_name } else { "bosun-runtime" });
}
// The copy also becomes a member of that workspace, whose commands should pass over it.
variable::set("runtime_targets", `The runtime is tested in its own repository.
test = false
doctest = false
bench = false
doc = false`);

file::rename("runtime", "template/vendor/bosun");
file::rename("charts/service", "template/deploy/chart");
for name in names_in(".") {
    if name != "template" {
        file::delete(name);
    }
}
for name in names_in("template") {
    file::rename(`template/${name}`, name);
}

let unwanted = ["template", "hooks", "cargo-generate.toml", "vendor/bosun/tests"];
if !http {
    unwanted += ["src/http.rs"];
}
if !grpc {
    unwanted += ["src/grpc.rs", "src/proto.rs", "proto", "examples"];
}
if !postgres {
    unwanted += ["migrations"];
}
if !grpc && !postgres {
    unwanted += ["build.rs"];
}
if !copy {
    unwanted += ["vendor"];
}
for path in unwanted {
    file::delete(path);
}
