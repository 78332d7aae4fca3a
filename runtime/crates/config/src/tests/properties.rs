//! What must hold for any input.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use serde::Deserialize;

use super::{lines, load};
use crate::{Secret, parse, report};

#[derive(Deserialize)]
#[expect(dead_code)]
struct App {
    text: String,
    secret: Secret,
    wait: Option<Duration>,
    pair: Option<(u8, std::net::IpAddr)>,
    map: Option<BTreeMap<u8, Vec<bool>>>,
}

/// Mostly near misses, which get further into a parser than noise does.
fn value() -> impl Strategy<Value = String> {
    prop_oneof![
        "-?[0-9]{0,22}(\\.[0-9]{1,22})?(e[-+]?[0-9]{1,11})? ?(m|ms|s|h|y|Ki|MiB|EB)?",
        "[\\[\\]0-9a-f:.,/ -]{0,24}",
        "\\PC{0,12}",
    ]
}

proptest! {
    #[test]
    fn any_value_is_taken_or_refused_by_name(
        variable in select(report::all().map(|setting| setting.of("hash").to_string()).collect::<Vec<_>>()),
        value in value(),
    ) {
        for line in lines(&load::<()>(&[(&variable, &value)]).problems) {
            prop_assert!(line.starts_with(&variable), "{line}");
        }
    }

    #[test]
    fn typed_settings_load_or_say_why_not(
        variables in prop::collection::vec(("APP_(TEXT|SECRET|WAIT|PAIR|MAP)(__[0-9X]){0,2}", value()), 0..6),
    ) {
        let variables: Vec<_> = variables.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let loaded = load::<App>(&variables);
        prop_assert_eq!(loaded.app.is_some(), loaded.problems.is_empty());
    }

    #[test]
    fn text_stays_text(text in "[ -~]{0,20}[!-~]") {
        let app = load::<App>(&[("APP_TEXT", &text), ("APP_SECRET", &text)]).app.unwrap();
        prop_assert_eq!((app.text.as_str(), app.secret.expose()), (text.as_str(), text.as_str()));
    }

    #[test]
    fn units_scale_exactly(n in 0..1_000_000_usize) {
        prop_assert_eq!(parse::millicores(&format!("{n}m")), Ok(n));
        prop_assert_eq!(parse::millicores(&format!("{}.{:03}", n / 1000, n % 1000)), Ok(n));
        prop_assert_eq!(parse::size(&format!("{n}Ki")), Ok(n * 1024));
        prop_assert_eq!(parse::size(&format!("{n} kB")), Ok(n * 1000));
        prop_assert_eq!(parse::duration(&format!("{n}ms")), Ok(Duration::from_millis(n as u64)));
    }
}
