//! The code generated from `proto/`, which the catalog's callers use too.

tonic::include_proto!("catalog.v1");

/// The compiled definitions, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
