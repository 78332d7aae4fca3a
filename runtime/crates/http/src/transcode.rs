//! Gives a request to a gRPC method, where one of its HTTP rules matches.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse, Response};
use bosun_context::error::{Error, problem};
use bosun_decoding::Weight;
use bosun_rest::{Binding, Table};
use http::header::ALLOW;
use http::{Method, Request, StatusCode};
use http_body::Body as _;
use prost_reflect::MethodDescriptor;

use super::grpc::{Grpc, Meter};
use super::route_lookup::{Found, RouteLookup};

pub(super) struct Transcoder {
    pub(super) table: Table,
    routes: RouteLookup,
}

/// What the rules make of a request.
pub(super) enum Transcoded {
    Call(Arc<Binding>),
    /// Only other methods have a rule for its path.
    OtherMethod(Arc<Binding>),
}

impl Transcoder {
    pub(super) fn new(methods: &[MethodDescriptor], http: &Router) -> Result<Self, String> {
        let (table, routes) = (Table::new(methods)?, RouteLookup::new(http));
        for binding in table.bindings() {
            let method = binding.method.as_ref().unwrap_or(&Method::GET);
            if let Found::Route(own, true) = routes.find_text(method, &binding.example())
                && literals(own.as_str()) == binding.literals_and_wildcards().0
                && own.as_str().split('/').count() == binding.example().split('/').count()
            {
                return Err(format!(
                    "the HTTP rule of {binding} and the route {:?} match the same requests; remove one",
                    own.as_str()
                ));
            }
        }
        Ok(Self { table, routes })
    }

    /// Of an axum route and a rule that both match, the one with more fixed segments wins.
    pub(super) fn find<B>(&self, request: &Request<B>) -> Option<Transcoded> {
        let (method, path) = (request.method(), request.uri().path());
        if !self.table.may_match(path) {
            return None;
        }
        let Some(binding) = self.table.find(method, path) else {
            let other = self.table.at(path).next()?;
            let is_routed = matches!(self.routes.find(method, request.uri()), Found::Route(..));
            return (!is_routed).then(|| Transcoded::OtherMethod(Arc::clone(other)));
        };
        let (fixed, wildcards) = binding.literals_and_wildcards();
        if wildcards > 0
            && let Found::Route(own, true) = self.routes.find(method, request.uri())
            && literals(own.as_str()) > fixed
        {
            return None;
        }
        Some(Transcoded::Call(Arc::clone(binding)))
    }

    fn method_not_allowed(&self, path: &str) -> Response {
        let methods = self.table.at(path).filter_map(|one| one.method.as_ref());
        let mut methods = Vec::from_iter(methods.map(Method::as_str));
        methods.extend(methods.contains(&"GET").then_some("HEAD"));
        methods.sort_unstable();
        methods.dedup();
        let response = problem::response(StatusCode::METHOD_NOT_ALLOWED, "");
        ([(ALLOW, methods.join(","))], response).into_response()
    }
}

fn literals(template: &str) -> usize {
    let segments = template.split('/').skip(1);
    segments.filter(|segment| !segment.contains('{')).count()
}

impl Transcoded {
    pub(super) fn binding(&self) -> &Binding {
        let (Self::Call(binding) | Self::OtherMethod(binding)) = self;
        binding
    }

    pub(super) async fn serve(
        self,
        transcoder: &Transcoder,
        grpc: &Grpc,
        (limit, meter): (usize, Meter),
        request: Request<Body>,
    ) -> Response {
        let (head, body) = request.into_parts();
        let binding = match self {
            Self::Call(binding) => binding,
            Self::OtherMethod(_) => {
                let refusal = transcoder.method_not_allowed(head.uri.path());
                if head.method != Method::OPTIONS {
                    return refusal;
                }
                // A CORS layer among the gRPC layers answers a browser's preflight.
                let response = grpc.preflight(head).await;
                return response.unwrap_or(refusal);
            }
        };
        let is_head = head.method == Method::HEAD;
        let call = async {
            let body = match binding.takes_body() {
                true if body.size_hint().lower() > limit as u64 => {
                    let text = "the request's body is too large".into();
                    return Err(Error::rejected(StatusCode::PAYLOAD_TOO_LARGE, text));
                }
                true => to_bytes(body, limit).await.map_err(Error::reading_body)?,
                false => Default::default(),
            };
            let admit = |weight: &Weight| {
                meter.check_fields(weight.fields)?;
                meter.charge(weight.dynamic())
            };
            let mut call = bosun_rest::to_grpc(&binding, head, body, admit)?;
            call.extensions_mut().insert(meter.clone());
            let response = grpc.call_in_process(call).await;
            // Or the response could wait for the room that its own request holds.
            meter.context.body.consumed();
            Ok(bosun_rest::from_grpc(binding, response, Arc::clone(&meter.net.account)).await)
        };
        let response = call.await.into_response();
        match is_head {
            true => response.map(|_| Body::empty()),
            false => response,
        }
    }
}
