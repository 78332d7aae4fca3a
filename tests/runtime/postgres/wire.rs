//! The network between a service and its server, which counts round trips and can lose connections.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bosun::testing::Postgres;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream, UnixStream},
    sync::watch,
};

use super::socket_folder;

pub(super) struct Wire {
    pub(super) url: String,
    /// How often a client has sent something.
    sends: Arc<AtomicUsize>,
    /// Whether the network is down. Each change loses the connections that exist.
    is_down: watch::Sender<bool>,
}

impl Wire {
    pub(super) async fn to(postgres: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = Self {
            url: format!("postgres://postgres@{}", listener.local_addr().unwrap()),
            sends: Arc::default(),
            is_down: watch::Sender::new(false),
        };
        let socket = format!("{}/.s.PGSQL.5432", socket_folder(postgres));
        let (sends, is_down) = (Arc::clone(&wire.sends), wire.is_down.clone());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = UnixStream::connect(&socket).await.unwrap();
                let (sends, mut is_down) = (Arc::clone(&sends), is_down.subscribe());
                tokio::spawn(async move {
                    if !*is_down.borrow() {
                        tokio::select! {
                            () = carry(&mut client, &mut server, &sends) => return,
                            _ = is_down.changed() => {}
                        }
                    }
                    // Neither end is told anything.
                    std::future::pending::<()>().await;
                });
            }
        });
        wire
    }

    pub(super) fn sends(&self) -> usize {
        self.sends.load(Relaxed)
    }

    /// As a NAT does. New connections work.
    pub(super) fn forget_connections(&self) {
        self.is_down.send_replace(false);
    }

    /// Until [`forget_connections`](Self::forget_connections), new connections are silent too.
    pub(super) fn go_down(&self) {
        self.is_down.send_replace(true);
    }
}

async fn carry(client: &mut TcpStream, server: &mut UnixStream, sends: &AtomicUsize) {
    client.set_nodelay(true).unwrap();
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let up = async {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = from_client.read(&mut buffer).await {
            sends.fetch_add(1, Relaxed);
            let _ = to_server.write_all(&buffer[..count]).await;
        }
    };
    tokio::select! {
        () = up => {}
        _ = copy(&mut from_server, &mut to_client) => {}
    }
}
