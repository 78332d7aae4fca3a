//! A network with latency, and with peers that are slow or stop, which loopback lacks.

use std::{future::pending, net::SocketAddr, time::Duration};

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use crate::client;

const PIECE: usize = 64 * 1024;

/// A byte stream of any kind.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// How bytes move in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum Flow {
    /// As fast as they can.
    #[default]
    Free,
    /// At this many a second.
    Rate(usize),
    /// Not at all, after this many.
    StopsAfter(usize),
}

/// The path between a client and the service.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// The delay, there and back.
    pub round_trip: Duration,
    /// To the service.
    pub up: Flow,
    /// From the service.
    pub down: Flow,
    /// How many bytes may be on their way in each direction.
    pub capacity: usize,
}

impl Link {
    /// A link that delays bytes, and never limits them.
    pub fn with_round_trip(round_trip: Duration) -> Self {
        Self {
            round_trip,
            capacity: 32 << 20,
            ..Self::default()
        }
    }

    /// Connects to `address` over this link.
    pub async fn connect(self, address: &str) -> Result<Box<dyn Io>> {
        let socket = client::tcp(address).await?;
        if self.round_trip.is_zero() && [self.up, self.down] == [Flow::Free; 2] {
            return Ok(Box::new(socket));
        }
        let (near, far) = tokio::io::duplex(PIECE);
        tokio::spawn(self.join(far, socket));
        Ok(Box::new(near))
    }

    /// Starts a proxy on loopback, so that any client can reach `address` over this link.
    pub async fn proxy(self, address: String) -> Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let own = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                client.set_nodelay(true)?;
                tokio::spawn(self.join(client, client::tcp(&address).await?));
            }
            anyhow::Ok(())
        });
        Ok(own)
    }

    async fn join(self, client: impl Io, service: TcpStream) {
        let ((from_client, to_client), (from_service, to_service)) =
            (tokio::io::split(client), service.into_split());
        let up = async {
            // A service that has refused an upload may have answered it too.
            if self.carry(from_client, to_service, self.up).await.is_err() {
                pending().await
            }
        };
        tokio::select! {
            () = up => {}
            _ = self.carry(from_service, to_client, self.down) => {}
        }
    }

    async fn carry(
        self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        mut flow: Flow,
    ) -> Result<()> {
        let (sender, mut in_flight) =
            mpsc::channel::<(Instant, Bytes)>((self.capacity / PIECE).max(1) * 4);
        let read = async move {
            let mut buffer = BytesMut::new();
            loop {
                let most = match flow {
                    Flow::Free => PIECE,
                    Flow::Rate(rate) => (rate / 10).clamp(1, PIECE),
                    Flow::StopsAfter(0) => pending().await,
                    Flow::StopsAfter(left) => left.min(PIECE),
                };
                buffer.reserve(most / 4 + 1);
                let Ok(count @ 1..) = (&mut from).take(most as u64).read_buf(&mut buffer).await
                else {
                    return anyhow::Ok(());
                };
                let due = Instant::now() + self.round_trip / 2;
                sender.send((due, buffer.split().freeze())).await?;
                match &mut flow {
                    Flow::Free => {}
                    Flow::Rate(rate) => {
                        sleep(Duration::from_secs_f64(count as f64 / *rate as f64)).await
                    }
                    Flow::StopsAfter(left) => *left -= count,
                }
            }
        };
        let write = async {
            while let Some((due, piece)) = in_flight.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                to.write_all(&piece).await?;
            }
            Ok(())
        };
        tokio::try_join!(read, write).map(drop)
    }
}
