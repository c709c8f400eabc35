//! An OpenTelemetry collector: it takes spans by OTLP over gRPC, with mutual TLS.

use std::future::{Ready, ready};
use std::sync::Arc;

use futures::FutureExt;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use parking_lot::Mutex;
use plumb_local::Credentials;
use tonic::Status;
use tonic::server::{Grpc, UnaryService};
use tonic_prost::ProstCodec;

use crate::server::{Reply, Server};

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

/// A span that has arrived. Its ids are in hexadecimal, as in a `traceparent` header.
#[derive(Clone, Debug)]
pub struct Span {
    /// What it is called.
    pub name: String,
    /// Its trace.
    pub trace: String,
    /// Its own id.
    pub id: String,
    /// Its parent's, or nothing for a root.
    pub parent: String,
    /// Whether its status is an error.
    pub has_failed: bool,
    attributes: Vec<KeyValue>,
}

impl Span {
    /// A text attribute, of the span or of the process that sent it.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        let value = self.attributes.iter().find(|it| it.key == key)?.value.as_ref()?.value.as_ref()?;
        if let Value::StringValue(text) = value { Some(text) } else { None }
    }
}

/// A collector of one test.
pub struct Collector {
    /// Where it listens.
    pub url: String,
    exports: Exports,
    _server: Server,
}

impl Collector {
    /// Listens on loopback, for clients with the same credentials.
    pub fn start(credentials: &Credentials) -> Self {
        let (port, exports) = (plumb_local::free_port().unwrap(), Exports::default());
        let service = exports.clone();
        let handler = Arc::new(move |request| service.clone().answer(request).map(Ok).boxed());
        Self { url: format!("https://127.0.0.1:{port}"), exports, _server: Server::start(port, credentials, handler) }
    }

    /// Every span so far.
    pub fn spans(&self) -> Vec<Span> {
        let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut spans = Vec::new();
        for sent in self.exports.0.lock().iter().flat_map(|export| &export.resource_spans) {
            let shared = sent.resource.iter().flat_map(|resource| &resource.attributes);
            spans.extend(sent.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
                name: span.name.clone(),
                trace: hex(&span.trace_id),
                id: hex(&span.span_id),
                parent: hex(&span.parent_span_id),
                has_failed: span.status.as_ref().is_some_and(|it| it.code().as_str_name() == "STATUS_CODE_ERROR"),
                attributes: span.attributes.iter().chain(shared.clone()).cloned().collect(),
            }));
        }
        spans
    }

    /// Whether any field of anything that was sent holds this text.
    pub fn has_heard(&self, text: &str) -> bool {
        format!("{:?}", self.exports.0.lock()).contains(text)
    }
}

#[derive(Clone, Default)]
struct Exports(Arc<Mutex<Vec<ExportTraceServiceRequest>>>);

impl Exports {
    async fn answer(self, request: http::Request<hyper::body::Incoming>) -> Reply {
        if request.uri().path() != EXPORT {
            return Status::unimplemented("unknown service").into_http();
        }
        Grpc::new(ProstCodec::default()).unary(self, request).await
    }
}

impl UnaryService<ExportTraceServiceRequest> for Exports {
    type Response = ExportTraceServiceResponse;
    type Future = Ready<Result<tonic::Response<Self::Response>, Status>>;

    fn call(&mut self, request: tonic::Request<ExportTraceServiceRequest>) -> Self::Future {
        self.0.lock().push(request.into_inner());
        ready(Ok(ExportTraceServiceResponse::default().into()))
    }
}
