//! Sources that the service adds.

use figment::providers::{Format, Serialized, Yaml};
use serde::Deserialize;

use super::{TestFile, assert_problems};
use crate::{Declared, Loaded, SettingsProvider};

#[derive(Debug, Deserialize, PartialEq)]
struct Own {
    retries: u64,
    ratio: f32,
    note: Option<String>,
}

fn load(yaml: &TestFile, variables: &[(&str, &str)]) -> Loaded<Own> {
    let declared = Declared {
        providers: vec![
            SettingsProvider::new(Serialized::default("max_streams", 7_u8)),
            SettingsProvider::new(Serialized::default("backlog", 1_usize)),
            SettingsProvider::new(Yaml::file_exact(yaml.path())),
        ],
        ..Declared::default()
    };
    let variables = variables.iter().map(|&(k, v)| (k.to_owned(), v.to_owned()));
    crate::load(&variables.collect(), &declared)
}

#[test]
fn a_provider_beats_earlier_ones_and_loses_to_the_file_and_the_environment() {
    let yaml = TestFile::new(
        "backlog: 2\nmax_body: 1MiB\nmax_streams: null\napp:\n  retries: 3\n  ratio: 0.5\n  note:\n",
    );
    let file = TestFile::new("max_body = '2MiB'");
    let loaded = load(
        &yaml,
        &[("BOSUN_CONFIG", file.path()), ("APP_RETRIES", "4")],
    );
    assert_problems(&loaded.problems, &[]);
    let settings = &loaded.settings;
    let got = (settings.max_streams, settings.backlog, settings.max_body);
    assert_eq!(got, (7, 2, 2 << 20));
    let report = loaded.report();
    for variable in ["BOSUN_BACKLOG", "APP_RATIO"] {
        let row = report
            .lines()
            .find(|row| row.starts_with(variable))
            .unwrap();
        assert!(
            row.ends_with(&format!("YAML file {}", yaml.path())),
            "{row}"
        );
    }
    let (retries, ratio, note) = (4, 0.5, None);
    assert_eq!(
        loaded.app.unwrap(),
        Own {
            retries,
            ratio,
            note
        }
    );
}

#[test]
fn a_providers_mistakes_name_it_and_show_no_secret() {
    let yaml = TestFile::new("backlgo: 2\napp: {retries: many, ratio: 1, noet: x}");
    let source = format!("YAML file {}: app.retries=\"many\"", yaml.path());
    let wanted = ["did you mean backlog", &source, "app.noet: is not one of"];
    assert_problems(&load(&yaml, &[]).problems, &wanted);

    for text in ["hunter2", "app: {password: \"hunter2"] {
        let problems = load(&TestFile::new(text), &[]).problems;
        assert_problems(&problems, &["cannot be read"]);
        assert!(!problems[0].to_string().contains("hunter2"), "{problems:?}");
    }
}
