//! A client of `lab`'s WebSocket echo.

use std::net::SocketAddr;

use futures_util::{SinkExt, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

use super::{http1::connect, wait::soon};

pub(crate) struct WebSocket<S = TcpStream>(pub(crate) WebSocketStream<S>);

impl WebSocket {
    pub(crate) async fn connect(addr: SocketAddr) -> Self {
        Self::at(addr, "/ws").await
    }

    pub(crate) async fn at(addr: SocketAddr, path: &str) -> Self {
        Self::upgrade(connect(addr).await, path).await
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    pub(crate) async fn over(stream: S) -> Self {
        Self::upgrade(stream, "/ws").await
    }

    async fn upgrade(stream: S, path: &str) -> Self {
        let upgraded = soon(client_async(format!("ws://localhost{path}"), stream)).await;
        Self(upgraded.unwrap().0)
    }

    pub(crate) async fn assert_echoes(&mut self, text: &str) {
        soon(self.0.send(Message::text(text))).await.unwrap();
        let echo = soon(self.0.next()).await.unwrap().unwrap();
        assert!(echo.to_text().unwrap() == text, "the echo differs");
    }
}
