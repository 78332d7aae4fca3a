//! The opening handshake.

use std::borrow::Cow;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::response::Response;
use bosun_context::Context;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::WebSocket;
use crate::http1::Http1Io;

/// An extractor that accepts a WebSocket. It works only in a router that Bosun serves.
#[derive(Debug)]
#[must_use = "the client is not answered until `on_upgrade`'s response is returned"]
pub struct WebSocketUpgrade {
    /// Checks the request, and chooses a subprotocol.
    checked: axum::extract::WebSocketUpgrade,
    on_upgrade: OnUpgrade,
    accept: HeaderValue,
    max_message_size: Option<usize>,
}

impl<S: Send + Sync> FromRequestParts<S> for WebSocketUpgrade {
    type Rejection = WebSocketUpgradeRejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        let on_upgrade = parts.extensions.get::<OnUpgrade>().cloned();
        let checked = axum::extract::WebSocketUpgrade::from_request_parts(parts, state).await?;
        let key = parts.headers.get(SEC_WEBSOCKET_KEY);
        let accept = derive_accept_key(key.map_or(&[], HeaderValue::as_bytes));
        Ok(Self {
            checked,
            on_upgrade: on_upgrade.expect("axum refuses a request that cannot be upgraded"),
            accept: accept.try_into().expect("Base64 is a valid header value"),
            max_message_size: None,
        })
    }
}

impl WebSocketUpgrade {
    /// Agrees to the first of these subprotocols that the client offers.
    pub fn protocols(
        mut self,
        protocols: impl IntoIterator<Item = impl Into<Cow<'static, str>>>,
    ) -> Self {
        self.checked = self.checked.protocols(protocols);
        self
    }

    /// Accepts messages of up to `bytes`, in place of `BOSUN_MAX_BODY`. A larger one closes the
    /// socket with code 1009.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = Some(bytes);
        self
    }

    /// Returns the response that completes the handshake. `serve` then runs as a task of its own,
    /// with the request's [`Context`] and no deadline.
    pub fn on_upgrade<F>(self, serve: impl FnOnce(WebSocket) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let protocol = self.checked.selected_protocol().cloned();
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_ACCEPT, self.accept);
        headers.extend(protocol.clone().map(|name| (SEC_WEBSOCKET_PROTOCOL, name)));

        let (on_upgrade, max_message_size) = (self.on_upgrade, self.max_message_size);
        let context = Context::current().without_deadline();
        tokio::spawn(async move {
            // This fails if the client left, or the response was not returned.
            let Ok(upgraded) = on_upgrade.await else {
                return;
            };
            let socket = upgraded.downcast::<TokioIo<Http1Io>>().ok().map(|parts| {
                let mut connection = parts.io.into_inner().into_connection();
                connection.unread(&parts.read_buf);
                WebSocket::new(connection, max_message_size, protocol)
            });
            match socket {
                Some(socket) => context.scope(async { serve(socket).await }).await,
                None => tracing::error!("bosun::ws works only in a router that Bosun serves"),
            }
        });
        response
    }
}
