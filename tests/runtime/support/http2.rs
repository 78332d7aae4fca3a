//! HTTP/2 clients on one connection: the h2 crate's, and tonic's.

use std::net::SocketAddr;

use bytes::Bytes;
use h2::{
    SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::transport::{Channel, Endpoint};

use super::{http1::connect, reply::Reply, wait::soon};

/// A connection for tonic's clients.
pub(crate) async fn channel(addr: SocketAddr) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{addr}")).unwrap();
    soon(endpoint.connect()).await.unwrap()
}

#[derive(Clone)]
pub(crate) struct Http2(pub(crate) SendRequest<Bytes>);

impl Http2 {
    pub(crate) async fn connect(addr: SocketAddr) -> Self {
        Self::over(connect(addr).await).await
    }

    pub(crate) async fn over(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let (requests, connection) = soon(h2::client::handshake(io)).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    /// Sends the head of a request such as `GET /json`. Only a `POST` stays open for a body.
    pub(crate) async fn begin(
        &self,
        request: &str,
        headers: &[(&str, &str)],
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let (method, path) = request.split_once(' ').unwrap();
        let uri = format!("http://localhost{path}");
        let mut head = Request::builder().method(method).uri(uri);
        for (name, value) in headers {
            head = head.header(*name, *value);
        }
        let mut requests = soon(self.0.clone().ready()).await.unwrap();
        let stream = requests.send_request(head.body(()).unwrap(), method != "POST");
        stream.unwrap()
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        let (response, _) = self.begin(&format!("GET {path}"), &[]).await;
        Self::reply(response).await.unwrap()
    }

    pub(crate) async fn post(&self, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let (response, mut upload) = self.begin(&format!("POST {path}"), headers).await;
        upload.send_data(body.to_vec().into(), true).unwrap();
        Self::reply(response).await.unwrap()
    }

    /// Reads a whole response.
    pub(crate) async fn reply(response: ResponseFuture) -> Result<Reply, h2::Error> {
        soon(async {
            let (head, mut stream) = response.await?.into_parts();
            let (mut headers, mut body) = (head.headers, Vec::new());
            while let Some(data) = stream.data().await.transpose()? {
                stream.flow_control().release_capacity(data.len())?;
                body.extend_from_slice(&data);
            }
            headers.extend(stream.trailers().await?.unwrap_or_default());
            Ok(Reply {
                status: head.status.as_u16(),
                headers,
                body,
            })
        })
        .await
    }
}
