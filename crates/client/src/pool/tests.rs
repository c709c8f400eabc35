use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use futures::future::join_all;
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use super::*;

const MAX_STREAMS: u32 = 3;

/// A server whose responses never end, as those of watches.
#[derive(Default)]
struct Server {
    dials: AtomicUsize,
    is_down: AtomicBool,
    connections: Mutex<JoinSet<()>>,
}

impl Dial for Server {
    async fn dial(&self) -> Result<Connection, BoxError> {
        self.dials.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(Duration::from_millis(1)).await;
        if self.is_down.load(Ordering::SeqCst) {
            return Err("connection refused".into());
        }
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let service = hyper::service::service_fn(async |_| {
            let endless = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>();
            Ok::<_, Infallible>(Response::new(StreamBody::new(endless)))
        });
        let mut builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        let serving = builder.max_concurrent_streams(MAX_STREAMS).serve_connection(TokioIo::new(theirs), service);
        self.connections.lock().spawn(async { drop(serving.await) });
        Connection::handshake(TokioIo::new(ours)).await
    }
}

type Sent = Result<(Response<Incoming>, Arc<Connection>), SendError>;

async fn send_at_once(pool: &Pool, server: &Server, count: usize) -> Vec<Sent> {
    let send = |_| pool.send(Request::get("https://server/").body(Body::empty()).unwrap(), server);
    let all = tokio::time::timeout(Duration::from_secs(60), join_all((0..count).map(send)));
    all.await.expect("a request waits for a stream")
}

#[tokio::test]
async fn requests_fill_as_many_connections_as_the_servers_limit_needs_and_use_them_again() {
    let (pool, server) = (Pool::default(), Server::default());
    for _ in 0..2 {
        assert!(send_at_once(&pool, &server, 10).await.iter().all(Result::is_ok));
        assert_eq!(server.dials.load(Ordering::SeqCst), 4);
    }
}

#[tokio::test]
async fn idle_connections_are_closed_but_for_the_first() {
    let (pool, server) = (Pool::default(), Server::default());
    let mut sent = send_at_once(&pool, &server, 10).await;
    for (_, used) in pool.open.lock().iter_mut() {
        *used -= IDLE_TIMEOUT;
    }
    sent.truncate(4);
    pool.find();
    assert_eq!(pool.open.lock().len(), 2);
}

#[tokio::test]
async fn requests_share_one_failure_to_connect_and_the_next_tries_again() {
    let (pool, server) = (Pool::default(), Server::default());
    let open = send_at_once(&pool, &server, 1).await;
    server.is_down.store(true, Ordering::SeqCst);
    server.connections.lock().abort_all();
    while open.iter().flatten().any(|(_, connection)| !connection.sender.is_closed()) {
        tokio::task::yield_now().await;
    }

    for sent in send_at_once(&pool, &server, 10).await {
        assert!(matches!(sent, Err(SendError::Unsent(_, why)) if why == "connection refused"));
    }
    assert_eq!(server.dials.load(Ordering::SeqCst), 2);
    server.is_down.store(false, Ordering::SeqCst);
    assert!(send_at_once(&pool, &server, 1).await[0].is_ok());
}
