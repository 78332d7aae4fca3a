//! Who may connect: the CIDR lists and the user's hook.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::support::{Counter, Gate, Http1, Lab, connect_from, in_every_model, start};

async fn is_served(source: &str, addr: SocketAddr) -> bool {
    match connect_from(source, addr).await {
        Ok(stream) => Http1::over(stream).try_get("/json").await.is_ok(),
        Err(_) => false,
    }
}

#[test]
fn deny_wins_over_allow_and_probes_are_exempt() {
    in_every_model(async |model| {
        let lists = [
            ("BOSUN_ALLOW", "127.0.1.0/24, 127.0.2.2"),
            ("BOSUN_DENY", "127.0.1.128/25"),
        ];
        let lab = model.lab(&lists).await;
        for (source, served) in [
            ("127.0.1.5", true),
            ("127.0.2.2", true),
            ("127.0.1.200", false),
            ("127.0.2.3", false),
            ("127.0.0.1", false),
        ] {
            assert_eq!(is_served(source, lab.addr).await, served, "{source}");
        }
        assert_eq!(lab.probe("/readyz").await, 200);
    });
}

#[test]
fn a_dual_stack_port_serves_both_and_ipv4_rules_match_mapped_addresses() {
    in_every_model(async |model| {
        let vars = [("BOSUN_LISTEN", "[::]:0"), ("BOSUN_DENY", "127.0.0.2/32")];
        let lab = model.lab(&vars).await;
        let v4 = SocketAddr::from((Ipv4Addr::LOCALHOST, lab.addr.port()));
        let v6 = SocketAddr::from((Ipv6Addr::LOCALHOST, lab.addr.port()));
        for addr in [v4, v6] {
            let mut client = Http1::connect(addr).await;
            let own = client.stream().local_addr().unwrap().to_string();
            assert_eq!(client.get("/whoami").await.json()["peer"], own);
        }
        assert!(!is_served("127.0.0.2", v4).await);
    });
}

#[tokio::test]
async fn ipv6_rules_apply() {
    for (list, served) in [("BOSUN_ALLOW", true), ("BOSUN_DENY", false)] {
        let lab = Lab::start(&[("BOSUN_LISTEN", "[::1]:0"), (list, "::1/128")]).await;
        let reply = lab.http1().await.try_get("/json").await;
        assert_eq!(reply.is_ok(), served, "{list}");
    }
}

#[test]
fn the_hook_decides_after_the_lists_and_neither_a_slow_nor_a_panicking_one_stops_the_rest() {
    in_every_model(async |model| {
        let (gate, asked) = (Gate::default(), Counter::default());
        let (held, counted) = (gate.clone(), asked.clone());
        let service = start(&model.vars(&[("BOSUN_DENY", "127.0.0.5")]), |app| {
            app.admit(move |peer: SocketAddr| {
                counted.add();
                let gate = held.clone();
                async move {
                    match peer.ip().to_string().as_str() {
                        "127.0.0.2" => return false,
                        "127.0.0.3" => gate.pass().await,
                        "127.0.0.4" => panic!("a faulty hook"),
                        _ => {}
                    }
                    true
                }
            });
        })
        .await;
        let addr = service.addr();
        let (slow, ()) = tokio::join!(is_served("127.0.0.3", addr), async {
            gate.entered.reached(1).await;
            for refused in ["127.0.0.2", "127.0.0.4", "127.0.0.5"] {
                assert!(!is_served(refused, addr).await, "{refused}");
            }
            assert!(is_served("127.0.0.1", addr).await);
            gate.open();
        });
        assert!(slow);
        assert_eq!(asked.count(), 4);
    });
}

#[tokio::test]
async fn a_hook_that_never_answers_is_a_refusal() {
    let service = start(&[("BOSUN_HEADER_TIMEOUT", "300ms")], |app| {
        app.admit(|_: SocketAddr| std::future::pending());
    })
    .await;
    assert!(!is_served("127.0.0.1", service.addr()).await);
}
