//! Pressure over WebSockets.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, future::try_join_all};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use super::{bystanders, pattern};
use crate::client;

type Socket = WebSocketStream<TcpStream>;

async fn connect(address: &str) -> Result<Socket> {
    let config = Some(WebSocketConfig::default().read_buffer_size(16 * 1024));
    let stream = client::tcp(address).await?;
    Ok(client_async_with_config("ws://service/ws", stream, config)
        .await?
        .0)
}

async fn echoed(address: &str, data: &Bytes) -> Result<Socket> {
    let mut socket = connect(address).await?;
    socket.send(Message::Binary(data.clone())).await?;
    let echo = socket.next().await.context("the socket closed")??;
    ensure!(echo.into_data() == data, "an echo differs");
    Ok(socket)
}

pub(super) async fn idle(address: &str) -> Result<()> {
    let mut sockets = Vec::new();
    for _ in 0..2000 {
        sockets.push(echoed(address, &pattern(10)).await?);
    }
    bystanders(address).await
}

pub(super) async fn large_messages(address: &str) -> Result<()> {
    let data = pattern(4_000_000);
    let _open = try_join_all((0..100).map(|_| echoed(address, &data))).await?;
    bystanders(address).await
}

pub(super) async fn oversized_messages(address: &str) -> Result<()> {
    let data = Bytes::from(vec![0; 60 << 20]);
    let refused = async |_| {
        let mut socket = connect(address).await?;
        socket.send(Message::Binary(data.clone())).await?;
        let answer = socket.next().await.context("the socket closed")??;
        let is_too_big = matches!(&answer, Message::Close(Some(f)) if u16::from(f.code) == 1009);
        ensure!(is_too_big, "the message was not refused as too big");
        Ok(())
    };
    try_join_all((0..3).map(refused)).await.map(drop)
}
