//! Checks a bearer token, the same way for HTTP and gRPC.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::map_request_with_state,
    response::IntoResponse,
    routing::get,
};
use bosun::Error;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use tonic::service::InterceptorLayer;

use crate::greeter;

#[derive(serde::Deserialize)]
pub struct Settings {
    jwt_secret: bosun::Secret,
}

#[derive(Clone, serde::Deserialize)]
struct Claims {
    sub: String,
}

struct Verifier(DecodingKey, Validation);

impl Verifier {
    fn check(&self, headers: &HeaderMap) -> bosun::Result<Claims> {
        let refusal = || Error::unauthenticated("a valid bearer token is required");
        let (_, token) = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(refusal)?;
        let token = jsonwebtoken::decode(token, &self.0, &self.1);
        Ok(token.map_err(|cause| refusal().caused_by(cause))?.claims)
    }
}

pub async fn setup(app: &mut bosun::App, settings: Settings) -> bosun::Result<()> {
    let key = DecodingKey::from_secret(settings.jwt_secret.expose().as_bytes());
    let mut rules = Validation::new(Algorithm::HS256);
    rules.set_audience(&["greeter"]);
    rules.set_required_spec_claims(&["aud", "exp"]);
    let verifier = Arc::new(Verifier(key, rules));

    let authenticate = map_request_with_state(Arc::clone(&verifier), authenticate);
    let me = get(async |Extension(claims): Extension<Claims>| claims.sub);
    app.http(Router::new().route("/me", me).route_layer(authenticate));

    let authenticate = move |mut request: tonic::Request<()>| {
        let claims = verifier.check(request.metadata().as_ref())?;
        request.extensions_mut().insert(claims);
        Ok(request)
    };
    app.grpc_layer(InterceptorLayer::new(authenticate));
    app.grpc(greeter::server("Hello".into()));
    Ok(())
}

async fn authenticate(
    State(verifier): State<Arc<Verifier>>,
    mut request: Request,
) -> Result<Request, impl IntoResponse> {
    match verifier.check(request.headers()) {
        Ok(claims) => request.extensions_mut().insert(claims),
        Err(error) => return Err(([(header::WWW_AUTHENTICATE, "Bearer")], error)),
    };
    Ok(request)
}
