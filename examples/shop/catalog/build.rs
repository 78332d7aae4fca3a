//! Compiles the protobuf definitions, with no protoc.

use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto\ncargo::rerun-if-changed=migrations");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.open_file("catalog/v1/catalog.proto")?;
    let descriptors = format!("{}/descriptors.bin", env::var("OUT_DIR")?);
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    Ok(tonic_prost_build::configure().compile_fds(compiler.file_descriptor_set())?)
}
