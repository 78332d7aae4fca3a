//! What tonic's own server would have supplied: health, reflection, deadlines, peers and layers.

use std::time::Instant;

use bosun::testing::{self, TestService};
use futures_util::stream;
use lab::proto::{
    Message,
    lab_client::LabClient,
    lab_server::{self, LabServer},
};
use tonic::{Code, Request, Response, Result, Status, Streaming, service::InterceptorLayer};
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    Counter, GRPC, Http2, Lab, Tls, Vars, channel, connect, framed, health, in_every_model,
    message, ms, soon, start,
};

/// A service that reports what its handlers see.
#[derive(Clone, Default)]
struct Witness {
    received: Counter,
    clean_ends: Counter,
    ends: Counter,
}

#[tonic::async_trait]
impl lab_server::Lab for Witness {
    type RepeatStream = stream::Pending<Result<Message>>;
    type ChatStream = stream::Pending<Result<Message>>;

    async fn greet(
        &self,
        _: Request<lab::proto::Greeting>,
    ) -> Result<Response<lab::proto::Greeting>> {
        Err(tonic::Status::unimplemented("no test calls it"))
    }

    /// Answers with the peer's address and the number of its certificates.
    async fn echo(&self, request: Request<Message>) -> Result<Response<Message>> {
        let peer = request.remote_addr().unwrap().to_string();
        let certificates = request.peer_certs().map_or(0, |chain| chain.len());
        Ok(Response::new(message(&peer, certificates as u32)))
    }

    /// Answers with the milliseconds until its deadline, or 0 if it has none.
    async fn sleep(&self, _: Request<Message>) -> Result<Response<Message>> {
        let left = bosun::deadline().map_or(0, |at| (at - Instant::now()).as_millis());
        Ok(Response::new(message("", left as u32)))
    }

    async fn block(&self, _: Request<Message>) -> Result<Response<Message>> {
        panic!("a private detail")
    }

    async fn repeat(&self, _: Request<Message>) -> Result<Response<Self::RepeatStream>> {
        Ok(Response::new(stream::pending()))
    }

    /// Reads in a task of its own, which a cancelled call does not drop.
    async fn collect(&self, request: Request<Streaming<Message>>) -> Result<Response<Message>> {
        let (witness, mut upload) = (self.clone(), request.into_inner());
        let reader = tokio::spawn(async move {
            let _end = witness.ends.on_drop();
            while upload.message().await?.is_some() {
                witness.received.add();
            }
            witness.clean_ends.add();
            Ok(Response::new(Message::default()))
        });
        reader.await.unwrap()
    }

    async fn chat(&self, _: Request<Streaming<Message>>) -> Result<Response<Self::ChatStream>> {
        Ok(Response::new(stream::pending()))
    }
}

impl Witness {
    async fn start(&self, vars: Vars<'_>) -> TestService {
        let server = LabServer::new(self.clone());
        let setup = async |app: &mut bosun::App, (): ()| {
            app.grpc(server);
            Ok(())
        };
        let started = testing::start_with(bosun::service!(), vars.iter().copied(), setup);
        started.await.unwrap()
    }
}

#[tokio::test]
async fn health_knows_the_server_and_each_service() {
    let lab = Lab::start(&[]).await;
    let channel = channel(lab.addr).await;
    for service in ["", "lab.v1.Lab"] {
        let status = health(channel.clone(), service).await.unwrap();
        assert_eq!(status, ServingStatus::Serving, "{service:?}");
    }
    let unknown = health(channel, "lab.v1.Other").await.unwrap_err();
    assert_eq!(unknown.code(), Code::NotFound);
}

/// The two versions have the same shape and share no type.
macro_rules! reflection_test {
    ($name:ident, $version:ident) => {
        #[tokio::test]
        async fn $name() {
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest as Ask,
                server_reflection_response::MessageResponse as Answer,
            };
            let lab = Lab::start(&[]).await;
            let mut client = ServerReflectionClient::new(channel(lab.addr).await);
            let mut ask = async |question| {
                let request = ServerReflectionRequest {
                    host: String::new(),
                    message_request: Some(question),
                };
                let call = client.server_reflection_info(stream::iter([request]));
                let mut answers = soon(call).await.unwrap().into_inner();
                let answer = soon(answers.message()).await.unwrap().unwrap();
                answer.message_response.unwrap()
            };
            let Answer::ListServicesResponse(list) = ask(Ask::ListServices("".into())).await else {
                panic!("not a list");
            };
            for name in ["lab.v1.Lab", "grpc.health.v1.Health"] {
                assert!(list.service.iter().any(|s| s.name == name), "{list:?}");
                let file = ask(Ask::FileContainingSymbol(name.into())).await;
                assert!(
                    matches!(file, Answer::FileDescriptorResponse(_)),
                    "{file:?}"
                );
            }
        }
    };
}

reflection_test!(reflection_v1_describes_the_services, v1);
reflection_test!(reflection_v1alpha_describes_the_services, v1alpha);

#[tokio::test]
async fn unknown_services_and_methods_are_unimplemented() {
    let lab = Lab::start(&[]).await;
    let client = lab.http2().await;
    for path in ["/lab.v1.Lab/Missing", "/lab.v1.Missing/Echo", "/json"] {
        let reply = client.post(path, &[GRPC], &framed("", 0)).await;
        assert_eq!(reply.header("grpc-status"), Some("12"), "{path}");
    }
}

#[tokio::test]
async fn a_layer_wraps_every_service_but_health() {
    let service = start(&[], |app| {
        let deny = |_| Err(Status::unauthenticated("no token"));
        app.grpc_layer(InterceptorLayer::new(deny));
    })
    .await;
    let denied = LabClient::new(service.grpc()).echo(message("", 0)).await;
    assert_eq!(denied.unwrap_err().code(), Code::Unauthenticated);
    let status = health(service.grpc(), "").await.unwrap();
    assert_eq!(status, ServingStatus::Serving);
}

#[test]
fn remote_addr_is_the_tcp_peer() {
    in_every_model(async |model| {
        let service = Witness::default().start(&model.vars(&[])).await;
        let stream = connect(service.addr()).await;
        let peer = stream.local_addr().unwrap().to_string();
        let client = Http2::over(stream).await;
        let reply = client
            .post("/lab.v1.Lab/Echo", &[GRPC], &framed("", 0))
            .await;
        assert_eq!(reply.body, framed(&peer, 0));
    });
}

#[tokio::test]
async fn peer_certs_and_remote_addr_work_over_tls() {
    let tls = Tls::new();
    let vars = tls.vars(&[("BOSUN_TLS_CLIENT_CA", &tls.ca_file)]);
    let service = Witness::default().start(&vars).await;
    let channel = tls
        .channel(service.addr(), Some(&tls.authority.issue()))
        .await;
    let seen = LabClient::new(channel).echo(message("", 0)).await;
    let seen = seen.unwrap().into_inner();
    assert!(seen.text.starts_with("127.0.0.1:"), "{seen:?}");
    assert_eq!(seen.ms, 1);
}

#[tokio::test]
async fn a_panic_is_internal_and_says_nothing_more() {
    let service = Witness::default().start(&[]).await;
    let mut client = LabClient::new(service.grpc());
    let status = client.block(message("", 0)).await.unwrap_err();
    assert_eq!(status.code(), Code::Internal);
    assert!(!status.message().contains("private"));
    client.echo(message("", 0)).await.unwrap();
}

#[tokio::test]
async fn the_deadline_is_the_callers_or_none() {
    let service = Witness::default().start(&[]).await;
    let mut client = LabClient::new(service.grpc());
    let unlimited = client.sleep(message("", 0)).await.unwrap();
    assert_eq!(unlimited.get_ref().ms, 0);
    let mut request = Request::new(message("", 0));
    request.set_timeout(ms(600_000));
    let left = client.sleep(request).await.unwrap().get_ref().ms;
    assert!((500_000..=600_000).contains(&left), "{left}");
}

/// tonic's client would enforce the deadline itself, so these calls are made without it.
#[test]
fn an_expired_deadline_ends_calls_and_streams_with_deadline_exceeded() {
    in_every_model(async |model| {
        let lab = model.lab(&[]).await;
        let client = lab.http2().await;
        let call = async |method, interval| {
            let started = Instant::now();
            let path = format!("/lab.v1.Lab/{method}");
            let headers = [GRPC, ("grpc-timeout", "300m")];
            let reply = client.post(&path, &headers, &framed("", interval)).await;
            assert_eq!(reply.header("grpc-status"), Some("4"), "{method}");
            assert!(started.elapsed() >= ms(290), "{method}");
        };
        tokio::join!(
            call("Sleep", 600_000),
            call("Repeat", 20),
            call("Repeat", 600_000),
        );
    });
}

#[test]
fn a_cancelled_upload_is_an_error_and_not_a_clean_end() {
    in_every_model(async |model| {
        let witness = Witness::default();
        let service = witness.start(&model.vars(&[])).await;
        let client = Http2::connect(service.addr()).await;
        for (done, reason) in [(1, h2::Reason::CANCEL), (2, h2::Reason::NO_ERROR)] {
            let (_response, mut upload) = client.begin("POST /lab.v1.Lab/Collect", &[GRPC]).await;
            upload.send_data(framed("half", 0).into(), false).unwrap();
            witness.received.reached(done).await;
            upload.send_reset(reason);
            witness.ends.reached(done).await;
            assert_eq!(witness.clean_ends.count(), 0, "{reason:?}");
        }
        let whole = framed("whole", 0);
        client.post("/lab.v1.Lab/Collect", &[GRPC], &whole).await;
        assert_eq!(witness.clean_ends.count(), 1);
    });
}

#[tokio::test]
async fn the_body_limit_bounds_each_message_and_not_a_stream() {
    let lab = Lab::start(&[("BOSUN_MAX_BODY", "16KiB")]).await;
    let mut client = lab.grpc().await;
    let parts = stream::iter(vec![message(&"x".repeat(1000), 0); 200]);
    let joined = soon(client.collect(parts)).await.unwrap().into_inner();
    assert_eq!(joined.text.matches('x').count(), 200_000);

    let oversized = client.echo(message(&"x".repeat(20_000), 0)).await;
    assert_eq!(oversized.unwrap_err().code(), Code::OutOfRange);
}

/// tonic's own default is 4 MiB, and this server is given no limit.
#[tokio::test]
async fn the_body_limit_applies_to_a_server_that_was_not_told_of_it() {
    for (setting, limit) in [("16KiB", 16 << 10), ("6MiB", 6 << 20)] {
        let service = Witness::default()
            .start(&[("BOSUN_MAX_BODY", setting)])
            .await;
        let mut client = LabClient::new(service.grpc());
        let of_length = |length: usize| {
            let overhead = 1 + prost::length_delimiter_len(length - 4);
            let message = message(&"x".repeat(length - overhead), 0);
            assert_eq!(prost::Message::encoded_len(&message), length);
            message
        };
        soon(client.echo(of_length(limit))).await.unwrap();
        let refusal = soon(client.echo(of_length(limit + 1))).await.unwrap_err();
        assert_eq!(refusal.code(), Code::OutOfRange, "{setting}");
        assert!(refusal.message().contains("BOSUN_MAX_BODY"), "{refusal}");
    }
}
