use std::time::{Duration, SystemTime};

use bosun_engine::stats::Histogram;

use super::*;

proptest::proptest! {
    #[test]
    fn any_attribute_becomes_one_label_that_keeps_its_value(
        key in "\\PC{0,9}",
        value in r#"[a-z"\\\n{},=é]{0,9}"#,
    ) {
        let label = labels(&[KeyValue::new(key, value.clone())], None);
        let (name, quoted) = label.split_once('=').unwrap();
        assert!(name.starts_with(|c: char| c.is_ascii_alphabetic()));
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        // JSON has the same three escapes.
        assert_eq!(serde_json::from_str::<String>(quoted).unwrap(), value);
    }
}

/// The text for some scopes, each filled by a function.
fn encoded(scopes: &[fn(&mut Reading)]) -> String {
    let scope = |(index, fill): (usize, &fn(&mut Reading))| {
        let mut reading = Reading::new(format!("scope{index}"), SystemTime::now());
        fill(&mut reading);
        reading
    };
    encode(&[], &Vec::from_iter(scopes.iter().enumerate().map(scope)))
}

#[test]
fn names_get_their_unit_and_suffix_once() {
    for (given, unit, kind, want) in [
        ("orders.placed", "{order}", "counter", "orders_placed_total"),
        ("sent_bytes_total", "By", "counter", "sent_bytes_total"),
        ("a..b-c/d", "ms", "histogram", "a_b_c_d_milliseconds"),
        ("load", "1", "gauge", "load_ratio"),
        ("events", "1", "counter", "events_total"),
        ("speed", "By/s", "gauge", "speed_bytes_per_second"),
        ("pace", "{order}/s", "gauge", "pace_per_second"),
        (
            "process.cpu.time",
            "s",
            "counter",
            "process_cpu_seconds_total",
        ),
    ] {
        let metric = Metric {
            name: given.into(),
            unit: unit.into(),
            description: "".into(),
            kind: MetricKind::Gauge,
            points: Vec::new(),
        };
        assert_eq!(name(&metric, kind), want);
    }
}

#[test]
fn labels_stay_text_and_never_repeat() {
    let text = encoded(&[|out| {
        let labels = [("a.b", "\"\\\n"), ("a_b", "2"), ("le", "3"), ("4", "5")];
        out.gauge(
            ("m", "", "a\nb"),
            &labels.map(|(k, v)| KeyValue::new(k, v)),
            7_u64,
        );
    }]);
    let want = r#"# HELP m a\nb
# TYPE m gauge
m{a_b="\"\\\n;2",key_4="5",key_le="3"} 7
"#;
    assert!(text.starts_with(want), "{text}");
}

#[test]
fn scopes_that_share_a_name_make_one_family() {
    let gauge: fn(&mut Reading) = |out| out.gauge(("m", "", ""), &[], 1_u64);
    let clash: fn(&mut Reading) = |out| out.histogram(("m", "", ""), &[], &Default::default());
    let text = encoded(&[gauge, gauge, clash]);
    let want = "# HELP m m\n# TYPE m gauge\nm 1\nm{otel_scope_name=\"scope1\"} 1\n# HELP target";
    assert!(text.starts_with(want), "{text}");
}

#[test]
fn buckets_are_cumulative() {
    let text = encoded(&[|out| {
        let mut histogram = Histogram::default();
        for millis in [5, 70, 60_000] {
            histogram.record(Duration::from_millis(millis));
        }
        out.histogram(("m", "s", ""), &[], &histogram);
    }]);
    for want in [
        r#"m_seconds_bucket{le="0.05"} 1"#,
        r#"m_seconds_bucket{le="0.075"} 2"#,
        r#"m_seconds_bucket{le="10"} 2"#,
        r#"m_seconds_bucket{le="+Inf"} 3"#,
        "m_seconds_sum 60.075",
        "m_seconds_count 3",
    ] {
        assert!(text.lines().any(|line| line == want), "{want} in {text}");
    }
}
