use super::*;

proptest::proptest! {
    #[test]
    fn an_address_is_refused_or_survives_being_shown(
        text in r"( |dns:///|https?://)?([a-z.-]{0,6}|\[[:1f]{2,5}\]|[ -~]{0,6})(:[0-9]{0,6})?/?",
    ) {
        if let Ok(target) = Target::parse(&text) {
            let again = Target::parse(&target.to_string()).unwrap();
            assert_eq!((again.host, again.port), (target.host, target.port));
        }
    }
}

#[test]
fn an_address_needs_no_scheme() {
    for (address, want, tls) in [
        ("catalog:7070", "catalog:7070", false),
        (" catalog.shop.svc:7070\n", "catalog.shop.svc:7070", false),
        ("dns:///catalog:7070", "catalog:7070", false),
        ("[::1]:7070", "[::1]:7070", false),
        ("catalog", "catalog:80", false),
        ("HTTPS://api.example.com/v2", "api.example.com:443", true),
    ] {
        let target = Target::parse(address).unwrap();
        assert_eq!((target.to_string().as_str(), target.is_tls()), (want, tls));
    }
}

#[test]
fn only_an_address_that_shows_it_is_inside_the_cluster() {
    let inside = "catalog catalog.shop.svc Catalog.shop.svc.cluster.local. localhost 127.0.0.2 \
                  10.1.2.3 100.64.0.9 [::1] [fd00::7]";
    let outside = "api.stripe.com catalog.shop api.svc.example.com cluster.local.example.com \
                   203.0.113.5 100.128.0.1 [2001:db8::1] [::ffff:203.0.113.5]";
    for (hosts, want) in [(inside, true), (outside, false)] {
        for host in hosts.split(' ') {
            assert_eq!(Target::parse(host).unwrap().is_in_cluster(), want, "{host}");
        }
    }
}

#[test]
fn a_bad_address_is_refused_without_its_secrets() {
    for address in [
        "",
        ":7070",
        "/run/x",
        "a:70700",
        "a b:1",
        "ftp://a",
        "me:hunter2@a",
        "a?k=hunter2",
    ] {
        let error = Target::parse(address).unwrap_err();
        assert!(
            error.contains("catalog:7070") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
