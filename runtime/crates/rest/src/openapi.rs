//! A binding as an OpenAPI operation.

use std::collections::HashMap;

use bosun_http::{DocumentEdit, GRPC_METHOD_FIELD};
use http::Method;
use prost_reflect::{FieldDescriptor, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::binding::{Binding, Part};
use super::fields;
use super::schema::{self, Schemas};
use super::table::Table;
use super::template::Segment;

/// How deep into a message the document lists query parameters. Deeper ones work too.
const LISTED_DEPTH: usize = 4;

/// A binding, its path and its description.
type Operation<'a> = (&'a Binding, String, Value);

/// OpenAPI has no place for other HTTP methods.
const METHODS: [&str; 7] = ["GET", "PUT", "POST", "DELETE", "PATCH", "HEAD", "OPTIONS"];

/// Adds the table's operations, and the schemas that they refer to, to a document.
pub(super) fn edit(table: &Table) -> DocumentEdit {
    let ((described, schemas), mut operations) = (describe(table), Vec::new());
    for (binding, path, mut operation) in described {
        let method = binding.method.as_ref().map_or("POST", Method::as_str);
        if METHODS.contains(&method) {
            operation[GRPC_METHOD_FIELD] = binding.grpc_path().into();
            operations.push((path, method.to_ascii_lowercase(), operation));
        }
    }
    Box::new(move |document| {
        for (path, method, operation) in &operations {
            document["paths"][path][method] = operation.clone();
        }
        for (name, schema) in &schemas {
            document["components"]["schemas"][name] = schema.clone();
        }
    })
}

/// Each binding's operation, and the schemas that the operations refer to.
fn describe(table: &Table) -> (Vec<Operation<'_>>, Map<String, Value>) {
    let (mut schemas, mut operations) = (Schemas::default(), Vec::new());
    let (mut counts, mut paths) = (HashMap::<_, usize>::new(), HashMap::new());
    for binding in table.bindings() {
        let (rpc, service) = (&binding.rpc, binding.rpc.parent_service());
        let mut id = format!("{}_{}", service.name(), rpc.name());
        let count = counts.entry(id.clone()).or_default();
        *count += 1;
        if *count > 1 {
            id += &count.to_string();
        }

        let mut parameters = wildcards(binding, &mut schemas);
        // Paths that differ only in their parameters' names must be one path.
        let own = || Vec::from_iter(parameters.iter().map(|one| one["name"].clone()));
        let names = paths.entry(binding.example()).or_insert_with(own);
        let mut path = binding.example();
        for (parameter, name) in parameters.iter_mut().zip(names) {
            path = path.replacen(
                "{}",
                &format!("{{{}}}", name.as_str().unwrap_or_default()),
                1,
            );
            parameter["name"] = name.clone();
        }
        query(binding, &rpc.input(), &[], &mut schemas, &mut parameters);
        let mut operation = json!({
            "operationId": id,
            "tags": [service.name()],
            "parameters": parameters,
            "responses": {"200": response(binding, &mut schemas)},
        });
        if let Some(part) = &binding.body {
            operation["requestBody"] =
                json!({"required": true, "content": request(binding, part, &mut schemas)});
        }
        if rpc
            .method_descriptor_proto()
            .options
            .as_ref()
            .is_some_and(|own| own.deprecated())
        {
            operation["deprecated"] = true.into();
        }
        schema::describe(&mut operation, &rpc.parent_file(), rpc.path());
        operations.push((&**binding, path, operation));
    }
    (operations, schemas.0)
}

/// OpenAPI's parameters are single segments, so each wildcard becomes one.
fn wildcards(binding: &Binding, schemas: &mut Schemas) -> Vec<Value> {
    let (template, mut parameters) = (&binding.template, Vec::new());
    let segments = template.segments.iter().enumerate();
    for (index, _) in segments.filter(|(_, one)| !matches!(one, Segment::Literal(_))) {
        let mut variables = template.variables.iter().zip(&binding.variables);
        let variable = variables.find(|(one, _)| one.segments.contains(&index));
        // Tools take a dot in a template for an attribute.
        let name = variable.map_or("segment".into(), |(one, _)| one.field.replace('.', "_"));
        parameters.push(match variable.filter(|(one, _)| one.segments.len() == 1) {
            Some((_, fields)) => parameter(&name, "path", &fields[fields.len() - 1], schemas),
            None => {
                let name = format!("{name}{}", parameters.len() + 1);
                json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})
            }
        });
    }
    parameters
}

fn query(
    binding: &Binding,
    message: &MessageDescriptor,
    parents: &[FieldDescriptor],
    schemas: &mut Schemas,
    parameters: &mut Vec<Value>,
) {
    for field in message.fields() {
        let path = [parents, std::slice::from_ref(&field)].concat();
        if binding.binds(&path) || parents.contains(&field) {
            continue;
        }
        if fields::is_primitive(&field) {
            let name = Vec::from_iter(path.iter().map(FieldDescriptor::json_name)).join(".");
            let mut parameter = parameter(&name, "query", &field, schemas);
            parameter["required"] = path.iter().all(schema::is_required).into();
            parameters.push(parameter);
        } else if let Some(inner) = field.kind().as_message()
            && field.supports_presence()
            && path.len() < LISTED_DEPTH
            && inner.package_name() != "google.protobuf"
        {
            query(binding, inner, &path, schemas, parameters);
        }
    }
}

fn parameter(name: &str, place: &str, field: &FieldDescriptor, schemas: &mut Schemas) -> Value {
    let mut parameter =
        json!({"name": name, "in": place, "required": true, "schema": schemas.field(field)});
    schema::describe(&mut parameter, &field.parent_file(), field.path());
    parameter
}

fn request(binding: &Binding, part: &Part, schemas: &mut Schemas) -> Value {
    let input = binding.rpc.input();
    let is_free = |field: &FieldDescriptor| !binding.variables.contains(&vec![field.clone()]);
    let schema = match part {
        _ if part.is_raw(&input) => return json!({"*/*": {}}),
        Part::Whole if binding.variables.is_empty() => schemas.message(&input),
        Part::Whole => schemas.object(&input, is_free),
        Part::Field(field) => schemas.field(field),
    };
    json!({"application/json": {"schema": schema}})
}

fn response(binding: &Binding, schemas: &mut Schemas) -> Value {
    let (output, is_stream) = (binding.rpc.output(), binding.rpc.is_server_streaming());
    let schema = match &binding.response_body {
        part if part.is_raw(&output) && !is_stream => {
            return json!({"description": "OK", "content": {"*/*": {}}});
        }
        Part::Whole => schemas.message(&output),
        Part::Field(field) => schemas.field(field),
    };
    let (description, media_type) = match is_stream {
        true => (
            "Server-sent events. The schema is that of each one's data.",
            "text/event-stream",
        ),
        false => ("OK", "application/json"),
    };
    json!({"description": description, "content": {media_type: {"schema": schema}}})
}
