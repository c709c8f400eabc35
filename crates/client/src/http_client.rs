//! The HTTP client for an API server: kube's credentials and TLS settings, over connections of our own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::uri::Scheme;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Either};
use hyper::body::{Body as HttpBody, Incoming};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client as LegacyClient;
use hyper_util::client::legacy::connect::{Connection as _, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::pool::{Connection, Dial, Pool, SendError};

/// How long it may take to open a connection, with its handshakes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The extension that marks a request as a watch.
#[derive(Clone, Copy)]
pub(crate) struct IsWatch;

/// A client that has made no connection yet. Each is served by the runtime of the request that opens it.
pub(crate) fn new(config: &Config) -> Result<Client, BoxError> {
    if config.proxy_url.is_some() {
        // Only kube's own connector can tunnel through a proxy, and it speaks only HTTP/1.1.
        let mut config = config.clone();
        config.default_retry = false;
        return Ok(Client::try_from(config)?);
    }
    let server = Arc::new(Server::new(config)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| server.clone().send(request));
    Ok(Client::new(service, &config.default_namespace))
}

struct Server {
    url: Uri,
    connector: HttpsConnector<HttpConnector>,
    requests: Pool,
    /// Streams share their connection's flow control, so events that are yet to be read would hold up responses.
    watches: Pool,
    /// Whether the server, or a proxy before it, does not speak HTTP/2.
    lacks_http2: AtomicBool,
    /// For such a server. It opens a connection for each request in flight.
    http1: LegacyClient<HttpsConnector<HttpConnector>, Body>,
}

impl Server {
    fn new(config: &Config) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
        if let Some(name) = &config.tls_server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let connector = tls.enable_all_versions().wrap_connector(tcp);
        Ok(Self {
            url: config.cluster_url.clone(),
            requests: Pool::default(),
            watches: Pool::default(),
            lacks_http2: AtomicBool::new(config.cluster_url.scheme() == Some(&Scheme::HTTP)),
            http1: LegacyClient::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector.clone()),
            connector,
        })
    }

    async fn send(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<Either<impl HttpBody<Data = bytes::Bytes, Error = hyper::Error>, Incoming>>, BoxError> {
        let lacks_http2 = || self.lacks_http2.load(Ordering::Relaxed);
        if !lacks_http2() {
            let pool = if request.extensions().get::<IsWatch>().is_some() { &self.watches } else { &self.requests };
            match pool.send(request, &*self).await {
                Ok((response, connection)) => return Ok(response.map(|body| Either::Left(holding(body, connection)))),
                Err(SendError::Unsent(unsent, _)) if lacks_http2() => request = *unsent,
                Err(SendError::Unsent(_, why)) => return Err(why.into()),
                Err(SendError::Broken(error)) => return Err(error.into()),
            }
        }
        Ok(self.http1.request(request).await?.map(Either::Right))
    }
}

impl Dial for Server {
    async fn dial(&self) -> Result<Connection, BoxError> {
        let connect = async {
            let socket = self.connector.clone().oneshot(self.url.clone()).await?;
            if !socket.connected().is_negotiated_h2() {
                self.lacks_http2.store(true, Ordering::Relaxed);
                return Err("the server does not speak HTTP/2".into());
            }
            Connection::handshake(socket).await
        };
        let late = |_| Err(format!("no connection within {CONNECT_TIMEOUT:?}").into());
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await.unwrap_or_else(late)
    }
}

/// A body that counts as a stream of its connection until it is dropped.
fn holding(body: Incoming, connection: Arc<Connection>) -> impl HttpBody<Data = bytes::Bytes, Error = hyper::Error> {
    body.map_frame(move |frame| {
        let _held = &connection;
        frame
    })
}
