//! The greeter on stock tokio.

use std::{env, error::Error};

use tokio::net::TcpListener;
use tonic::transport::Server;

use crate::greeter;

#[tokio::main]
pub async fn main() -> Result<(), Box<dyn Error>> {
    let greeting = env::var("GREETING")?;
    let stop = async || drop(tokio::signal::ctrl_c().await);

    let listener = TcpListener::bind("0.0.0.0:8080").await?;
    let http = axum::serve(listener, greeter::routes(greeting.clone()));
    let grpc = Server::builder()
        .add_service(greeter::server(greeting))
        .serve_with_shutdown("0.0.0.0:50051".parse()?, stop());
    let (http, grpc) = tokio::join!(http.with_graceful_shutdown(stop()), grpc);
    http?;
    Ok(grpc?)
}
