//! An HTTP server that demands a client certificate, on loopback unless it runs in a pod.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use plumb_local::Credentials;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::{RUNTIME, block_on};

pub(crate) type Reply = http::Response<tonic::body::Body>;
/// Answers one request. An error breaks the stream without any reply.
pub(crate) type Handler = Arc<dyn Fn(http::Request<Incoming>) -> BoxFuture<'static, io::Result<Reply>> + Send + Sync>;

/// How many streams kube-apiserver allows on a connection by default.
const API_SERVER_STREAMS: u32 = 100;

/// An extension of every request, which says when its connection was accepted.
#[derive(Clone, Copy)]
pub(crate) struct AcceptedAt(pub(crate) Instant);

/// Dropping it closes the port and every connection.
#[derive(Debug)]
pub(crate) struct Server(JoinHandle<()>);

impl Server {
    pub(crate) fn start(port: u16, credentials: &Credentials, handler: Handler) -> Self {
        Self::listen((Ipv4Addr::LOCALHOST, port).into(), Some(acceptor(credentials)), handler)
    }

    /// Serves with the limit on streams that an API server has.
    pub(crate) fn start_as_api_server(port: u16, credentials: &Credentials, handler: Handler) -> Self {
        let address = (Ipv4Addr::LOCALHOST, port).into();
        Self::listen_with_limit(address, Some(acceptor(credentials)), handler, Some(API_SERVER_STREAMS))
    }

    /// Serves without TLS, as a function that is run with `--insecure`.
    pub(crate) fn start_insecure(port: u16, handler: Handler) -> Self {
        Self::listen((Ipv4Addr::LOCALHOST, port).into(), None, handler)
    }

    /// Serves with no limit on streams, as a gRPC server does.
    pub(crate) fn listen(address: SocketAddr, acceptor: Option<TlsAcceptor>, handler: Handler) -> Self {
        Self::listen_with_limit(address, acceptor, handler, None)
    }

    fn listen_with_limit(
        address: SocketAddr,
        acceptor: Option<TlsAcceptor>,
        handler: Handler,
        max_streams: Option<u32>,
    ) -> Self {
        let listener = block_on(TcpListener::bind(address)).unwrap();
        Self(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(
                    socket,
                    acceptor.clone(),
                    handler.clone(),
                    max_streams,
                    AcceptedAt(Instant::now()),
                ));
            }
        }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.abort();
        let _ = block_on(&mut self.0);
    }
}

async fn serve(
    socket: TcpStream,
    acceptor: Option<TlsAcceptor>,
    handler: Handler,
    max_streams: Option<u32>,
    accepted_at: AcceptedAt,
) {
    let _ = socket.set_nodelay(true);
    let handler: Handler = Arc::new(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(accepted_at);
        handler(request)
    });
    let Some(acceptor) = acceptor else { return answer(socket, handler, max_streams).await };
    if let Ok(stream) = acceptor.accept(socket).await {
        answer(stream, handler, max_streams).await;
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: Handler,
    max_streams: Option<u32>,
) {
    let mut builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(max_streams);
    let service = hyper::service::service_fn(move |request| handler(request));
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

pub(crate) fn acceptor(credentials: &Credentials) -> TlsAcceptor {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(credentials.authority()).unwrap()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
    let mut config = tls(credentials, clients.build().unwrap());
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Arc::new(config).into()
}

pub(crate) fn tls(credentials: &Credentials, clients: Arc<dyn ClientCertVerifier>) -> rustls::ServerConfig {
    let chain = vec![CertificateDer::from_pem_file(credentials.certificate()).unwrap()];
    let key = PrivateKeyDer::from_pem_file(credentials.key()).unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(default_provider().into());
    builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, key)
        .unwrap()
}
