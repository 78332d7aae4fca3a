//! Pressure over HTTP/2 and gRPC.

use std::future::poll_fn;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use h2::{SendStream, client::ResponseFuture};
use http::Request;
use tokio::time::sleep;

use super::{MAX_BODY, PIECE, PIECE_EVERY, Progress, bystanders, hold, pattern};
use crate::client::{self, Http2, Text};

async fn connect(address: &str, count: usize) -> Result<Vec<Http2>> {
    try_join_all((0..count).map(|_| client::http2(address))).await
}

/// Opens stream `number` on one of the connections.
async fn open(
    connections: &[Http2],
    number: usize,
    head: Request<()>,
) -> Result<(ResponseFuture, SendStream<Bytes>)> {
    let connection = connections[number % connections.len()].clone();
    Ok(connection.ready().await?.send_request(head, false)?)
}

/// Sends `bytes` as the window allows.
async fn send(stream: &mut SendStream<Bytes>, mut bytes: Bytes, progress: &Progress) -> Result<()> {
    while !bytes.is_empty() {
        stream.reserve_capacity(bytes.len().min(PIECE));
        if stream.capacity() == 0 {
            let granted = poll_fn(|cx| stream.poll_capacity(cx)).await;
            granted.context("the stream ended")??;
        }
        stream.send_data(bytes.split_to(stream.capacity().min(bytes.len())), false)?;
        progress.note();
    }
    Ok(())
}

pub(super) async fn uploads(address: &str) -> Result<()> {
    let (connections, body) = (connect(address, 4).await?, pattern(MAX_BODY));
    let upload = async |number| {
        let (response, mut stream) =
            open(&connections, number, client::head("POST", "/echo")).await?;
        for start in (0..MAX_BODY).step_by(PIECE) {
            send(
                &mut stream,
                body.slice(start..start + PIECE),
                &Progress::new(),
            )
            .await?;
            sleep(PIECE_EVERY).await;
        }
        stream.send_data(Bytes::new(), true)?;
        let reply = client::reply(response).await?;
        ensure!(reply.body == body, "an echo differs: {}", reply.status);
        Ok(())
    };
    try_join_all((0..100).map(upload)).await.map(drop)
}

pub(super) async fn large_calls(address: &str) -> Result<()> {
    let connections = connect(address, 10).await?;
    let message = Text::framed("x".repeat(4_000_000), 0);
    let call = async |number| {
        let (response, mut stream) =
            open(&connections, number, client::call("/lab.v1.Lab/Echo")).await?;
        stream.send_data(message.clone(), true)?;
        let reply = client::reply(response).await?;
        ensure!(reply.body == message, "an echo differs: {}", reply.code()?);
        Ok(())
    };
    try_join_all((0..100).map(call)).await.map(drop)
}

pub(super) async fn unfinished_uploads(address: &str) -> Result<()> {
    let (connections, progress) = (connect(address, 1).await?, Progress::new());
    let body = pattern(MAX_BODY - 1);
    let upload = async |number| {
        let (response, mut stream) =
            open(&connections, number, client::head("POST", "/echo")).await?;
        send(&mut stream, body.clone(), &progress).await?;
        hold((response, stream)).await
    };
    let load = async { try_join_all((0..256).map(upload)).await.map(drop) };
    let check = async {
        let mut other = client::http1(address).await?;
        let reply = client::request(&mut other, "/echo", body.clone()).await?;
        ensure!(
            reply.body == body,
            "another client's upload got {}",
            reply.status
        );
        bystanders(address).await
    };
    progress.once_stuck(load, check).await
}

pub(super) async fn unread(address: &str, streams: usize, bytes: usize) -> Result<()> {
    let (connections, progress) = (connect(address, 12).await?, Progress::new());
    let message = Text::framed("x".repeat(bytes), 0);
    let repeat = async |number| {
        let (response, mut stream) =
            open(&connections, number, client::call("/lab.v1.Lab/Repeat")).await?;
        // A call that is refused is reset while it sends.
        if send(&mut stream, message.clone(), &progress).await.is_ok() {
            let _ = stream.send_data(Bytes::new(), true);
        }
        let response = response.await?;
        let refusal = response.headers().get("grpc-status");
        ensure!(refusal.is_none_or(|code| code == "14"), "got {refusal:?}");
        progress.note();
        hold((response, stream)).await
    };
    let load = async { try_join_all((0..streams).map(repeat)).await.map(drop) };
    progress.once_stuck(load, bystanders(address)).await
}

pub(super) async fn waiting(address: &str, is_grpc: bool) -> Result<()> {
    let mut held = Vec::new();
    for _ in 0..70 {
        let mut connection = client::http2(address).await?;
        for _ in 0..1000 {
            let head = match is_grpc {
                true => client::call("/lab.v1.Lab/Echo"),
                false => client::head("POST", "/echo"),
            };
            connection = connection.ready().await?;
            let (response, mut stream) = connection.send_request(head, false)?;
            if !is_grpc {
                stream.send_data("a".into(), false)?;
            }
            held.push((response, stream));
        }
        // Its answer comes after the service has seen them all.
        connection = connection.ready().await?;
        let (last, _) = connection.send_request(client::head("GET", "/json"), true)?;
        let status = client::reply(last).await?.status;
        ensure!(status == 200, "a request beside them got {status}");
    }
    bystanders(address).await
}
