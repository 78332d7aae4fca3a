//! Says in the OpenAPI document which token each operation needs.

use bosun_http::GRPC_METHOD_FIELD;
use serde_json::{Value, json};

use super::rules::{Requirement, Rules};
use super::target::Resource;

pub(super) fn add_security(rules: &Rules, document: &mut Value) {
    let scheme = json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT"});
    document["components"]["securitySchemes"]["bearer"] = scheme;
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            if let Ok(method) = &method.to_ascii_uppercase().parse()
                && operation.get("responses").is_some()
            {
                let resource = match operation[GRPC_METHOD_FIELD].as_str() {
                    Some(grpc_path) => Resource::Grpc(grpc_path),
                    None => Resource::Http {
                        method,
                        path,
                        route: Some(path),
                    },
                };
                if let Requirement::Token(scopes) = rules.requirement(resource) {
                    operation["security"] = json!([{"bearer": scopes}]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
