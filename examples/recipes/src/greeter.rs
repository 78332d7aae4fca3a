//! A service in plain axum and tonic, which knows nothing of Bosun.

use axum::{Router, routing::get};
use tonic::{Request, Response};

use self::proto::{
    Text,
    greeter_server::{Greeter, GreeterServer},
};

/// Generated from `proto/greeter.proto`.
pub mod proto {
    tonic::include_proto!("greeter.v1");
}

/// The HTTP side.
pub fn routes(greeting: String) -> Router {
    Router::new().route("/", get(async || greeting))
}

/// The gRPC side.
pub fn server(greeting: String) -> GreeterServer<impl Greeter> {
    GreeterServer::new(Greeting(greeting))
}

struct Greeting(String);

#[tonic::async_trait]
impl Greeter for Greeting {
    async fn greet(&self, name: Request<Text>) -> tonic::Result<Response<Text>> {
        let text = format!("{}, {}!", self.0, name.get_ref().text);
        Ok(Response::new(Text { text }))
    }
}
