use proptest::prelude::*;

use super::*;

const KIB: usize = 1024;

#[test]
fn windows_follow_what_the_handlers_take() {
    for (case, has_transfer, share, (buffered, backlogged), want) in [
        ("idle", false, 0, (0, 0), (DEFAULT, DEFAULT)),
        ("busy, alone", false, 32 << 20, (0, 0), (WIDEST, WIDEST)),
        (
            "busy, among many",
            false,
            300 * KIB,
            (0, 0),
            (256 * KIB, 256 * KIB),
        ),
        ("admitted, among many", true, KIB, (0, 0), (WIDEST, WIDEST)),
        (
            "beside a stuck stream",
            true,
            0,
            (WIDEST, 1),
            (WIDEST, WIDEST),
        ),
        (
            "beside three that wait",
            true,
            0,
            (WIDEST, 3),
            (WIDEST, 256 * KIB),
        ),
        (
            "beside 300 that wait",
            true,
            0,
            (WIDEST, 300),
            (WIDEST, 64 * KIB - 1),
        ),
    ] {
        let demand = Demand {
            reserved: if has_transfer { 8 << 20 } else { 0 },
            waiters: if case.ends_with("wait") {
                backlogged
            } else {
                0
            },
            share,
            buffered,
            backlogged,
        };
        assert_eq!(demand.windows(), want, "{case}");
    }
}

proptest! {
    #[test]
    fn no_window_is_below_the_default_or_far_below_a_streams_part_of_a_megabyte(
        has_transfer: bool,
        share in 0..64_usize << 20,
        buffered in 0..64_usize << 20,
        backlogged in 0..1024_usize,
        waiters in 0..1024_usize,
    ) {
        let (connection, stream) = Demand { reserved: usize::from(has_transfer) * WIDEST, waiters, share, buffered, backlogged }.windows();
        prop_assert!(DEFAULT <= stream && stream <= connection && connection <= WIDEST);
        prop_assert!(!has_transfer || stream * (backlogged.max(waiters) + 1) >= 1 << 19);
    }
}

#[test]
fn eight_large_messages_fill_the_connections_window_beside_twelve_that_wait() {
    let demand = Demand {
        reserved: 64_000_000,
        waiters: 12,
        ..Demand::default()
    };
    assert_eq!(demand.windows(), (WIDEST, WIDEST / 8));
}
