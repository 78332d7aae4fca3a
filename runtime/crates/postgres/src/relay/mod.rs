//! A relay inside the process, for what sqlx cannot do on its own socket: work behind a pooler in
//! transaction mode, and trust only the given authority. It runs on the `postgres` thread.
//!
//! sqlx connects to it on loopback and logs in through it. Other processes can reach that port too,
//! so it serves only a client that knows its token.

mod statements;
mod tls;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bosun_engine::single_threaded;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::statements::{Statements, frame};
use super::errors::without_names;
use super::url::DatabaseUrl;

const MAX_CONNECTIONS: usize = 4096;
/// PostgreSQL's own limit on a startup message.
const MAX_STARTUP: u32 = 10_000;
/// For a client's startup message, and then for reaching the server.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// The token is sent before the application's name, with one of these between them.
const POOLED: char = 'p';
const DIRECT: char = 'd';

trait ServerIo: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> ServerIo for T {}

/// Dropping it closes its connections.
pub(super) struct Relay {
    address: SocketAddr,
    server: Arc<RelayTarget>,
    _stop: DropGuard,
}

struct RelayTarget {
    url: DatabaseUrl,
    token: String,
}

impl Relay {
    pub(super) fn start(url: &DatabaseUrl) -> io::Result<Self> {
        let mut token = [0; 16];
        let random = bosun_engine::crypto::provider().secure_random;
        (random.fill(&mut token)).map_err(|_| io::Error::other("no random bytes"))?;
        let server = Arc::new(RelayTarget {
            url: url.clone(),
            token: format!("{:032x}", u128::from_ne_bytes(token)),
        });
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, stop) = (listener.local_addr()?, CancellationToken::new());
        let (own, stopped) = (Arc::clone(&server), stop.clone());
        bosun_engine::os::thread::spawn("postgres", move || {
            let runtime = single_threaded().build()?;
            let outcome = runtime.block_on(stopped.run_until_cancelled(own.accept(listener)));
            runtime.shutdown_background();
            outcome.unwrap_or(Ok(()))
        })?;
        Ok(Self {
            address,
            server,
            _stop: stop.drop_guard(),
        })
    }

    /// Options with which sqlx connects through it.
    pub(super) fn options(&self, is_pooled: bool) -> PgConnectOptions {
        let direct = self.server.url.options();
        let mode = if is_pooled { POOLED } else { DIRECT };
        let name = direct.get_application_name().unwrap_or_default();
        let name = format!("{}{mode}{name}", self.server.token);
        (direct.application_name(&name).ssl_mode(PgSslMode::Disable))
            .host("127.0.0.1")
            .hostaddr(self.address.ip())
            .port(self.address.port())
    }
}

impl RelayTarget {
    async fn accept(self: Arc<Self>, listener: std::net::TcpListener) -> io::Result<()> {
        let listener = TcpListener::from_std(listener)?;
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await; // Such as for want of descriptors.
                continue;
            };
            let server = Arc::clone(&self);
            // sqlx reports a connection that breaks.
            tokio::spawn(async move { (server.serve(client).await, permit).0 });
        }
        Ok(())
    }

    async fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let (startup, is_pooled) = timeout(START_TIMEOUT, self.read_startup(&mut client)).await??;
        let server = timeout(START_TIMEOUT, self.connect()).await;
        let mut server = match server.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(server) => server,
            Err(error) => return client.write_all(&refusal(&error)).await,
        };
        server.write_all(&startup).await?;
        server.flush().await?;

        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = tokio::io::split(server);
        let requests = async {
            if !is_pooled {
                return tokio::io::copy(&mut from_client, &mut to_server).await;
            }
            let (from, to) = (BufReader::new(from_client), BufWriter::new(to_server));
            Statements::default().relay(from, to).await.map(|()| 0)
        };
        tokio::select! {
            biased;
            ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
            ended = requests => ended.map(drop),
        }
    }

    /// The client's startup message without the token, and whether it asks for a pooler's rules.
    async fn read_startup(&self, client: &mut TcpStream) -> io::Result<(Vec<u8>, bool)> {
        let length = client.read_u32().await?;
        if !(8..=MAX_STARTUP).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length as usize - 4];
        client.read_exact(&mut body).await?;
        let marker = format!("\0application_name\0{}", self.token);
        let found =
            (body.windows(marker.len() + 1)).position(|at| at.starts_with(marker.as_bytes()));
        let mode = found.ok_or(io::ErrorKind::PermissionDenied)? + marker.len();
        let is_pooled = body[mode] == POOLED as u8;
        body.drain(mode - self.token.len()..=mode);
        let length = body.len() as u32 + 4;
        Ok(([&length.to_be_bytes(), &*body].concat(), is_pooled))
    }

    async fn connect(&self) -> io::Result<Box<dyn ServerIo>> {
        let options = self.url.options();
        let (host, port) = (options.get_host(), options.get_port());
        if host.starts_with('/') {
            let socket = UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?;
            return Ok(Box::new(socket));
        }
        let host = host.trim_matches(['[', ']']);
        let mut socket = match self.url.hostaddr {
            Some(ip) => TcpStream::connect((ip, port)).await?,
            None => TcpStream::connect((host, port)).await?,
        };
        socket.set_nodelay(true)?;
        let mode = options.get_ssl_mode();
        Ok(match tls::negotiate(&mut socket, mode).await? {
            true => Box::new(tls::handshake(socket, host, mode, &self.url).await?),
            false => Box::new(socket),
        })
    }
}

/// An `ErrorResponse` that tells sqlx why the server cannot be reached.
fn refusal(error: &io::Error) -> Vec<u8> {
    // A pool tries again after `cannot_connect_now`, as it does after a refused connection.
    let code = match error.kind() {
        io::ErrorKind::ConnectionRefused => "57P03",
        _ => "08001",
    };
    let message = without_names(&error.to_string());
    frame(
        b'E',
        &[format!("SFATAL\0VFATAL\0C{code}\0M{message}\0\0").as_bytes()],
    )
}
