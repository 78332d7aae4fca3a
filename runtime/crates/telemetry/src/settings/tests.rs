//! What each `OTEL_*` variable comes to.

use super::*;

/// The settings and the warnings. `vars` is `NAME=value ...`.
fn parse(vars: &str) -> (OtelSettings, Vec<String>) {
    let pairs = vars.split(' ').filter_map(|var| var.split_once('='));
    let env = &pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect();
    let warnings = Vec::new();
    let mut reader = VariableReader { env, warnings };
    (
        OtelSettings::read("orders", "1.2.3", &mut reader),
        reader.warnings,
    )
}

fn valid(vars: &str) -> OtelSettings {
    let (settings, warnings) = parse(vars);
    assert_eq!(warnings, [""; 0], "{vars}");
    settings
}

#[test]
fn the_environment_overrides_the_services_own_attributes() {
    let vars = "OTEL_SERVICE_NAME=a OTEL_RESOURCE_ATTRIBUTES=service.name=b,service.version=2%2C0";
    for (vars, name, version) in [("", "orders", "1.2.3"), (vars, "a", "2,0")] {
        let resource = valid(vars).resource;
        let get = |key: &'static str| resource.get(&key.into()).unwrap().to_string();
        assert_eq!(
            [get("service.name"), get("service.version")],
            [name, version]
        );
    }
}

#[test]
fn the_charts_attributes_join_the_users_and_lose_to_them() {
    let vars = "POD_RESOURCE_ATTRIBUTES=k8s.pod.name=a,service.version=2 \
                OTEL_RESOURCE_ATTRIBUTES=team=b,service.version=3";
    let resource = valid(vars).resource;
    let get = |key: &'static str| resource.get(&key.into()).unwrap().to_string();
    assert_eq!(
        ["k8s.pod.name", "team", "service.version"].map(get),
        ["a", "b", "3"]
    );
}

#[test]
fn a_list_keeps_its_usable_items_and_the_default_if_it_has_none() {
    let chosen = |list| parse(&format!("OTEL_PROPAGATORS={list}")).0.propagators;
    assert_eq!(chosen("xray"), Propagators::DEFAULT);
    assert_eq!(chosen("none"), Propagators::default());
    let both = chosen("datadog,TraceContext,b3multi");
    assert!(both.trace_context && both.b3_multi && both.prefers_b3 && !both.baggage);
}

#[test]
fn each_bad_value_is_one_warning_with_a_remedy() {
    for (var, remedy) in [
        ("OTEL_PROPAGATORS=w3c", "tracecontext"),
        ("OTEL_RESOURCE_ATTRIBUTES=team", "key=value"),
        ("OTEL_CONFIG_FILE=otel.yaml", "not supported"),
    ] {
        let warnings = parse(var).1;
        let [text] = &warnings[..] else {
            panic!("{var}: {warnings:?}");
        };
        let name = var.split('=').next().unwrap();
        assert!(text.contains(name) && text.contains(remedy), "{text}");
    }
}

proptest::proptest! {
    #[test]
    fn any_attribute_survives_percent_encoding(value in r"\PC{0,12}") {
        let encoded = percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC);
        let settings = valid(&format!("OTEL_RESOURCE_ATTRIBUTES=a=1,,team={encoded},"));
        assert_eq!(settings.resource.get(&"team".into()), Some(value.into()));
    }
}
