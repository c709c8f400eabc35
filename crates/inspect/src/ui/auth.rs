//! Who may ask, and what a browser may do with the answer.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::uri::Authority;
use http::{HeaderName, StatusCode};
use subtle::ConstantTimeEq;

use super::{Server, assets, parameter};

/// Nothing from elsewhere, nothing inline, and no string ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (CACHE_CONTROL, "no-store"),
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// The token stays in the URL, because a cookie would also go to every other server on this host.
pub(super) async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let token = parameter(request.uri(), "token").unwrap_or_default();
    let response = if !is_for_loopback(&request) {
        (StatusCode::FORBIDDEN, "This server answers only to 127.0.0.1 and localhost.\n").into_response()
    } else if request.uri().path().starts_with("/assets/") || token.as_bytes().ct_eq(server.token.as_bytes()).into() {
        next.run(request).await
    } else {
        (StatusCode::UNAUTHORIZED, Html(assets::LOCKED)).into_response()
    };
    (HEADERS, response).into_response()
}

/// Another site can point its own name at 127.0.0.1, but cannot hide that name. Any port will do, for ssh's tunnels.
fn is_for_loopback(request: &Request) -> bool {
    let authority = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| matches!(authority.host(), "127.0.0.1" | "localhost" | "[::1]"))
}
