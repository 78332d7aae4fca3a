use proptest::prelude::*;

use super::*;

/// Homes are letters. A connection is the letter of the home that opened it.
struct Pod {
    ledger: Ledger<char, char, ()>,
    now: Moment,
    in_use: Vec<char>,
    opened: usize,
    stalled: Option<char>,
}

impl Pod {
    fn new(cap: usize) -> Self {
        Self {
            ledger: Ledger::new(cap),
            now: Moment::ZERO + LONG,
            in_use: Vec::new(),
            opened: 0,
            stalled: None,
        }
    }

    fn serve(&mut self) {
        while let Some(((), home, grant)) = self.ledger.next_turn(self.now) {
            match grant {
                Grant::Reuse(connection) => assert_eq!(connection, home),
                Grant::Replace(connection) => assert_ne!(connection, home),
                Grant::Open => {}
            }
            self.opened += usize::from(grant != Grant::Reuse(home));
            self.in_use.push(home);
        }
    }

    fn ask(&mut self, home: char, times: usize) {
        for _ in 0..times {
            match self.ledger.reuse(&home) {
                Some(connection) => self.in_use.push(connection),
                None => _ = self.ledger.enqueue(&home, (), self.now),
            }
            self.serve();
        }
    }

    fn release(&mut self, home: char, is_kept: bool) -> bool {
        let Some(held) = self.in_use.iter().position(|own| *own == home) else {
            return false;
        };
        self.in_use.remove(held);
        (self.ledger).release(&home, is_kept.then_some(home), self.now);
        self.serve();
        true
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        for home in "abcd".chars().filter(|home| Some(*home) != self.stalled) {
            self.ledger.see(&home, 0, self.now);
        }
        self.serve();
    }

    fn using(&self, home: char) -> usize {
        self.in_use.iter().filter(|own| **own == home).count()
    }
}

#[test]
fn a_busy_home_gets_its_share_of_an_idle_ones_connections_at_once_and_then_all() {
    let mut pod = Pod::new(10);
    pod.ask('a', 10);
    while pod.release('a', true) {}
    pod.ask('b', 10);
    assert_eq!(pod.using('b'), 5);
    pod.wait(PATIENCE);
    assert_eq!(pod.using('b'), 10);
}

#[test]
fn a_steady_load_soon_stops_moving_connections_however_uneven_it_is() {
    for clients in [[32, 32, 0], [60, 4, 0], [200, 1, 1], [3, 9, 27]] {
        let mut pod = Pod::new(10);
        let homes = || "abc".chars().zip(clients);
        homes().for_each(|(home, clients)| pod.ask(home, clients));
        for _ in 0..20_000 {
            pod.wait(Duration::from_micros(200));
            let home = pod.in_use[0];
            pod.release(home, true);
            pod.ask(home, 1);
        }
        assert!(pod.opened <= 20, "{clients:?} opened {}", pod.opened);
        for (home, clients) in homes() {
            assert!(pod.using(home) >= clients.min(3), "{home} of {clients:?}");
        }
    }
}

#[test]
fn a_stalled_home_is_given_nothing_and_pays_back_what_others_had_to_overdraw() {
    let mut pod = Pod::new(4);
    pod.ask('a', 20);
    pod.stalled = Some('a');
    pod.ask('b', 2);
    pod.wait(LONG * 5);
    assert_eq!(pod.ledger.shut_out_by(&'b'), Some('a'));
    assert!(pod.ledger.overdraw(&'b').is_some() && pod.ledger.overdraw(&'b').is_none());
    pod.in_use.push('b');
    pod.release('b', true);
    assert_eq!((pod.using('a'), pod.using('b')), (4, 1));

    pod.release('a', true);
    assert_eq!(pod.ledger.counts().owned, 4);
}

proptest! {
    #[test]
    fn the_cap_holds_and_every_wait_ends(
        cap in 1..12_usize,
        events in prop::collection::vec((prop::char::range('a', 'd'), 0..5, 1..300_u64), 0..200),
    ) {
        let mut pod = Pod::new(cap);
        for (home, event, amount) in events {
            match event {
                0 | 1 => pod.ask(home, amount as usize % 4),
                2 | 3 => _ = pod.release(home, event == 2),
                _ => pod.wait(Duration::from_millis(amount)),
            }
            let counts = pod.ledger.counts();
            prop_assert!(counts.owned <= cap);
            prop_assert_eq!(counts.owned, counts.idle + pod.in_use.len());
        }
        // No place is left unused for long while anybody waits.
        while pod.ledger.counts().waiting > 0 {
            pod.wait(PATIENCE);
            prop_assert!(pod.in_use.len() == cap || pod.ledger.counts().waiting == 0);
            pod.in_use.first().copied().map(|home| pod.release(home, true));
        }
    }
}
