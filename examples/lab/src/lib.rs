//! A service for trying thread models, which the tests and the benchmark run too. It uses only
//! Bosun's public API and default settings.

mod grpc;
mod http;

use bosun::{App, Drain, Pool};

use self::proto::{faults_server::FaultsServer, lab_server::LabServer};

/// The messages, clients and servers of `lab.v1`.
pub mod proto {
    tonic::include_proto!("lab.v1");

    pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}

#[derive(Clone)]
struct Lab {
    pool: Pool,
    drain: Drain,
}

/// The service, before it runs.
pub fn service() -> bosun::Service {
    bosun::service!()
}

/// Adds lab's routes to a service.
pub async fn setup(app: &mut App, (): ()) -> bosun::Result<()> {
    let lab = Lab {
        pool: app.business(),
        drain: app.drain(),
    };
    app.http(http::routes(lab.clone()));
    app.grpc(LabServer::new(lab).max_decoding_message_size(app.max_body()));
    app.grpc(FaultsServer::new(grpc::Faults));
    app.grpc_reflection(proto::DESCRIPTORS);
    Ok(())
}
