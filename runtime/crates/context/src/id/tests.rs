use super::*;

#[test]
fn the_header_and_the_log_show_the_same_id() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let id = RequestId::Made(random.u128(..) >> random.u32(..128));
        assert_eq!(id.to_header(), id.to_string());
    }
}

#[test]
fn only_a_fit_id_is_kept() {
    let long = "x".repeat(129);
    for (given, kept) in [("a-1", true), ("", false), ("a b", false), (&long, false)] {
        let headers = HeaderMap::from_iter([(REQUEST_ID, given.parse().unwrap())]);
        let id = RequestId::of(&headers).to_string();
        assert_eq!(id == given, kept, "{given:?}");
    }
}
