use super::End::{Answering, Delivered, Doubtful, Open};
use super::Exchange::{Blocked, Handling, Idle, Queued};
use super::*;

/// The request came `request` ms ago, and the FIN `fin` ms ago.
fn status(request: u64, fin: u64) -> impl FnOnce() -> TcpStatus {
    move || TcpStatus {
        since_data_received: Duration::from_millis(request),
        since_segment_received: Duration::from_millis(fin),
        ..TcpStatus::default()
    }
}

#[test]
fn the_end_is_withheld_only_from_a_request_that_may_still_be_answered() {
    for (case, exchange, (request, fin), want) in [
        ("no request", Idle, (0, 0), Delivered),
        ("being handled", Handling, (5000, 0), Answering),
        ("being sent", Blocked, (5000, 0), Answering),
        ("closed with its request", Queued, (300, 290), Answering),
        ("gave up later", Queued, (300, 100), Delivered),
        ("closed long ago", Queued, (1500, 1500), Delivered),
    ] {
        assert_eq!(Open.found(exchange, status(request, fin)), want, "{case}");
    }
}

#[test]
fn a_handler_that_has_to_wait_is_dropped() {
    assert_eq!(Answering.polled(Handling).polled(Handling), Delivered);
    assert_eq!(Delivered.written().found(Blocked, status(0, 0)), Delivered);
}

#[test]
fn a_response_that_moves_or_waits_for_the_client_goes_on() {
    let mut end = Answering;
    for _ in 0..10 {
        end = end
            .written()
            .polled(Handling)
            .found(Handling, status(9000, 0));
        assert_eq!(end, Doubtful);
        assert_eq!([end.polled(Blocked), end.polled(Queued)], [Doubtful; 2]);
    }
    assert_eq!(end.found(Idle, status(0, 0)), Delivered);
}

#[test]
fn an_open_stream_stays_open() {
    for exchange in [Idle, Queued, Handling, Blocked] {
        assert_eq!(Open.written().polled(exchange), Open);
    }
}
