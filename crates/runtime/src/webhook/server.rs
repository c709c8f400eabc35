//! Serves one validator over HTTPS.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{Admission, Drain, Validator};
use crate::executor::preemptible;

/// A review holds an object at most twice, and the API server takes none above 3 MiB.
const MAX_BODY_BYTES: usize = 8 * 1024 * 1024;
/// The API server waits no longer than this for a webhook, unless told to.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that we never close one that it is about to use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

type Identity = watch::Receiver<Option<Arc<ServerConfig>>>;

pub(super) async fn run(mut listener: TcpListener, identity: Identity, validator: impl Validator, drain: Arc<Drain>) {
    let validator = Arc::new(validator);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            // Unlike tokio's, it waits out errors such as a lack of file descriptors.
            (socket, _) = axum::serve::Listener::accept(&mut listener) => {
                connections.spawn(preemptible(serve(socket, identity.clone(), validator.clone(), drain.clone())));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve(socket: TcpStream, mut identity: Identity, validator: Arc<impl Validator>, drain: Arc<Drain>) {
    drop(socket.set_nodelay(true));
    // A replica that has just started holds the connection until it has read the Secret.
    let handshake = async {
        let config = identity.wait_for(Option::is_some).await.ok()?.clone()?;
        TlsAcceptor::from(config).accept(socket).await.ok()
    };
    let Ok(Some(stream)) = timeout(REQUEST_TIMEOUT, handshake).await else { return };
    let service = service_fn(|request| async {
        drain.note_call();
        let mut response = respond(&*validator, request).await;
        // A connection stays with its pod, so the API server finds another replica only with a new one.
        if drain.has_begun() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    drop(
        http.timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service)
            .await,
    );
}

async fn respond<V: Validator>(validator: &V, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let (status, content_type, body) = match read(request, V::PATH).await {
        Ok(admission) => {
            let answer = admission.answer(validator.validate(&admission).await);
            (StatusCode::OK, "application/json", answer.to_string())
        }
        Err((status, why)) => (status, "text/plain; charset=utf-8", why),
    };
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

async fn read(request: Request<Incoming>, path: &str) -> Result<Admission, (StatusCode, String)> {
    if (request.method(), request.uri().path()) != (&Method::POST, path) {
        return Err((StatusCode::NOT_FOUND, format!("there is only POST {path}")));
    }
    let bad = |why: String| (StatusCode::BAD_REQUEST, format!("expected an AdmissionReview of at most 8 MiB: {why}"));
    let body = timeout(REQUEST_TIMEOUT, Limited::new(request.into_body(), MAX_BODY_BYTES).collect()).await;
    let body = body.map_err(|late| bad(late.to_string()))?.map_err(|error| bad(error.to_string()))?;
    Admission::read(&body.to_bytes()).map_err(|error| bad(error.to_string()))
}
