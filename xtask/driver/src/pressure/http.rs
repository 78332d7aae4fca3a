//! Pressure over HTTP/1.1.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use super::{MAX_BODY, PIECE, PIECE_EVERY, Progress, bystanders, hold, pattern};
use crate::client;

fn post(framing: &str) -> String {
    format!("POST /echo HTTP/1.1\r\nhost: service\r\nconnection: close\r\n{framing}\r\n\r\n")
}

fn sized_post() -> String {
    post(&format!("content-length: {MAX_BODY}"))
}

pub(super) async fn uploads(address: &str, is_chunked: bool) -> Result<()> {
    let body = pattern(MAX_BODY);
    let (head, [before, after, end]) = match is_chunked {
        true => (
            post("transfer-encoding: chunked"),
            ["10000\r\n", "\r\n", "0\r\n\r\n"],
        ),
        false => (sized_post(), [""; 3]),
    };
    let upload = async |number| {
        let mut socket = client::tcp(address).await?;
        socket.write_all(head.as_bytes()).await?;
        for (index, piece) in body.chunks(PIECE).enumerate() {
            let framed = [before.as_bytes(), piece, after.as_bytes()].concat();
            socket.write_all(&framed).await?;
            sleep(PIECE_EVERY).await;
            if number == 0 && index == 32 {
                bystanders(address).await?;
            }
        }
        socket.write_all(end.as_bytes()).await?;
        let mut response = Vec::new();
        socket.read_to_end(&mut response).await?;
        let start = String::from_utf8_lossy(&response[..response.len().min(40)]);
        ensure!(response.ends_with(&body), "an echo differs: {start}");
        Ok(())
    };
    try_join_all((0..100).map(upload)).await.map(drop)
}

pub(super) async fn unread_echoes(address: &str) -> Result<()> {
    let request = [sized_post().as_bytes(), &pattern(MAX_BODY)].concat();
    stuck_writers(address, 100, &request).await
}

pub(super) async fn unfinished_headers(address: &str) -> Result<()> {
    let request = [&b"GET /json HTTP/1.1\r\nx-long: "[..], &pattern(60_000)].concat();
    stuck_writers(address, 4000, &request).await
}

/// Each client writes `bytes`, as far as it can, and does nothing more.
async fn stuck_writers(address: &str, clients: usize, bytes: &[u8]) -> Result<()> {
    let (progress, mut sockets) = (Progress::new(), Vec::new());
    for _ in 0..clients {
        sockets.push(client::tcp(address).await?);
    }
    progress.note();
    let writers = sockets.into_iter().map(async |mut socket| {
        for piece in bytes.chunks(PIECE) {
            socket.write_all(piece).await?;
            progress.note();
        }
        hold(socket).await
    });
    let load = async { try_join_all(writers).await.map(drop) };
    progress.once_stuck(load, bystanders(address)).await
}
