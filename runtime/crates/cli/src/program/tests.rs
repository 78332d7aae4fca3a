use serde_json::json;

use super::Metadata;

#[test]
fn the_options_must_leave_exactly_one_program() {
    let bin = |name| json!({"name": name, "kind": ["bin"]});
    let packages = [
        json!({"name": "contracts", "targets": [{"name": "contracts", "kind": ["lib"]}]}),
        json!({"name": "orders", "targets": [bin("orders")]}),
        json!({"name": "stock", "default_run": "stock", "targets": [bin("seed"), bin("stock")]}),
    ];
    let project = |count: usize| -> Metadata {
        serde_json::from_value(json!({"packages": packages[..count]})).unwrap()
    };
    assert!(project(1).choose(None, None).is_err());
    assert_eq!(project(2).choose(None, None).unwrap(), ("orders", "orders"));

    let all = project(3);
    assert_eq!(all.choose(Some("stock"), None).unwrap().1, "stock");
    assert_eq!(all.choose(None, Some("seed")).unwrap(), ("stock", "seed"));
    for package in [None, Some("contracts"), Some("odrers")] {
        let error = all.choose(package, None).unwrap_err().to_string();
        let choices = "--package orders, or --package stock --bin seed, or --package stock";
        assert!(error.ends_with(choices), "{error}");
    }
}
