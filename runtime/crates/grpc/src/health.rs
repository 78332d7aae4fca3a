//! gRPC health, which says what `/readyz` says.

use bosun_engine::lifecycle::{Lifecycle, Phase};
use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{self, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

pub(super) const NAME: &str = health_server::SERVICE_NAME;

pub(super) fn service(
    lifecycle: Lifecycle,
    services: Vec<&'static str>,
) -> HealthServer<HealthService> {
    HealthServer::new(HealthService {
        lifecycle,
        services,
    })
}

pub(super) struct HealthService {
    lifecycle: Lifecycle,
    services: Vec<&'static str>,
}

impl HealthService {
    /// The empty name stands for the whole server.
    fn knows(&self, request: &Request<HealthCheckRequest>) -> bool {
        let name = request.get_ref().service.as_str();
        name.is_empty() || self.services.contains(&name)
    }
}

fn report(status: ServingStatus) -> HealthCheckResponse {
    HealthCheckResponse {
        status: status.into(),
    }
}

fn serving(ready: bool) -> HealthCheckResponse {
    report(match ready {
        true => ServingStatus::Serving,
        false => ServingStatus::NotServing,
    })
}

#[tonic::async_trait]
impl health_server::Health for HealthService {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        if !self.knows(&request) {
            return Err(Status::not_found("there is no such service"));
        }
        Ok(Response::new(serving(self.lifecycle.readiness().is_ok())))
    }

    /// Sends each change of readiness. The stream ends when the drain starts, so that it does not
    /// delay the drain.
    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let lifecycle = self.lifecycle.clone();
        if !self.knows(&request) {
            let unknown = stream::iter([Ok(report(ServingStatus::ServiceUnknown))]);
            let wait = stream::pending().take_until(lifecycle.reached(Phase::Draining));
            return Ok(Response::new(unknown.chain(wait).boxed()));
        }
        let changes = stream::unfold(None, move |last: Option<bool>| {
            let lifecycle = lifecycle.clone();
            async move {
                let ready = match last {
                    None => lifecycle.readiness().is_ok(),
                    // A drain also changes readiness, so the last message is always NOT_SERVING.
                    Some(last) => tokio::select! {
                        biased;
                        () = lifecycle.readiness_leaves(last) => !last,
                        () = lifecycle.reached(Phase::Draining) => return None,
                    },
                };
                Some((Ok(serving(ready)), Some(ready)))
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}
