use super::*;

fn parse(text: &str) -> Option<Duration> {
    let header = ("grpc-timeout".parse().unwrap(), text.parse().unwrap());
    timeout(&HeaderMap::from_iter([header]))
}

#[test]
fn a_timeout_is_read_and_written_as_tonic_writes_it() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let sent = Duration::from_nanos(random.u64(..) >> random.u32(..64));
        let mut request = tonic::Request::new(());
        request.set_timeout(sent);
        let mut own = HeaderMap::new();
        set_timeout(&mut own, sent);
        assert_eq!(timeout(&own), timeout(request.metadata().as_ref()));
        let read = timeout(&own).unwrap();
        assert!(read <= sent && sent - read <= sent / 10_000, "{sent:?}");
    }
}

#[test]
fn a_malformed_timeout_is_ignored() {
    for text in ["", "S", "5", "5s", "+5S", "-5S", "1.5S", "123456789S"] {
        assert_eq!(parse(text), None, "{text:?}");
    }
}
