//! The tool as a program. A generated project runs it through Cargo aliases instead.

fn main() -> std::process::ExitCode {
    bosun_cli::main()
}
