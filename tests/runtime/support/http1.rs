//! An HTTP/1.1 client that does only what it is told: it never retries, reconnects or reads ahead.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
};

use http::HeaderName;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
};

use super::{reply::Reply, wait::soon};

pub(crate) async fn connect(addr: SocketAddr) -> TcpStream {
    let stream = soon(TcpStream::connect(addr)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Connects from `source`, one of the IPv4 loopback addresses.
pub(crate) async fn connect_from(source: &str, addr: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(SocketAddr::new(source.parse().unwrap(), 0))?;
    soon(socket.connect(addr)).await
}

/// Gets `path` over a new connection.
pub(crate) async fn get(addr: SocketAddr, path: &str) -> Reply {
    Http1::connect(addr).await.get(path).await
}

pub(crate) struct Http1<S = TcpStream>(BufReader<S>);

impl Http1 {
    pub(crate) async fn connect(addr: SocketAddr) -> Self {
        Self::over(connect(addr).await)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Http1<S> {
    pub(crate) fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub(crate) fn stream(&mut self) -> &mut S {
        self.0.get_mut()
    }

    pub(crate) async fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        soon(self.0.write_all(bytes.as_ref())).await?;
        soon(self.0.flush()).await
    }

    /// Sends the head of a request such as `GET /json`, and does not wait for the response.
    pub(crate) async fn begin(&mut self, request: &str, headers: &[&str]) -> io::Result<()> {
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        let head = format!("{request} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n");
        self.send(head).await
    }

    pub(crate) async fn try_get(&mut self, path: &str) -> io::Result<Reply> {
        self.begin(&format!("GET {path}"), &[]).await?;
        self.reply().await
    }

    pub(crate) async fn get(&mut self, path: &str) -> Reply {
        self.try_get(path).await.unwrap()
    }

    pub(crate) async fn post(&mut self, path: &str, headers: &[&str], body: &[u8]) -> Reply {
        let length = format!("content-length: {}", body.len());
        let headers = [headers, &[&length]].concat();
        self.begin(&format!("POST {path}"), &headers).await.unwrap();
        self.send(body).await.unwrap();
        self.reply().await.unwrap()
    }

    /// The name of the thread that handles this connection's requests.
    pub(crate) async fn handler(&mut self) -> String {
        let whoami = self.get("/whoami").await.json();
        whoami["handler"].as_str().unwrap().to_owned()
    }

    /// Gets `path` as far as the end of its headers, which must say 200.
    pub(crate) async fn open(mut self, path: &str) -> Self {
        self.begin(&format!("GET {path}"), &[]).await.unwrap();
        assert_eq!(self.head().await.unwrap().status, 200);
        self
    }

    /// Reads a whole response.
    pub(crate) async fn reply(&mut self) -> io::Result<Reply> {
        let mut reply = self.head().await?;
        if let Some(length) = reply.header("content-length") {
            reply.body = self.bytes(length.parse().unwrap()).await?;
        } else if reply.header("transfer-encoding").is_some() {
            reply.body = self.rest().await?;
        }
        Ok(reply)
    }

    /// Reads a response's status and headers.
    pub(crate) async fn head(&mut self) -> io::Result<Reply> {
        let line = self.line().await?;
        let status = line.split(' ').nth(1).and_then(|code| code.parse().ok());
        let mut reply = Reply {
            status: status.ok_or(ErrorKind::InvalidData)?,
            ..Reply::default()
        };
        while let Some((name, value)) = self.line().await?.split_once(": ") {
            let name: HeaderName = name.parse().unwrap();
            reply.headers.append(name, value.parse().unwrap());
        }
        Ok(reply)
    }

    /// Reads one chunk of a body. The last is empty.
    pub(crate) async fn chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = usize::from_str_radix(&self.line().await?, 16).unwrap();
        let chunk = self.bytes(length).await?;
        self.line().await?;
        Ok(chunk)
    }

    /// Reads a chunked body to its end. One that is cut short is an error.
    pub(crate) async fn rest(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        soon(async {
            loop {
                match self.chunk().await? {
                    last if last.is_empty() => return io::Result::Ok(()),
                    chunk => body.extend(chunk),
                }
            }
        })
        .await?;
        Ok(body)
    }

    /// Discards what comes until the server closes or resets the connection.
    #[track_caller]
    pub(crate) fn closed(&mut self) -> impl Future<Output = ()> {
        soon(async { drop(tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await) })
    }

    async fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        soon(self.0.read_exact(&mut bytes)).await?;
        Ok(bytes)
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        soon(self.0.read_line(&mut line)).await?;
        let line = line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?;
        Ok(line.to_owned())
    }
}
