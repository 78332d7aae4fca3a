//! A protocol of the service's own, on a port of its own.
//!
//! Declare a [`ListenerSpec`](crate::ListenerSpec), and give [`App::listen`](crate::App::listen)
//! an async function of a [`Connection`]. It runs on the same threads as HTTP, under the same
//! admission, limits, timeouts and drain.
//!
//! ```no_run
//! use futures_util::{SinkExt, TryStreamExt};
//! use tokio_util::codec::LinesCodec;
//!
//! async fn shout(connection: bosun::tcp::Connection) -> bosun::Result<()> {
//!     let mut lines = connection.framed(LinesCodec::new());
//!     while let Some(line) = lines.try_next().await? {
//!         lines.send(line.to_uppercase()).await?;
//!     }
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let service = bosun::service!().listener(bosun::ListenerSpec::new("shout", 7000));
//!     service.run(async |app, (): ()| app.listen("shout", shout).map(drop))
//! }
//! ```

pub use bosun_tcp::{Connection, Framed};
