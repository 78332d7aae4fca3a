//! The files that any contract can import without a copy of its own.

use protox::Error;
use protox::file::{DescriptorSetFileResolver, File, FileResolver, GoogleFileResolver};

pub(crate) const VALIDATE: &str = "buf/validate/validate.proto";

macro_rules! declared {
    ($($name:literal,)+) => { &[$(($name, include_str!(concat!("../proto/", $name))),)+] };
}

const DECLARED: &[(&str, &str)] = declared![
    "google/api/annotations.proto",
    "google/api/client.proto",
    "google/api/field_behavior.proto",
    "google/api/field_info.proto",
    "google/api/http.proto",
    "google/api/httpbody.proto",
    "google/api/resource.proto",
    "google/rpc/code.proto",
];

pub(crate) fn open(name: &str) -> Result<File, Error> {
    if let Some((_, text)) = DECLARED.iter().find(|(known, _)| *known == name) {
        File::from_source(name, text)
    } else if let Some(file) = name.strip_prefix("google/rpc/") {
        rpc(file)
    } else if name == VALIDATE {
        validate()
    } else {
        GoogleFileResolver::new().open_file(name)
    }
}

/// tonic-types has the `google/rpc` files, but names them without their folder.
fn rpc(file: &str) -> Result<File, Error> {
    let name = format!("google/rpc/{file}");
    let set = DescriptorSetFileResolver::decode(tonic_types::pb::FILE_DESCRIPTOR_SET);
    let found = set.map_err(Error::new)?.open_file(file);
    let found = found.map_err(|_| Error::file_not_found(&name))?;
    let mut descriptor = found.file_descriptor_proto().clone();
    descriptor.name = Some(name);
    Ok(File::from_file_descriptor_proto(descriptor))
}

#[cfg(feature = "validate")]
fn validate() -> Result<File, Error> {
    let file = prost_protovalidate_types::DESCRIPTOR_POOL.get_file_by_name(VALIDATE);
    let file = file.ok_or_else(|| Error::file_not_found(VALIDATE))?;
    File::decode_file_descriptor_proto(&*file.encode_to_vec()).map_err(Error::new)
}

#[cfg(not(feature = "validate"))]
fn validate() -> Result<File, Error> {
    Err(Error::new(format!(
        "to import {VALIDATE}, turn on the feature \"validate\" of both bosun-build and bosun"
    )))
}
