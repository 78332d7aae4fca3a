use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const IDS: &str = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7";

fn headers(name: &HeaderName, values: &[&str]) -> HeaderMap {
    let pair = |value: &&str| (name.clone(), value.parse().unwrap());
    values.iter().map(pair).collect()
}

fn passed_on(values: &[&str]) -> Option<String> {
    parent(&headers(&TRACEPARENT, values)).map(|ids| write_parent(ids).to_str().unwrap().to_owned())
}

#[test]
fn a_valid_parent_is_passed_on_as_version_zero_with_known_flags() {
    for (given, flags) in [
        (format!("00-{IDS}-01"), "01"),
        (format!("00-{IDS}-00"), "00"),
        (format!("00-{IDS}-03"), "03"),
        (format!("00-{IDS}-fd"), "01"),
        (format!("\t00-{IDS}-01 "), "01"),
        (format!("cc-{IDS}-01"), "01"),
        (format!("cc-{IDS}-01-what-comes-next"), "01"),
    ] {
        assert_eq!(passed_on(&[&given]), Some(format!("00-{IDS}-{flags}")));
    }
}

#[test]
fn an_invalid_parent_is_ignored() {
    let good = format!("00-{IDS}-01");
    assert_eq!(passed_on(&[&good, &good]), None, "repeated");
    for given in [
        format!("ff-{IDS}-01"),
        format!("00-{IDS}-01-more"),
        format!("cc-{IDS}-01.more"),
        format!("00-{IDS}-1"),
        format!("00-{IDS}-+1"),
        format!("000-{IDS}-01"),
        format!("00_{IDS}-01"),
        good.to_uppercase(),
        good.replace("4bf9", "4bf"),
        format!("00-{:032}-00f067aa0ba902b7-01", 0),
        format!("00-4bf92f3577b34da6a3ce929d0e0e4736-{:016}-01", 0),
        String::new(),
    ] {
        assert_eq!(passed_on(&[&given]), None, "{given}");
    }
}

#[test]
fn state_is_joined_trimmed_and_checked() {
    let many = |count| Vec::from_iter((0..count).map(|n| format!("k{n}=v"))).join(",");
    let (most, too_many) = (many(32), many(33));
    for (given, want) in [
        (&["a=1 ,\tb=2", "", "c@d= 3"][..], Some("a=1,b=2,c@d= 3")),
        (&["a=1,a=2"], Some("a=1")),
        (&[&most], Some(&most)),
        (&[&too_many], None),
        (&["a=1,B=2"], None),
        (&["a=1,b="], None),
        (&["a=1,b=2=3"], None),
        (&["a=1,b"], None),
    ] {
        let joined = list(&headers(&TRACESTATE, given), TRACESTATE).unwrap();
        let got = state(&joined).map(|state| state.header());
        assert_eq!(got.as_deref(), want, "{given:?}");
    }
}

#[test]
fn baggage_keeps_its_good_members_within_the_limits() {
    let huge = format!("huge={}", "x".repeat(MAX_BAGGAGE_BYTES));
    let given = headers(
        &BAGGAGE,
        &["nonsense,a b=1", &huge, "user = Am%C3%A9lie;p=1"],
    );
    let kept = baggage(&list(&given, BAGGAGE).unwrap());
    assert_eq!(kept.get("user").unwrap().as_str(), "Amélie");
    assert_eq!(write_baggage(&kept), "user=Am%C3%A9lie;p=1");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn any_baggage_value_survives_a_hop(value in "[\\x00-\\x7fé]{0,30}") {
        let mut sent = Baggage::new();
        sent.insert("key", value.clone());
        let mut message = std::collections::HashMap::new();
        BaggagePropagator.inject_context(&Context::new().with_baggage(sent), &mut message);
        let received = BaggagePropagator.extract(&message);
        prop_assert_eq!(received.baggage().get("key").unwrap().as_str(), value);
    }

    #[test]
    fn a_damaged_parent_is_ignored_or_read_as_written(at in 3..52_usize, c in "[!-~]") {
        let mut given = format!("00-{IDS}-01");
        given.replace_range(at..=at, &c);
        prop_assert!(passed_on(&[&given]).is_none_or(|read| read == given));
    }
}
