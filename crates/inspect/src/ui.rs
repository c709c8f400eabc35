//! The server behind `plumb ui`. It answers only GET, only on loopback, and only to those who have its token.

mod assets;
mod auth;
mod detail;
mod graph;
mod overview;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::{Stream, StreamExt};
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use plumb_object::ObjectRef;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::Session;
use crate::object_id::{id, parse_id, qualified_kind};

/// A running server. Dropping it closes its port.
pub struct Ui {
    socket: SocketAddr,
    server: Arc<Server>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

struct Server {
    session: Session,
    /// The only namespace that the overview lists.
    namespace: Option<String>,
    token: String,
}

impl Ui {
    /// Serves the page for one namespace or all. Port 0 is any that is free.
    pub async fn start(session: Session, namespace: Option<String>, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1, port {port} (--port)"))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let socket = listener.local_addr()?;
        let server = Arc::new(Server { session, namespace, token: hex::encode(secret) });
        let routes = Router::new()
            .route("/api/fleet", get(fleet))
            .route("/api/tree", get(tree))
            .route("/api/object", get(object))
            .route("/", get(assets::page))
            .route("/assets/{name}", get(assets::file))
            .layer(from_fn_with_state(server.clone(), auth::guard))
            .with_state(server.clone());
        Ok(Self {
            socket,
            server,
            _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())),
        })
    }

    /// The address of the overview or of one resource, with the token.
    pub fn url(&self, start: Option<&ObjectRef>) -> String {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'/');
        let fragment = start.map(|reference| format!("#/{}", utf8_percent_encode(&id(reference), ESCAPED)));
        format!("http://{}/?token={}{}", self.socket, self.server.token, fragment.unwrap_or_default())
    }
}

/// A status, and why.
type HttpError = (StatusCode, String);

async fn fleet(State(server): State<Arc<Server>>) -> Response {
    lines(overview::updates(server.session.clone(), server.namespace.clone()))
}

async fn tree(State(server): State<Arc<Server>>, uri: Uri) -> Result<Response, HttpError> {
    Ok(lines(graph::updates(server.session.clone(), requested_object(&server.session, &uri).await?)))
}

async fn object(State(server): State<Arc<Server>>, uri: Uri) -> Result<Response, HttpError> {
    let reference = requested_object(&server.session, &uri).await?;
    let detail = detail::read(&server.session, &reference, parameter(&uri, "target").is_some()).await?;
    Ok(([(CONTENT_TYPE, "application/json")], detail.to_string()).into_response())
}

/// One document a line, for as long as the page listens. What feeds it ends with the connection.
fn lines(documents: impl Stream<Item = Value> + Send + 'static) -> Response {
    let body = Body::from_stream(documents.map(|document| Ok::<_, Infallible>(format!("{document}\n"))));
    ([(CONTENT_TYPE, "application/x-ndjson")], body).into_response()
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    form_urlencoded::parse(uri.query()?.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The object that a request's `id` names, in its kind's preferred version.
async fn requested_object(session: &Session, uri: &Uri) -> Result<ObjectRef, HttpError> {
    let malformed = || (StatusCode::BAD_REQUEST, "A resource is named as Kind.group/namespace/name.".to_owned());
    let mut reference = parameter(uri, "id").as_deref().and_then(parse_id).ok_or_else(malformed)?;
    if session.catalog().get(&reference.r#type).is_none() {
        session.rediscover().await.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))?;
    }
    let catalog = session.catalog();
    let unknown = || (StatusCode::NOT_FOUND, format!("The cluster has no kind {}.", qualified_kind(&reference.r#type)));
    reference.r#type = catalog.get(&reference.r#type).ok_or_else(unknown)?.r#type.clone();
    Ok(catalog.normalised(reference))
}
