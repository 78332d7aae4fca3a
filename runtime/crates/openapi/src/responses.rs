//! Describes every operation's errors as problem documents.

use bosun_context::error::problem;
use http::StatusCode;
use serde_json::{Value, json};

const PROBLEM: &str = "bosun.Problem";

pub(super) fn complete(document: &mut Value) {
    document["components"]["schemas"][PROBLEM] = problem::schema();
    for path in members(&mut document["paths"]) {
        members(path).for_each(complete_operation);
    }
}

fn complete_operation(operation: &mut Value) {
    // A path has members besides its operations, such as `parameters`.
    let Some(Value::Object(responses)) = operation.get_mut("responses") else {
        // The operations of methods that OpenAPI has no field for are one level further down.
        return members(operation).for_each(complete_operation);
    };
    let default = responses.entry("default");
    default.or_insert_with(|| json!({"description": "The request failed."}));
    for (status, response) in responses {
        if status.starts_with("x-") || response.get("$ref").is_some() {
            continue;
        }
        // OpenAPI 3.1 requires a description, and utoipa does not.
        if response["description"].as_str().is_none_or(str::is_empty) {
            let code = status.parse::<StatusCode>().ok();
            let reason = code.and_then(|code| code.canonical_reason());
            response["description"] = reason.unwrap_or(status).into();
        }
        let is_error = status == "default" || status.starts_with(['4', '5']);
        if is_error && response.get("content").is_none() {
            let schema = json!({"$ref": format!("#/components/schemas/{PROBLEM}")});
            response["content"] = json!({problem::MEDIA_TYPE: {"schema": schema}});
        }
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let members = object.as_object_mut().into_iter().flatten();
    let standard = members.filter(|(name, _)| !name.starts_with("x-"));
    standard.map(|(_, member)| member)
}
