//! Shorthands for `lab`'s gRPC service and for gRPC health.

use futures_util::{Stream, stream};
use lab::proto::{Message, lab_client::LabClient};
use prost::Message as _;
use tokio::sync::mpsc;
use tonic::{Streaming, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus,
    health_client::HealthClient,
};

use super::{http2::channel, process::Lab, wait::soon};

/// The header that makes a request a gRPC call.
pub(crate) const GRPC: (&str, &str) = ("content-type", "application/grpc");

pub(crate) fn message(text: &str, ms: u32) -> Message {
    Message {
        text: text.into(),
        ms,
    }
}

/// A message as it goes on the wire.
pub(crate) fn framed(text: &str, ms: u32) -> Vec<u8> {
    let bytes = message(text, ms).encode_to_vec();
    [&[0], &(bytes.len() as u32).to_be_bytes()[..], &bytes].concat()
}

impl Lab {
    pub(crate) async fn grpc(&self) -> LabClient<Channel> {
        LabClient::new(channel(self.addr).await)
    }
}

/// An open `Chat` call.
pub(crate) struct Chat {
    said: mpsc::UnboundedSender<Message>,
    heard: Streaming<Message>,
}

impl Chat {
    pub(crate) async fn open(client: &mut LabClient<Channel>) -> Self {
        let (said, outbox) = mpsc::unbounded_channel();
        let heard = soon(client.chat(drain(outbox))).await.unwrap().into_inner();
        Self { said, heard }
    }

    pub(crate) async fn assert_echoes(&mut self, text: &str) {
        self.said.send(message(text, 0)).unwrap();
        let echo = soon(self.heard.message()).await.unwrap();
        assert_eq!(echo, Some(message(text, 0)));
    }

    pub(crate) async fn assert_ends(mut self) {
        drop(self.said);
        assert_eq!(soon(self.heard.message()).await.unwrap(), None);
    }
}

fn drain(mut outbox: mpsc::UnboundedReceiver<Message>) -> impl Stream<Item = Message> {
    stream::poll_fn(move |cx| outbox.poll_recv(cx))
}

pub(crate) async fn health(channel: Channel, service: &str) -> tonic::Result<ServingStatus> {
    let service = service.into();
    let mut client = HealthClient::new(channel);
    let response = soon(client.check(HealthCheckRequest { service })).await?;
    Ok(response.get_ref().status())
}

/// An open health `Watch` of the whole server.
pub(crate) struct Watch(Streaming<HealthCheckResponse>);

impl Watch {
    pub(crate) async fn open(channel: Channel) -> Self {
        let mut client = HealthClient::new(channel);
        let response = soon(client.watch(HealthCheckRequest::default())).await;
        Self(response.unwrap().into_inner())
    }

    /// The next status, or `None` at a clean end.
    pub(crate) async fn next(&mut self) -> Option<ServingStatus> {
        let response = soon(self.0.message()).await.unwrap();
        response.map(|response| response.status())
    }
}
