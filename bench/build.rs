//! Compiles `lab`'s protobuf definitions, so that tonic answers the same calls.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../examples/lab/proto");
    let files = protox::compile(["lab/v1/lab.proto"], ["../examples/lab/proto"])?;
    tonic_prost_build::configure()
        .build_client(false)
        .generate_default_stubs(true)
        .compile_fds(files)?;
    Ok(())
}
