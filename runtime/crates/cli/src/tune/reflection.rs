//! Encodes a gRPC message from JSON, with the types that the service's reflection describes.

use anyhow::{Result, anyhow, bail};
use futures_util::stream;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use prost_types::FileDescriptorProto;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

/// `path` is `/package.Service/Method`.
pub(super) async fn encode(address: &str, path: &str, json: &str) -> Result<Vec<u8>> {
    let (service, method) = path[1..].rsplit_once('/').unwrap_or_default();
    let channel = Endpoint::from_shared(format!("http://{address}"))?
        .connect()
        .await?;
    let files = files(channel, service).await.map_err(|status| {
        anyhow!(
            "reflection does not describe {service} ({}); check the name and `app.grpc_reflection(..)`, \
             or give the message in binary with --body @FILE",
            status.message(),
        )
    })?;
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_protos(files)?;

    let methods: Vec<_> = pool
        .get_service_by_name(service)
        .iter()
        .flat_map(|service| service.methods())
        .collect();
    let Some(found) = methods.iter().find(|known| known.name() == method) else {
        let names: Vec<_> = methods.iter().map(|known| known.name()).collect();
        bail!(
            "{service} has no method {method}; it has {}",
            names.join(", ")
        );
    };
    let input = found.input();
    match DynamicMessage::deserialize(input.clone(), &mut serde_json::Deserializer::from_str(json))
    {
        Ok(message) => Ok(message.encode_to_vec()),
        Err(error) => {
            let fields: Vec<_> = input
                .fields()
                .map(|field| field.json_name().to_owned())
                .collect();
            let (name, fields) = (input.full_name(), fields.join(", "));
            bail!("--message is not a {name}: {error}; its fields are {fields}")
        }
    }
}

/// The file that defines `service`, and every file that it imports.
async fn files(channel: Channel, service: &str) -> Result<Vec<FileDescriptorProto>, Status> {
    let mut client = ServerReflectionClient::new(channel);
    let mut files: Vec<FileDescriptorProto> = Vec::new();
    let mut wanted = Some(MessageRequest::FileContainingSymbol(service.to_owned()));
    while let Some(question) = wanted {
        let request = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(question),
        };
        let mut answers = client
            .server_reflection_info(stream::iter([request]))
            .await?
            .into_inner();
        let known = files.len();
        if let Some(MessageResponse::FileDescriptorResponse(answer)) = answers
            .message()
            .await?
            .and_then(|answer| answer.message_response)
        {
            files.extend(
                answer
                    .file_descriptor_proto
                    .iter()
                    .filter_map(|file| FileDescriptorProto::decode(&file[..]).ok()),
            );
        }
        if files.len() == known {
            return Err(Status::not_found("no such file"));
        }
        let mut imports = files.iter().flat_map(|file| &file.dependency);
        let missing = imports.find(|import| files.iter().all(|file| file.name() != *import));
        wanted = missing.cloned().map(MessageRequest::FileByFilename);
    }
    Ok(files)
}
