use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::*;
use crate::engine::{Endpoint, Engine, EngineContext, Pools, Threads, kill_this_loop};
use crate::lifecycle::Phase;
use crate::net::{self, Admission, AdmissionRules, Closer, Connection, Listener, NetContext};
use crate::plan::{Host, plan};
use crate::pool::JobPool;
use crate::tests::{NoStacks, job, load};

/// The one-byte requests of [`Commands`].
const KILL_REACTOR: u8 = b'r';
const KILL_POOL: u8 = b'p';
const ASK_POOL: u8 = b'a';

/// A protocol that does what a connection's first byte says.
struct Commands(JobPool);

impl net::Protocol for Commands {
    fn start(self: Arc<Self>, _: net::Executor) -> Arc<dyn net::ProtocolWorker> {
        self
    }
}

impl net::ProtocolWorker for Commands {
    fn serve(self: Arc<Self>, mut connection: Connection, _: &mut Closer) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let command = connection.read_u8().await.unwrap();
            if command == KILL_REACTOR {
                return kill_this_loop();
            }
            let (job, result) = job(move || assert_ne!(command, KILL_POOL));
            self.0.submit(job);
            if result.await.is_ok() {
                connection.write_all(b"well").await.unwrap();
            }
            connection.shutdown().await.unwrap();
        })
    }
}

struct Service {
    address: std::net::SocketAddr,
    kill_boss: Arc<AtomicBool>,
    lifecycle: Lifecycle,
    stats: Arc<Stats>,
    _running: (Engine, Pools),
}

impl Service {
    /// One thread of each kind, so that nothing is served unless the dead loop is restarted.
    fn start(model: &str) -> Self {
        let variables = [
            ("BOSUN_LISTEN", "127.0.0.1:0"),
            ("BOSUN_MODEL", model),
            ("BOSUN_PIN", "off"),
            ("BOSUN_WORKER_THREADS", "1"),
            ("BOSUN_BUSINESS_THREADS", "1"),
        ];
        let settings = load::<()>(&variables).settings;
        let host = Host::detect(&Default::default(), Ok(()));
        let plan = plan(&settings, &host).unwrap();
        let names = plan.pools.iter().map(|pool| pool.name.as_str());
        let stats = Arc::new(Stats::new(1, names, ["http"]));
        let net = NetContext::new(&settings, &host, &plan, &stats);
        let (sockets, address) = Listener::bind(&settings.listeners[0], &settings, 1).unwrap();

        let lifecycle = Lifecycle::default();
        let threads = Threads::new(lifecycle.clone(), Arc::clone(&stats));
        let pools = Pools::start(&plan.pools, &stats, threads.clone(), Handle::current()).unwrap();
        let kill_boss = Arc::new(AtomicBool::new(false));
        let asked = Arc::clone(&kill_boss);
        let hook: net::Hook = Box::new(move |_| {
            if asked.swap(false, SeqCst) {
                kill_this_loop();
            }
            Box::pin(async { true })
        });
        let endpoint = Endpoint {
            admission: Arc::new(Admission {
                rules: AdmissionRules::new(&settings, vec![hook]),
                tls: None,
                net: Arc::clone(&net),
            }),
            protocol: Arc::new(Commands(pools.all().next().unwrap().clone())),
        };
        let context = EngineContext {
            settings,
            host,
            plan,
            endpoints: vec![endpoint],
            net,
            lifecycle: lifecycle.clone(),
            stats: Arc::clone(&stats),
            threads,
            stacks: Arc::new(NoStacks),
        };
        lifecycle.advance(Phase::Serving);
        Self {
            address,
            kill_boss,
            lifecycle,
            stats,
            _running: (Engine::start(context, vec![sockets]).unwrap(), pools),
        }
    }

    async fn send(&self, command: u8) -> TcpStream {
        let mut client = TcpStream::connect(self.address).await.unwrap();
        client.write_u8(command).await.unwrap();
        client
    }

    async fn restarts(&self, count: u64) {
        let counted = async {
            while self.stats.restarts.get() < count {
                sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(PERIOD, counted).await.unwrap();
    }
}

#[tokio::test]
async fn each_kind_of_loop_is_started_again() {
    let reuseport = crate::os::IS_LINUX.then_some("reuseport");
    for model in ["boss-worker"].into_iter().chain(reuseport) {
        let service = Service::start(model);
        for (deaths, command) in (1..).zip([KILL_REACTOR, KILL_POOL, ASK_POOL]) {
            service.kill_boss.store(command == ASK_POOL, SeqCst);
            let _client = service.send(command).await;
            service.restarts(deaths).await;
            let (mut client, mut answer) = (service.send(ASK_POOL).await, [0; 4]);
            client.read_exact(&mut answer).await.unwrap();
            assert_eq!(&answer, b"well", "{model} {}", char::from(command));
        }
        assert_eq!(service.lifecycle.liveness(), Ok(()));
    }
}

#[tokio::test]
async fn deaths_that_keep_coming_fail_liveness() {
    let service = Service::start("boss-worker");
    for deaths in 1..=TOLERANCE as u64 {
        let _client = service.send(KILL_REACTOR).await;
        service.restarts(deaths).await;
    }
    assert_eq!(service.lifecycle.liveness(), Err(FAULT.into()));
}
