//! An in-memory store that speaks the Redis protocol.

use std::process::ExitCode;

fn main() -> ExitCode {
    kv::service().run(kv::setup)
}
