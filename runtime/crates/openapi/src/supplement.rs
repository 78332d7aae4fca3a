//! What only the finished set-up knows of an API: its routes from contracts, and who may call.

#[cfg(feature = "auth")]
use bosun_auth::{Requirement, Resource, Rules};
use serde_json::{Map, Value, json};

/// The server gives this to a request for the document.
#[derive(Default)]
pub struct Supplement {
    /// Each with its path and method.
    operations: Vec<(String, String, Value)>,
    schemas: Map<String, Value>,
    #[cfg(feature = "auth")]
    pub rules: Option<std::sync::Arc<Rules>>,
}

impl Supplement {
    #[cfg(feature = "rest")]
    pub fn add(&mut self, table: &bosun_rest::Table) {
        const METHODS: [&str; 7] = ["GET", "PUT", "POST", "DELETE", "PATCH", "HEAD", "OPTIONS"];

        let operations;
        (operations, self.schemas) = bosun_rest::describe(table);
        for (binding, path, mut operation) in operations {
            let method = binding.method.as_ref().map_or("POST", http::Method::as_str);
            // OpenAPI has no place for other methods.
            if METHODS.contains(&method) {
                operation["responses"]["default"] = json!({
                    "description": "The request failed.",
                    "content": {"application/problem+json": {
                        "schema": {"$ref": "#/components/schemas/bosun.Problem"},
                    }},
                });
                #[cfg(feature = "auth")]
                self.secure(&mut operation, Resource::Grpc(binding.grpc_path()));
                (self.operations).push((path, method.to_ascii_lowercase(), operation));
            }
        }
    }

    pub(super) fn apply(&self, document: &mut Value) {
        #[cfg(feature = "auth")]
        self.secure_routes(document);
        for (path, method, operation) in &self.operations {
            document["paths"][path][method] = operation.clone();
        }
        for (name, schema) in &self.schemas {
            document["components"]["schemas"][name] = schema.clone();
        }
    }

    #[cfg(feature = "auth")]
    fn secure_routes(&self, document: &mut Value) {
        if self.rules.is_none() {
            return;
        }
        let scheme = json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT"});
        document["components"]["securitySchemes"]["bearer"] = scheme;
        for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
            for (method, operation) in item.as_object_mut().into_iter().flatten() {
                if let Ok(method) = &method.to_ascii_uppercase().parse()
                    && operation.get("responses").is_some()
                {
                    let route = Some(&**path);
                    self.secure(
                        operation,
                        Resource::Http {
                            method,
                            path,
                            route,
                        },
                    );
                }
            }
        }
    }

    #[cfg(feature = "auth")]
    fn secure(&self, operation: &mut Value, resource: Resource<'_>) {
        let requirement = self.rules.as_ref().map(|rules| rules.requirement(resource));
        if let Some(Requirement::Token(scopes)) = requirement {
            operation["security"] = json!([{"bearer": scopes}]);
        }
    }
}
