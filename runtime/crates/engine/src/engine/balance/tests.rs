use super::*;

#[test]
fn a_connection_moves_only_when_that_helps() {
    for (case, loads, want) in [
        ("even", [(500, 10), (450, 10)], None),
        ("idle", [(0, 0), (0, 0)], None),
        ("one heavy connection", [(900, 1), (0, 0)], None),
        ("one heavy against many light", [(900, 1), (100, 40)], None),
        ("three equal connections", [(800, 2), (410, 1)], None),
        ("two heavy on one", [(100, 2), (950, 2)], Some((1, 0))),
        ("all clients on one", [(20, 4), (0, 0)], Some((0, 1))),
    ] {
        let loads = loads.map(|(busy_permille, active)| WorkerLoad {
            busy_permille,
            active,
        });
        assert_eq!(uneven(&loads), want, "{case}");
    }
}
