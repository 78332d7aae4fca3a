//! WebSockets that keep within the service's memory budget.
//!
//! Use this module in place of `axum::extract::ws`. axum's sockets hold 128 KiB each while idle,
//! accept messages of 64 MiB, and keep their buffers at the size of the largest. These hold a few
//! kilobytes, accept `BOSUN_MAX_BODY`, wait for memory as request bodies do, and give it back.
//!
//! ```
//! use axum::response::Response;
//! use bosun::ws::{Message, WebSocketUpgrade};
//!
//! async fn echo(upgrade: WebSocketUpgrade) -> Response {
//!     upgrade.on_upgrade(async |mut socket| {
//!         while let Some(Ok(message)) = socket.recv().await {
//!             if matches!(message, Message::Text(_)) && socket.send(message).await.is_err() {
//!                 break;
//!             }
//!         }
//!     })
//! }
//! ```

mod metered;
mod socket;
mod upgrade;

pub use axum::extract::ws::{CloseCode, CloseFrame, Message, Utf8Bytes, close_code};

pub use self::socket::WebSocket;
pub use self::upgrade::WebSocketUpgrade;
