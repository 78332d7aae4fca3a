//! One HTTP route of a gRPC method.

use std::fmt;
use std::sync::Arc;

use bosun_decoding::{ShapeId, Shapes};
use http::{Method, Uri};
use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, MethodDescriptor, Value};

use super::fields;
use super::template::{Segment, Template};

pub(crate) struct Binding {
    /// `None` stands for any.
    pub(crate) method: Option<Method>,
    pub(super) template: Template,
    pub(super) rpc: MethodDescriptor,
    pub(super) uri: Uri,
    /// The fields of each of the template's variables.
    pub(super) variables: Vec<Vec<FieldDescriptor>>,
    /// `None` if the route takes no request body.
    pub(super) body: Option<Part>,
    pub(super) response_body: Part,
    /// The response message's shape, for estimating its decoded size.
    pub(super) output: (Shapes, ShapeId),
}

/// The part of a message that an HTTP body holds.
pub(super) enum Part {
    Whole,
    Field(FieldDescriptor),
}

impl Binding {
    /// A method's own rule, and then its additional ones.
    pub(super) fn all_of(rpc: &MethodDescriptor) -> Result<Vec<Self>, String> {
        let (options, http) = (
            rpc.options(),
            rpc.parent_pool().get_extension_by_name("google.api.http"),
        );
        let Some(http) = http.filter(|http| options.has_extension(http)) else {
            return Ok(Vec::new());
        };
        let first = options.get_extension(&http);
        let more =
            (first.as_message()).and_then(|rule| rule.get_field_by_name("additional_bindings"));
        let more = more.as_deref().and_then(Value::as_list).unwrap_or_default();
        let rules = [&*first]
            .into_iter()
            .chain(more)
            .filter_map(Value::as_message);
        let bindings = rules
            .map(|rule| Self::read(rpc, rule))
            .collect::<Result<_, _>>();
        bindings.map_err(|why| format!("the HTTP rule of {} is wrong: {why}", rpc.full_name()))
    }

    fn read(rpc: &MethodDescriptor, rule: &DynamicMessage) -> Result<Self, String> {
        let mut usual = ["get", "put", "post", "delete", "patch"].into_iter();
        let (method, path) = match usual.find(|name| rule.has_field_by_name(name)) {
            Some(name) => (name.to_owned(), text(rule, name)),
            None => {
                let custom = rule
                    .get_field_by_name("custom")
                    .filter(|_| rule.has_field_by_name("custom"));
                let custom = custom
                    .as_deref()
                    .and_then(Value::as_message)
                    .ok_or("it has no path")?;
                (text(custom, "kind"), text(custom, "path"))
            }
        };
        let method = (method != "*").then(|| method.to_ascii_uppercase().parse::<Method>());
        let template = Template::parse(&path).map_err(|why| format!("{path:?}: {why}"))?;

        let input = rpc.input();
        let variables = template.variables.iter().map(|variable| {
            let found = fields::resolve(&input, &variable.field);
            let fits = |last: &FieldDescriptor| fields::is_primitive(last) && !last.is_list();
            found
                .filter(|all| all.last().is_some_and(fits))
                .ok_or_else(|| {
                    let (message, field) = (input.full_name(), &variable.field);
                    format!("{message} has no single, primitive field called {field:?}")
                })
        });
        let uri = format!("/{}/{}", rpc.parent_service().full_name(), rpc.name());
        let mut shapes = Shapes::default();
        let output = shapes.add(&rpc.output());
        Ok(Self {
            output: (shapes, output),
            method: method.transpose().or(Err("its `kind` is no HTTP method"))?,
            rpc: rpc.clone(),
            uri: uri.parse().or(Err("its name is not legal in a URL"))?,
            variables: variables.collect::<Result<_, _>>()?,
            body: Part::named(&input, &text(rule, "body"))?,
            response_body: Part::named(&rpc.output(), &text(rule, "response_body"))?
                .unwrap_or(Part::Whole),
            template,
        })
    }

    /// The template as the rule has it.
    pub(crate) fn route(&self) -> &Arc<str> {
        &self.template.text
    }

    pub(crate) fn grpc_path(&self) -> &str {
        self.uri.path()
    }

    pub(crate) fn takes_body(&self) -> bool {
        self.body.is_some()
    }

    /// A path that the template matches, with `{}` for each wildcard.
    pub(crate) fn example(&self) -> String {
        let segments = self.template.segments.iter().map(|segment| match segment {
            Segment::Literal(text) => format!("/{text}"),
            _ => "/{}".into(),
        });
        segments.chain(self.template.verb.clone()).collect()
    }

    /// How many of the template's parts are fixed, and how many are wildcards.
    pub(crate) fn literals_and_wildcards(&self) -> (usize, usize) {
        let segments = &self.template.segments;
        let literals = segments
            .iter()
            .filter(|one| matches!(one, Segment::Literal(_)))
            .count();
        (
            literals + self.template.verb.iter().len(),
            segments.len() - literals,
        )
    }

    /// Whether the path or the body sets this field, or one that contains it.
    pub(super) fn binds(&self, fields: &[FieldDescriptor]) -> bool {
        self.variables.iter().any(|bound| fields.starts_with(bound))
            || match &self.body {
                Some(Part::Whole) => true,
                Some(Part::Field(field)) => fields.first() == Some(field),
                None => false,
            }
    }
}

impl Part {
    fn named(message: &MessageDescriptor, name: &str) -> Result<Option<Self>, String> {
        match (name, message.get_field_by_name(name)) {
            ("", _) => Ok(None),
            ("*", _) => Ok(Some(Self::Whole)),
            (_, Some(field)) => Ok(Some(Self::Field(field))),
            _ => Err(format!(
                "{} has no field called {name:?}",
                message.full_name()
            )),
        }
    }

    /// Whether this part is a `google.api.HttpBody`, which stands for bytes of any media type.
    pub(super) fn is_raw(&self, message: &MessageDescriptor) -> bool {
        match self {
            Self::Whole => message.full_name() == fields::HTTP_BODY,
            Self::Field(field) => {
                let kind = field.kind();
                !field.is_list() && kind.as_message().is_some_and(|own| Self::Whole.is_raw(own))
            }
        }
    }
}

fn text(message: &DynamicMessage, field: &str) -> String {
    let value = message.get_field_by_name(field);
    value
        .as_deref()
        .and_then(Value::as_str)
        .unwrap_or_default()
        .to_owned()
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = self.method.as_ref().map_or("*", Method::as_str);
        write!(f, "{} (`{method} {}`)", self.rpc.full_name(), self.route())
    }
}
