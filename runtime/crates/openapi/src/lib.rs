//! The OpenAPI document and its page.
//!
//! This crate is a part of `bosun-runtime`, which is the package to depend on: only what that
//! package re-exports is stable. This crate may depend on `bosun-http` and the crates below that.

mod filter;

use std::mem;
use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::get;
use axum::{Extension, Json, Router};
use bosun_http::{Api, RouteLookup};
use http::StatusCode;
use utoipa::openapi::path::Operation;
use utoipa::openapi::{Content, Info, OpenApi, PathItem, Paths, Ref, RefOr, Response};
use utoipa::{PartialSchema, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use self::filter::{DOCUMENT, Pages};

/// The routes that [`publish`] adds.
const ROUTES: [&str; 4] = [DOCUMENT, "/docs", "/docs/", "/docs/{*rest}"];

/// The API's routes, with its document at `/openapi.json` and a page for trying it at `/docs`.
///
/// The page is part of the binary and asks no other host for anything. Any operation can fail with
/// an [`Error`](bosun_context::error::Error), so the document gives that form to each one's default response, and
/// to each error status that a handler lists without a body. It also has the routes of
/// `App::rest`, and what `App::bearer_tokens` asks of each. `BOSUN_DOCS=off` hides both.
///
/// ```
/// use utoipa::OpenApi;
/// use utoipa_axum::{router::OpenApiRouter, routes};
///
/// #[derive(OpenApi)]
/// struct Api;
///
/// #[utoipa::path(get, path = "/motto", responses((status = OK, body = String)))]
/// async fn motto() -> &'static str {
///     "Steady as she goes"
/// }
///
/// let api = OpenApiRouter::with_openapi(Api::openapi()).routes(routes!(motto));
/// let router = bosun::openapi::publish(api);
/// # assert!(router.has_routes());
/// ```
pub fn publish(api: OpenApiRouter) -> Router {
    let (router, mut document) = api.split_for_parts();
    // What utoipa makes of a package that has no licence.
    document.info.license.take_if(|it| it.name.is_empty());
    complete_responses(&mut document);
    // Relative to the page, so that it also works below an ingress's path prefix.
    let config = Config::from("../openapi.json")
        .use_base_layout()
        .validator_url("none");
    let document = Arc::new(document);
    let complete = async move |pages: Option<Extension<Pages>>| {
        let mut document = serde_json::to_value(&*document)?;
        if let Some(Extension(Pages::Edited(edits))) = pages {
            edits.iter().for_each(|edit| edit(&mut document));
        }
        bosun_context::error::Result::<_>::Ok(Json(document))
    };
    let unless_hidden = async |request: Request| match request.extensions().get() {
        Some(Pages::Hidden) => Err(StatusCode::NOT_FOUND),
        _ => Ok(request),
    };
    let pages = Router::new().route(DOCUMENT, get(complete));
    let pages = pages.merge(SwaggerUi::new("/docs").config(config));
    router.merge(pages.route_layer(map_request(unless_hidden)))
}

/// Adds the pages with an empty document, unless the router has one of their routes already. This is
/// for a service whose operations all come from its contracts.
pub fn ensure_pages(api: &mut Api, name: &str, version: &str) {
    let routes = RouteLookup::new(&api.router);
    if !ROUTES.iter().any(|route| routes.has(None, route)) {
        let document = OpenApi::new(Info::new(name, version), Paths::new());
        let pages = publish(OpenApiRouter::with_openapi(document));
        api.router = mem::take(&mut api.router).merge(pages).with_state(());
    }
}

/// Hides the pages, or has the document include what the other parts of `api` add to it. Call this
/// after those parts have been installed.
pub fn install(api: &mut Api, is_shown: bool) {
    let edits = mem::take(&mut api.document_edits);
    if !is_shown {
        api.filters.push(Box::new(Pages::Hidden));
    } else if !edits.is_empty() {
        api.filters.push(Box::new(Pages::Edited(edits.into())));
    }
}

/// An RFC 9457 problem document.
#[derive(ToSchema)]
#[schema(as = bosun::Problem)]
#[expect(dead_code, reason = "only its schema is used")]
struct ProblemSchema {
    r#type: String,
    /// The name of the status.
    title: String,
    status: u16,
    /// What went wrong.
    detail: String,
    /// A constant for programs, such as `OUT_OF_STOCK`.
    #[schema(nullable = false)]
    reason: Option<String>,
    /// What is wrong with each field.
    #[schema(inline, nullable = false)]
    errors: Option<Vec<ViolationSchema>>,
    /// Finds the request in the service's log.
    #[schema(nullable = false)]
    request_id: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct ViolationSchema {
    field: String,
    detail: String,
}

fn complete_responses(document: &mut OpenApi) {
    let schemas = &mut document.components.get_or_insert_default().schemas;
    schemas.insert(ProblemSchema::name().into(), ProblemSchema::schema());
    let problem = RefOr::T(Content::new(Some(Ref::from_schema_name(
        ProblemSchema::name(),
    ))));

    for operation in document.paths.paths.values_mut().flat_map(operations) {
        let responses = &mut operation.responses.responses;
        let default = responses.entry("default".into());
        default.or_insert_with(|| Response::new("The request failed.").into());
        for (status, response) in responses {
            let RefOr::T(response) = response else {
                continue;
            };
            // OpenAPI 3.1 requires a description, and utoipa does not.
            if response.description.is_empty() {
                let code = status.parse::<StatusCode>().ok();
                let reason = code.and_then(|code| code.canonical_reason());
                response.description = reason.unwrap_or(status).into();
            }
            let failure = status == "default" || status.starts_with(['4', '5']);
            if failure && response.content.is_empty() {
                let media_type = "application/problem+json".into();
                response.content.insert(media_type, problem.clone());
            }
        }
    }
}

fn operations(path: &mut PathItem) -> impl Iterator<Item = &mut Operation> {
    let methods = [
        &mut path.get,
        &mut path.put,
        &mut path.post,
        &mut path.delete,
        &mut path.options,
        &mut path.head,
        &mut path.patch,
        &mut path.trace,
        &mut path.query,
    ];
    let others = path.additional_operations.values_mut();
    methods.into_iter().flatten().chain(others)
}

#[cfg(test)]
mod tests;
