use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::Event::{EndOfStream, ParsedHead, Polled, ReadHead, Wrote};
use super::Exchange::{Blocked, Handling, Idle, Queued};
use super::Input::{Answering, Doubtful, Ended, Open};
use super::*;

const NEW: Input = Open { head_bytes: 0 };

fn after(start: Input, events: &[Event]) -> Input {
    events.iter().copied().fold(start, Input::step)
}

fn end(exchange: Exchange, has_left: bool) -> Event {
    EndOfStream { exchange, has_left }
}

/// Any event but the end of the stream.
fn traffic() -> impl Strategy<Value = Event> {
    prop_oneof![
        (1..100_000_usize).prop_map(ReadHead),
        Just(ParsedHead),
        Just(Wrote),
        select(&[Idle, Queued, Handling, Blocked][..]).prop_map(Polled),
    ]
}

fn end_while(exchanges: &'static [Exchange]) -> impl Strategy<Value = Event> {
    (select(exchanges), any::<bool>()).prop_map(|(exchange, has_left)| end(exchange, has_left))
}

fn history() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![6 => traffic(), 1 => end_while(&[Idle, Queued, Handling, Blocked])];
    vec(event, 0..20)
}

#[test]
fn the_end_is_withheld_only_from_a_request_that_may_still_be_answered() {
    // The request came `request` ms ago, and the FIN `fin` ms ago.
    for (case, exchange, (request, fin), want) in [
        ("no request", Idle, (0, 0), Ended),
        ("being handled", Handling, (5000, 0), Answering),
        ("being sent", Blocked, (5000, 0), Answering),
        ("closed with its request", Queued, (300, 290), Answering),
        ("gave up later", Queued, (300, 100), Ended),
        ("closed long ago", Queued, (1500, 1500), Ended),
    ] {
        let status = TcpStatus {
            since_data_received: Duration::from_millis(request),
            since_segment_received: Duration::from_millis(fin),
            ..TcpStatus::default()
        };
        assert_eq!(NEW.step(end(exchange, has_left(&status))), want, "{case}");
    }
}

proptest! {
    #[test]
    fn an_open_stream_counts_the_bytes_since_the_last_head(events in vec(traffic(), 0..20)) {
        let since_head = events.iter().rev().take_while(|event| !matches!(event, ParsedHead));
        let counts = since_head.map(|event| if let ReadHead(count) = event { *count } else { 0 });
        prop_assert_eq!(after(NEW, &events), Open { head_bytes: counts.sum() });
    }

    #[test]
    fn a_handler_that_waits_is_dropped_within_two_polls(before in history()) {
        let waiting = [end(Handling, false), Polled(Handling), Polled(Handling)];
        prop_assert_eq!(after(after(NEW, &before), &waiting), Ended);
    }

    #[test]
    fn a_response_that_moves_or_waits_for_its_turn_is_never_dropped(
        rounds in vec(vec(prop_oneof![
            select(&[Queued, Blocked][..]).prop_map(Polled),
            end_while(&[Queued, Handling, Blocked]),
        ], 0..5), 1..10),
    ) {
        let mut input = Answering;
        for waits in rounds {
            input = after(after(input, &[Wrote, Polled(Handling)]), &waits);
            prop_assert_eq!(input, Doubtful);
        }
    }

    /// Each change of state wakes the task, so polls alone must come to rest.
    #[test]
    fn polling_does_not_spin(
        before in history(),
        exchange in select(&[Idle, Queued, Handling, Blocked][..]),
    ) {
        let settled = after(after(NEW, &before), &[Polled(exchange); 2]);
        prop_assert_eq!(settled.step(Polled(exchange)), settled);
    }

    #[test]
    fn an_idle_connection_ends_at_once_and_for_good(before in history(), later in history()) {
        let ended = after(NEW, &before).step(end(Idle, false));
        prop_assert_eq!((ended, after(ended, &later)), (Ended, Ended));
    }

    #[test]
    fn a_cell_keeps_every_state(events in history()) {
        let (cell, mut input) = (InputCell::default(), NEW);
        for event in events {
            input = input.step(event);
            prop_assert_eq!((cell.step(event), cell.get()), (input, input));
        }
    }
}
