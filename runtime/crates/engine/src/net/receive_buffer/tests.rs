use super::*;

#[test]
fn a_buffer_keeps_to_its_share_only_where_that_is_enough_for_its_link() {
    const KIB: usize = 1024;
    for (room, micros, want) in [
        (0, Some(50), Some(16 * KIB)),
        (250 * KIB, Some(1000), Some(100 * KIB)),
        (250 * KIB, Some(2000), None),
        (90_000 * KIB, Some(2000), Some(HEAD_START)),
        (90_000 * KIB, Some(20_000), None),
        (90_000 * KIB, None, None),
    ] {
        let got = within(room, micros.map(Duration::from_micros));
        assert_eq!(got, want, "{room} {micros:?}");
    }
}
