//! What the service is told: its variables and its settings file.

use serde_json::{Value, json};

use crate::render::{items, render, text, variables};

#[test]
fn values_become_variables_as_they_were_typed() {
    for (values, name, want) in [
        ("", "BOSUN_MODEL", None),
        ("", "BOSUN_CPU_LIMIT", None),
        ("", "BOSUN_CPU_REQUEST", Some("100m")),
        ("resources: null", "BOSUN_CPU_REQUEST", None),
        (
            "resources: {limits: {cpu: 1.5}}",
            "BOSUN_CPU_LIMIT",
            Some("1.5"),
        ),
        (
            "resources: {requests: null, limits: {cpu: 2}}",
            "BOSUN_CPU_REQUEST",
            Some("2"),
        ),
        ("ports: {http: 7070}", "BOSUN_LISTEN", Some("[::]:7070")),
        ("threads: {model: single}", "BOSUN_MODEL", Some("single")),
        ("threads: {pin: off}", "BOSUN_PIN", Some("off")),
        ("threads: {pin: on}", "BOSUN_PIN", Some("on")),
        ("threads: {pin: 0}", "BOSUN_PIN", Some("0")),
        ("threads: {pin: '2-5,8'}", "BOSUN_PIN", Some("2-5,8")),
        (
            "threads: {business: {nice: 0}}",
            "BOSUN_BUSINESS_NICE",
            Some("0"),
        ),
        (
            "threads: {business: {queue: 1000000}}",
            "BOSUN_BUSINESS_QUEUE",
            Some("1000000"),
        ),
        (
            "threads: {pools: {pdf-out: {threads: 3}}}",
            "BOSUN_POOL_PDF_OUT_THREADS",
            Some("3"),
        ),
        (
            "env: [{name: APP_SIZE, value: 4194304}]",
            "APP_SIZE",
            Some("4194304"),
        ),
        (
            "env: [{name: APP_AGENT, value: '007'}]",
            "APP_AGENT",
            Some("007"),
        ),
        (
            "env: [{name: APP_TEXT, value: \"a: {{ b }}\\n- c\"}]",
            "APP_TEXT",
            Some("a: {{ b }}\n- c"),
        ),
        (
            "env: [{name: BOSUN_MODEL, value: pooled}]",
            "BOSUN_MODEL",
            Some("pooled"),
        ),
    ] {
        let release = render(values);
        assert_eq!(
            variables(release.container()).get(name).copied(),
            want,
            "{values}"
        );
    }
}

#[test]
fn the_settings_file_is_toml_that_means_what_the_values_did() {
    let app = json!({
        "size": 4194304, "ratio": 0.25, "zero": 0, "flag": false, "agent": "007",
        "odd key.": "\"quoted\" \\ <é>\n[table]", "hosts": [{"name": "a", "ports": [1, 2]}],
    });
    let release = render(&format!(
        "config:\n  business_queue: 64\n  debug_listen: off\n  app: {app}"
    ));
    let file = text(&release.get("ConfigMap/orders")["data"]["bosun.toml"]);
    assert_eq!(
        toml::from_str::<Value>(file).unwrap(),
        json!({"business_queue": 64, "debug_listen": "off", "app": app})
    );
}

#[test]
fn pods_are_replaced_only_for_settings_that_need_a_restart() {
    let before = render("");
    let live =
        "config: {log_filter: debug, business_threads: 8, business_queue: 9, pool_hash_queue: 1}";
    assert_eq!(render(live).pod(), before.pod());
    for values in ["config: {max_body: 1MiB}", "config: {app: {cost: 4}}"] {
        assert_ne!(render(values).pod(), before.pod(), "{values}");
    }
}

#[test]
fn resource_attributes_name_the_pod_and_keep_the_users_own() {
    let release =
        render("{image: {tag: v3}, env: [{name: OTEL_RESOURCE_ATTRIBUTES, value: team=a}]}");
    // Kubernetes expands `$(NAME)` from the variables listed earlier, and from no others.
    let mut earlier: Vec<(String, String)> = Vec::new();
    for entry in items(&release.container()["env"]) {
        let value = entry
            .get("value")
            .unwrap_or(&entry["valueFrom"]["fieldRef"]["fieldPath"]);
        let expand = |value: String, (name, known): &(String, String)| value.replace(name, known);
        let value = earlier.iter().fold(text(value).to_owned(), expand);
        earlier.push((format!("$({})", text(&entry["name"])), value));
    }
    earlier.retain(|(name, _)| name == "$(OTEL_RESOURCE_ATTRIBUTES)");
    assert_eq!(earlier.len(), 1);
    let attributes: Vec<_> = earlier[0].1.split(',').collect();
    for attribute in [
        "k8s.pod.name=metadata.name",
        "k8s.namespace.name=metadata.namespace",
        "service.version=v3",
        "team=a",
    ] {
        assert!(attributes.contains(&attribute), "{attributes:?}");
    }
}
