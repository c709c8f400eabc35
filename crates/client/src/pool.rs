//! HTTP/2 connections to one server: as many as it takes for no request to wait for a stream.
//!
//! A server allows so many streams on a connection, by default 100. A request that waits for a slow admission webhook
//! keeps its stream meanwhile, and a watch keeps its own for good.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use parking_lot::Mutex;
use tower::BoxError;

use crate::error::root_cause;

const PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long a connection other than the first stays open after its last use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a new connection is asked whether the server's settings have come. Nothing announces them.
const SETTINGS_POLL: Duration = Duration::from_millis(1);
/// How many connections a request is offered to, if they close before they have sent it.
const MAX_OFFERS: usize = 3;

/// One open connection. Each reference to it besides the pool's stands for a stream in use.
pub(crate) struct Connection {
    sender: SendRequest<Body>,
    max_streams: usize,
}

impl Connection {
    /// Starts HTTP/2 on a socket, and waits for the server to say how many streams it allows.
    pub(crate) async fn handshake(
        socket: impl hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
    ) -> Result<Self, BoxError> {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).initial_max_send_streams(0);
        // Load balancers drop a connection that is quiet for long, some without a word.
        builder.keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL).keep_alive_while_idle(true);
        let (sender, mut driver) = builder.handshake(socket).await?;
        while driver.current_max_send_streams() == 0 {
            if let Ok(ended) = tokio::time::timeout(SETTINGS_POLL, &mut driver).await {
                ended?;
                return Err("the connection was closed".into());
            }
        }
        let max_streams = driver.current_max_send_streams();
        tokio::spawn(driver);
        Ok(Self { sender, max_streams })
    }
}

/// Opens the connections of a [`Pool`].
pub(crate) trait Dial: Sync {
    fn dial(&self) -> impl Future<Output = Result<Connection, BoxError>> + Send;
}

/// Why a request has no response.
pub(crate) enum SendError {
    /// No connection could be opened, so the request has not left.
    Unsent(Box<Request<Body>>, String),
    /// It may have reached the server.
    Broken(hyper::Error),
}

#[derive(Default)]
pub(crate) struct Pool {
    /// The connections, oldest first, each with the time of its last use.
    open: Mutex<Vec<(Arc<Connection>, Instant)>>,
    /// When and why dialling last failed. The lock is held while dialling, so a burst opens no more than it fills.
    last_failure: tokio::sync::Mutex<Option<(Instant, String)>>,
}

impl Pool {
    /// Sends a request. Its stream counts as in use until the connection that is returned with it is dropped.
    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        dialer: &impl Dial,
    ) -> Result<(Response<Incoming>, Arc<Connection>), SendError> {
        let mut offers = 0;
        loop {
            let connection = match self.find_or_dial(dialer).await {
                Ok(connection) => connection,
                Err(why) => return Err(SendError::Unsent(Box::new(request), why)),
            };
            let mut failure = match connection.sender.clone().try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(failure) => failure,
            };
            offers += 1;
            match failure.take_message() {
                Some(unsent) if offers < MAX_OFFERS => request = unsent,
                _ => return Err(SendError::Broken(failure.into_error())),
            }
        }
    }

    async fn find_or_dial(&self, dialer: &impl Dial) -> Result<Arc<Connection>, String> {
        if let Some(connection) = self.find() {
            return Ok(connection);
        }
        let asked = Instant::now();
        let mut last_failure = self.last_failure.lock().await;
        if let Some(connection) = self.find() {
            return Ok(connection);
        }
        // All who waited for one attempt share its failure, or each would wait out a timeout of its own in turn.
        if let Some((_, why)) = last_failure.as_ref().filter(|(failed, _)| *failed > asked) {
            return Err(why.clone());
        }
        // Boxed, or every request's future would have room for a handshake.
        match Box::pin(dialer.dial()).await {
            Ok(connection) => {
                let connection = Arc::new(connection);
                self.open.lock().push((connection.clone(), Instant::now()));
                Ok(connection)
            }
            Err(error) => {
                let why = root_cause(&*error);
                *last_failure = Some((Instant::now(), why.clone()));
                Err(why)
            }
        }
    }

    /// The oldest connection with a free stream. The newest so fall idle after a burst, and are closed.
    fn find(&self) -> Option<Arc<Connection>> {
        let streams = |connection: &Arc<Connection>| Arc::strong_count(connection) - 1;
        let mut open = self.open.lock();
        open.retain(|(connection, _)| !connection.sender.is_closed());
        while let [_, .., (newest, used)] = open.as_slice()
            && streams(newest) == 0
            && used.elapsed() > IDLE_TIMEOUT
        {
            open.pop();
        }
        let (connection, used) =
            open.iter_mut().find(|(connection, _)| streams(connection) < connection.max_streams)?;
        *used = Instant::now();
        Some(connection.clone())
    }
}
