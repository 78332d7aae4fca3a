use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use super::*;
use crate::net::AdmissionRules;
use crate::os::clock::Moment;
use crate::plan::{Host, plan};
use crate::stats::{Limit, Stats};
use crate::tests::load;

struct Port {
    address: SocketAddr,
    net: Arc<NetContext>,
    lifecycle: Lifecycle,
    delivered: UnboundedReceiver<(SocketAddr, OwnedSemaphorePermit)>,
    accepting: JoinHandle<()>,
}

fn open(variable: (&str, &str)) -> Port {
    let settings = load::<()>(&[("BOSUN_LISTEN", "127.0.0.1:0"), variable]).settings;
    let host = Host::detect(&Default::default(), Ok(()));
    let plan = plan(&settings, &host).unwrap();
    let stats = Arc::new(Stats::new(plan.workers.threads(), [], ["http"]));
    let net = NetContext::new(&settings, &host, &plan, &stats);
    let (mut sockets, address) = Listener::bind(&settings.listeners[0], &settings, 1).unwrap();
    let admission = Arc::new(Admission {
        rules: AdmissionRules::new(&settings, Vec::new()),
        tls: None,
        net: Arc::clone(&net),
    });
    let (lifecycle, (deliver, delivered)) = (Lifecycle::default(), unbounded_channel());
    let deliver = move |client: Admitted, permit| deliver.send((client.peer, permit)).unwrap();
    let acceptor = Acceptor::new(
        sockets.remove(0).into(),
        admission,
        lifecycle.clone(),
        deliver,
    );
    Port {
        address,
        net,
        lifecycle,
        delivered,
        accepting: tokio::spawn(acceptor.run()),
    }
}

#[tokio::test(start_paused = true)]
async fn connections_are_spaced_out_only_while_clients_are_turned_away() {
    let mut port = open(("BOSUN_MAX_CONNECTIONS", "500"));
    for (is_short, want) in [(true, 45..110), (false, 0..1)] {
        sleep(PACED_FOR).await;
        if is_short {
            port.net.turned_away.set(Moment::now());
        }
        let clients = [0; 100].map(|_| TcpStream::connect(port.address).unwrap());
        let start = Instant::now();
        for _ in &clients {
            drop(port.delivered.recv().await.unwrap());
        }
        assert!(
            want.contains(&start.elapsed().as_millis()),
            "{:?}",
            start.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn clients_wait_at_the_cap_and_a_drain_loses_none_of_them() {
    let mut port = open(("BOSUN_MAX_CONNECTIONS", "1"));
    let clients = [0; 3].map(|_| TcpStream::connect(port.address).unwrap());
    let (first, permit) = port.delivered.recv().await.unwrap();
    assert!(
        timeout(Duration::from_secs(60), port.delivered.recv())
            .await
            .is_err()
    );

    port.lifecycle.advance(Phase::Draining);
    sleep(2 * SETTLE).await;
    assert_eq!(port.net.connections.open(), 3);
    assert!(TcpStream::connect(port.address).is_err());
    drop(permit);
    let mut served = vec![first];
    for _ in 0..2 {
        served.push(port.delivered.recv().await.unwrap().0);
    }
    port.accepting.await.unwrap();
    assert!(
        clients
            .iter()
            .all(|client| served.contains(&client.local_addr().unwrap()))
    );
    assert_eq!(port.net.connections.open(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_silent_load_balancer_is_closed_at_the_header_timeout() {
    let port = open(("BOSUN_PROXY_PROTOCOL", "127.0.0.1"));
    let (_silent, start) = (TcpStream::connect(port.address).unwrap(), Moment::now());
    while port.net.listener().closed(Limit::HeaderTimeout).get() == 0 {
        sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(Moment::now().since(start).as_secs(), 10);
    assert!(port.delivered.is_empty());
}

#[test]
fn failures_back_off_to_a_second() {
    let waits = [1, 7, 8, 12, 18, u32::MAX].map(|failures| backoff(failures).as_millis());
    assert_eq!(waits, [0, 0, 1, 16, 1024, 1024]);
}
