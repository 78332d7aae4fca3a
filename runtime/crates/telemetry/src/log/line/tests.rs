use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;

use super::*;
use crate::log::fields::{Fields, MAX_VALUE_BYTES};
use crate::log::record::Origin;

fn line(format: &Format, fields: &[(&'static str, &str)]) -> String {
    let (mut all, mut out) = (Fields::default(), Vec::new());
    for (name, value) in fields {
        all.set_text(name, value);
    }
    Origin::here().event(Level::WARN, "shop", &all, |record| {
        format.write(&record, &mut out)
    });
    String::from_utf8(out).unwrap()
}

fn parsed(format: &Format, fields: &[(&'static str, &str)]) -> serde_json::Value {
    serde_json::from_str(&line(format, fields)).unwrap()
}

fn json_formats() -> [Format; 3] {
    let (service, version) = ("orders".into(), "1".into());
    [
        Format::Json,
        Format::Gcp { project: None },
        Format::Ecs { service, version },
    ]
}

#[test]
fn a_field_cannot_replace_one_of_the_fixed_keys() {
    let levels = [
        ("level", "WARN"),
        ("severity", "WARNING"),
        ("log.level", "WARN"),
    ];
    for (format, (key, level)) in json_formats().iter().zip(levels) {
        let line = parsed(format, &[("message", "paid"), (key, "gold")]);
        assert_eq!([&line[key], &line["message"]], [level, "paid"]);
        assert_eq!(line[format!("field.{key}")], "gold");
    }
}

#[test]
fn no_field_gives_a_plain_value_to_an_object_of_ecs() {
    let fields = [("error", "lost"), ("panic", "oops"), ("user", "ada")];
    let line = parsed(&json_formats()[2], &fields);
    let values = ["error.message", "field.panic", "field.user"].map(|key| &line[key]);
    assert_eq!(values, ["lost", "oops", "ada"]);
    assert!(line.get("error").is_none() && line.get("user").is_none());
}

#[test]
fn a_huge_value_is_cut_between_characters() {
    let line = parsed(
        &Format::Json,
        &[("a", "b"), ("body", &"€".repeat(MAX_VALUE_BYTES))],
    );
    let kept = "€".repeat(MAX_VALUE_BYTES / 3);
    assert_eq!(line["body"], format!("{kept}…"));
}

proptest! {
    #[test]
    fn any_text_stays_on_one_line(text in "[a é]{0,20}[\\x00-\\x7f\u{9b}]{0,2}[a é]{0,9}") {
        let fields = [("message", &*text), ("buyer", &text)];
        for format in &json_formats() {
            prop_assert_eq!(&parsed(format, &fields)["buyer"], &text);
            prop_assert_eq!(line(format, &fields).matches('\n').count(), 1);
        }
        let plain = line(&Format::Text { color: false }, &fields);
        prop_assert_eq!(plain.matches(char::is_control).count(), 1);
    }

    #[test]
    fn a_timestamp_is_what_humantime_writes(micros in 0..1_u64 << 52, later in 0..2_000_000_u64) {
        for time in [micros, micros + later].map(|micros| UNIX_EPOCH + Duration::from_micros(micros)) {
            let wanted = humantime::format_rfc3339_micros(time).to_string();
            prop_assert_eq!(&timestamp(time), wanted.as_bytes());
        }
    }
}
