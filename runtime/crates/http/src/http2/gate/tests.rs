use super::*;

#[test]
fn a_turn_reads_its_share_and_asks_for_another() {
    let mut gate = Gate::new();
    let reads = (0..100).take_while(|_| {
        gate.may_read(64) && {
            gate.has_read(TURN / 4, 0);
            true
        }
    });
    assert_eq!(reads.count(), 4);
    assert!(gate.end_reading());
    assert!(!gate.may_read(64), "nothing is read while the turn writes");
    gate.begin_turn(0);
    assert!(gate.may_read(64));
}

#[test]
fn an_empty_socket_needs_no_further_turn() {
    let mut gate = Gate::new();
    gate.has_read(100, 0);
    gate.found_empty();
    assert!(!gate.may_read(64) && !gate.end_reading() && !gate.flushed());
}

#[test]
fn a_peer_that_takes_no_answers_is_not_read_until_it_does() {
    let mut gate = Gate::new();
    gate.has_read(1000, 64);
    assert!(!gate.may_read(64) && gate.end_reading());
    gate.begin_turn(0);
    assert!(!gate.may_read(64) && !gate.end_reading());
    assert!(gate.flushed());
    gate.begin_turn(0);
    assert!(gate.may_read(64));
}

#[test]
fn an_upload_goes_on_while_writes_are_blocked() {
    let mut gate = Gate::new();
    for _ in 0..100 {
        assert!(gate.may_read(64));
        gate.has_read(1000, 64);
        gate.end_reading();
        gate.begin_turn(64);
    }
}
