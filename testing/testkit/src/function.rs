//! A composition function made from a closure, served over gRPC with mutual TLS.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use parking_lot::Mutex;
use plumb_function::protocol::{Request, Response};
use plumb_local::Credentials;
use serde_json::{Value, json};
use tonic::Status;
use tonic::server::{Grpc, UnaryService};
use tonic_prost::ProstCodec;

use crate::Call;
use crate::server::{Handler, Reply, Server};

/// The one version of the protocol that a function serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The current one.
    V1,
    /// That of older SDKs.
    V1Beta1,
}

impl Protocol {
    fn path(self) -> &'static str {
        match self {
            Self::V1 => "/apiextensions.fn.proto.v1.FunctionRunnerService/RunFunction",
            Self::V1Beta1 => "/apiextensions.fn.proto.v1beta1.FunctionRunnerService/RunFunction",
        }
    }
}

/// A function of one test.
pub struct TestFunction {
    /// The name by which a Composition refers to it.
    pub name: String,
    port: u16,
    credentials: Option<Credentials>,
    service: Service,
    server: Mutex<Option<Server>>,
}

impl TestFunction {
    pub(crate) fn new(
        name: String,
        credentials: Option<Credentials>,
        protocol: Protocol,
        logic: impl Fn(&mut Call) + Send + Sync + 'static,
    ) -> Self {
        let service = Service { protocol, logic: Arc::new(logic), state: Arc::default() };
        let function =
            Self { name, port: plumb_local::free_port().unwrap(), credentials, service, server: None.into() };
        function.start();
        function
    }

    /// Serves without TLS and without a cluster, as on its author's workstation.
    pub fn insecure(logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Self {
        Self::new("insecure".into(), None, Protocol::V1, logic)
    }

    /// Serves without a cluster, with a certificate that something else has issued.
    pub fn with_credentials(credentials: Credentials, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Self {
        Self::new("own".into(), Some(credentials), Protocol::V1, logic)
    }

    /// Its `host:port`.
    pub fn endpoint(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The Function that points at it, through `plumbline.dev/endpoint`.
    pub(crate) fn manifest(&self) -> Value {
        json!({
            "apiVersion": "pkg.crossplane.io/v1",
            "kind": "Function",
            "metadata": {"name": self.name, "annotations": {"plumbline.dev/endpoint": self.endpoint()}},
            "spec": {"package": format!("registry.invalid/test/{}:v1", self.name)},
        })
    }

    /// Closes its port and its connections.
    pub fn stop(&self) {
        self.server.lock().take();
    }

    /// Serves again, on the same port.
    pub fn start(&self) {
        let handler = self.service.clone().into_handler();
        *self.server.lock() = Some(match &self.credentials {
            Some(credentials) => Server::start(self.port, credentials, handler),
            None => Server::start_insecure(self.port, handler),
        });
    }

    /// Answers every call with this gRPC status, or normally again after `None`.
    pub fn fail_with(&self, status: Option<(tonic::Code, &str)>) {
        self.service.state.lock().failure = status.map(|(code, message)| Status::new(code, message));
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.service.state.lock().requests.clone()
    }

    /// The `traceparent` header of each request that had one.
    pub fn trace_parents(&self) -> Vec<String> {
        self.service.state.lock().trace_parents.clone()
    }

    /// Forgets the requests so far.
    pub fn forget(&self) {
        self.service.state.lock().requests.clear();
    }

    /// How many requests there were.
    pub fn calls(&self) -> usize {
        self.service.state.lock().requests.len()
    }
}

/// Answers a function's calls, for a server of the caller's own.
pub(crate) fn handler(logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Handler {
    Service { protocol: Protocol::V1, logic: Arc::new(logic), state: Arc::default() }.into_handler()
}

#[derive(Clone)]
struct Service {
    protocol: Protocol,
    logic: Arc<dyn Fn(&mut Call) + Send + Sync>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    trace_parents: Vec<String>,
    failure: Option<Status>,
}

impl Service {
    fn into_handler(self) -> Handler {
        Arc::new(move |request| self.clone().answer(request).map(Ok).boxed())
    }

    async fn answer(self, request: http::Request<Incoming>) -> Reply {
        if request.uri().path() != self.protocol.path() {
            return Status::unimplemented("unknown service").into_http();
        }
        Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX).unary(self, request).await
    }
}

impl UnaryService<Request> for Service {
    type Response = Response;
    type Future = BoxFuture<'static, Result<tonic::Response<Response>, Status>>;

    fn call(&mut self, request: tonic::Request<Request>) -> Self::Future {
        let mut state = self.state.lock();
        if let Some(parent) = request.metadata().get("traceparent") {
            state.trace_parents.push(parent.to_str().unwrap().to_owned());
        }
        let request = request.into_inner();
        state.requests.push(request.clone());
        if let Some(failure) = state.failure.clone() {
            return std::future::ready(Err(failure)).boxed();
        }
        let logic = self.logic.clone();
        // The logic may block at a gate.
        let run = tokio::task::spawn_blocking(move || {
            let mut call = Call { response: Response::to(&request), request };
            logic(&mut call);
            call.response.into()
        });
        run.map(|outcome| outcome.map_err(|panic| Status::internal(panic.to_string()))).boxed()
    }
}
