//! What the service is told: its variables and its settings file.

use serde_json::{Value, json};

use crate::render::{inline_settings, items, render, text, variables};

#[test]
fn values_become_variables_as_they_were_typed() {
    for (values, name, want) in [
        ("", "BOSUN_MODEL", None),
        ("", "BOSUN_CPU_LIMIT", None),
        ("", "BOSUN_CPU_REQUEST", Some("100m")),
        (
            "resources: {requests: {cpu: null}}",
            "BOSUN_CPU_REQUEST",
            None,
        ),
        (
            "resources: {limits: {cpu: 1.5}}",
            "BOSUN_CPU_LIMIT",
            Some("1.5"),
        ),
        (
            "resources: {requests: {cpu: null}, limits: {cpu: 2}}",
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
fn the_settings_are_toml_that_means_what_the_values_did() {
    let app = json!({
        "size": 4194304, "ratio": 0.25, "zero": 0, "flag": false, "agent": "007",
        "odd key.": "\"quoted\" \\ <é>\n[table]", "hosts": [{"name": "a", "ports": [1, 2]}],
        "price": "$5, $$6 or $(POD_NAME)",
    });
    let release = render(&format!(
        "config:\n  business_queue: 64\n  debug_listen: off\n  app: {app}"
    ));
    let file = text(&release.get("ConfigMap/orders")["data"]["bosun.toml"]);
    assert_eq!(
        toml::from_str::<Value>(file).unwrap(),
        json!({"business_queue": 64})
    );
    let fixed = json!({"debug_listen": "off", "app": app});
    assert_eq!(inline_settings(release.container()), fixed);
    assert!(variables(release.container())["BOSUN_CONFIG_TOML"].contains("$$(POD_NAME)"));
}

#[test]
fn a_live_setting_changes_only_the_config_map_and_any_other_only_the_pods() {
    let with = |more| render(&format!("config: {{pool_hash_queue: 5, {more}}}"));
    let before = with("");
    let live = "log_filter: debug, business_threads: 8, business_queue: 9";
    for live in [with(live), render("config: {pool_hash_queue: 6}")] {
        assert_eq!(live.pod(), before.pod());
        assert_ne!(live.get("ConfigMap/orders"), before.get("ConfigMap/orders"));
    }
    for fixed in ["max_body: lots", "app: {cost: 4}", "pool_hash: 1"].map(with) {
        assert_ne!(fixed.pod(), before.pod());
        assert_eq!(
            fixed.get("ConfigMap/orders"),
            before.get("ConfigMap/orders")
        );
    }
}

/// Another test keeps the manual's table equal to the runtime's declarations.
#[test]
fn the_chart_and_the_runtime_agree_on_which_settings_are_live() {
    let manual = std::fs::read_to_string(xtask::root().join("docs/settings.md")).unwrap();
    let (mut all, mut live) = (Vec::new(), Vec::new());
    for row in manual.lines().filter_map(|l| l.strip_prefix("| `BOSUN_")) {
        let variable = row.split('`').next().unwrap();
        let key = variable.replace("<NAME>", "hash").to_lowercase();
        if row.ends_with("It is live. |") {
            live.push(key.clone());
        }
        all.push(key);
    }
    assert!(live.len() >= 5, "{live:?}");
    // The chart refuses a key whose variable it sets itself.
    let plain = render("config: {max_body: 1}");
    let own = variables(plain.container());
    all.retain(|key| !own.contains_key(&*format!("BOSUN_{}", key.to_uppercase())));
    let entries = Vec::from_iter(all.iter().map(|key| match &**key {
        "log_filter" => format!("{key}: info"),
        "request_timeout" => format!("{key}: 1s"),
        _ => format!("{key}: 1"),
    }));
    let release = render(&format!("config: {{{}}}", entries.join(", ")));
    let fixed = inline_settings(release.container());
    for key in all {
        assert_eq!(fixed.get(&key).is_none(), live.contains(&key), "{key}");
    }
}

#[test]
fn a_pool_that_may_not_exist_is_named_only_to_new_pods() {
    let (before, after) = (render(""), render("config: {pool_hsah_threads: 2}"));
    assert_ne!(after.pod(), before.pod());
    let data = &after.get("ConfigMap/orders")["data"];
    for (release, sees) in [(&before, false), (&after, true)] {
        let mut keys = items(&release.pod()["spec"]["volumes"][0]["configMap"]["items"]).iter();
        assert_eq!(
            keys.any(|item| text(&data[text(&item["key"])]).contains("hsah")),
            sees
        );
    }
}

#[test]
fn resource_attributes_name_the_pod_and_leave_the_standard_variable_to_the_user() {
    let release = render("{image: {tag: v3}, env: [{name: NODE_NAME, value: own}]}");
    assert!(!variables(release.container()).contains_key("OTEL_RESOURCE_ATTRIBUTES"));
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
    earlier.retain(|(name, _)| name == "$(POD_RESOURCE_ATTRIBUTES)");
    assert_eq!(earlier.len(), 1);
    let attributes: Vec<_> = earlier[0].1.split(',').collect();
    for attribute in [
        "k8s.pod.name=metadata.name",
        "k8s.namespace.name=metadata.namespace",
        "service.version=v3",
        "k8s.node.name=own",
    ] {
        assert!(attributes.contains(&attribute), "{attributes:?}");
    }
}
