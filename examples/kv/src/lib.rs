//! An in-memory store that speaks the Redis protocol, on the listener `redis`.

mod resp;
mod store;
#[cfg(test)]
mod tests;

use std::{io::ErrorKind, sync::Arc};

use bosun::{App, ListenerSpec, Result, Service, tcp::Connection};
use futures_util::{SinkExt, StreamExt};

use self::{
    resp::{Reply, Resp},
    store::Store,
};

#[derive(serde::Deserialize)]
pub struct Settings {
    /// The bytes that keys and values may take; 64MiB by default.
    capacity: Option<usize>,
}

pub fn service() -> Service {
    bosun::service!().listener(ListenerSpec::new("redis", 6379))
}

pub async fn setup(app: &mut App, settings: Settings) -> Result<()> {
    let store = Arc::new(Store::new(settings.capacity.unwrap_or(64 << 20)));
    let codec = Resp::new(app.max_body());
    app.listen("redis", move |client| serve(client, codec, store.clone()))?;
    Ok(())
}

async fn serve(connection: Connection, codec: Resp, store: Arc<Store>) -> Result<()> {
    let mut client = connection.framed(codec);
    while let Some(command) = client.next().await {
        let reply = match command {
            Ok(command) => store.execute(command),
            Err(error) => {
                if error.kind() == ErrorKind::InvalidData {
                    let reply = Reply::Error(format!("ERR Protocol error: {error}"));
                    client.feed(reply).await?;
                }
                client.flush().await?;
                return Err(error.into());
            }
        };
        let is_last = matches!(reply, Reply::Goodbye);
        client.feed(reply).await?;
        if is_last || client.connection().is_draining() {
            break;
        }
    }
    Ok(client.flush().await?)
}
