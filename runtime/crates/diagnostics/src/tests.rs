use super::*;

#[test]
fn only_names_of_loopback_are_local() {
    for host in ["localhost", "LocalHost:6060", "127.0.0.1:1", "[::1]:6060"] {
        assert!(is_local(host), "{host}");
    }
    for host in [
        "",
        "localhost.example",
        "127.0.0.1.example",
        "192.0.2.1:6060",
    ] {
        assert!(!is_local(host), "{host}");
    }
}
