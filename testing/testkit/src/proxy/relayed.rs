//! One request on its way through a proxy to the API server.

use std::io;
use std::time::Instant;

use bytes::Bytes;
use http::{Method, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tonic::body::Body;

use crate::Client;
use crate::server::{AcceptedAt, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Read,
    Watch,
    Write,
    StatusWrite,
}

pub(crate) struct Relayed {
    pub(crate) kind: RequestKind,
    pub(crate) body: Bytes,
    head: http::request::Parts,
}

impl Relayed {
    pub(crate) async fn read(request: http::Request<Incoming>) -> io::Result<Self> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let mut request = Self { kind: RequestKind::Read, head, body };
        request.kind = match *request.method() {
            Method::GET if matches!(request.parameter("watch"), "true" | "1") => RequestKind::Watch,
            Method::GET => RequestKind::Read,
            _ if request.path().ends_with("/status") => RequestKind::StatusWrite,
            _ => RequestKind::Write,
        };
        Ok(request)
    }

    pub(crate) fn method(&self) -> &Method {
        &self.head.method
    }

    pub(crate) fn connected_at(&self) -> Instant {
        self.head.extensions.get::<AcceptedAt>().expect("the server sets it").0
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// The plural with any subresource, as in `apps-status`, and the object's name. Either may be empty.
    pub(crate) fn address(&self) -> (String, String) {
        let root = if self.path().starts_with("/api/") { 3 } else { 4 };
        let segments: Vec<&str> = self.path().split('/').skip(root).collect();
        let (["namespaces", _, inner @ ..] | inner) = &segments[..];
        match *if inner.is_empty() { &segments[..] } else { inner } {
            [] => Default::default(),
            [plural] => (plural.into(), String::new()),
            [plural, name] => (plural.into(), name.into()),
            [plural, name, part, ..] => (format!("{plural}-{part}"), name.into()),
        }
    }

    /// The value of a query parameter, which is empty if the query lacks it.
    pub(crate) fn parameter(&self, name: &str) -> &str {
        let mut pairs = self.head.uri.query().unwrap_or_default().split('&');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    /// Changes a parameter that the query has.
    pub(crate) fn set_parameter(&mut self, name: &str, value: &str) {
        let old = format!("{name}={}", self.parameter(name));
        self.head.uri = self.head.uri.to_string().replacen(&old, &format!("{name}={value}"), 1).parse().unwrap();
    }

    /// Whether it is a write, and no dry run.
    pub(crate) fn changes_something(&self) -> bool {
        self.method() != Method::GET && self.parameter("dryRun").is_empty()
    }

    pub(crate) async fn forward(&self, upstream: &Client) -> io::Result<reqwest::Response> {
        let target = self.head.uri.path_and_query().map_or("/", |target| target.as_str());
        let onward = upstream.request(self.method().clone(), target).headers(self.head.headers.clone());
        onward.body(self.body.clone()).send().await.map_err(io::Error::other)
    }
}

/// A reply with the status and the headers of the server's.
pub(crate) fn reply_like(answer: &reqwest::Response) -> http::Response<()> {
    let mut reply = http::Response::new(());
    *reply.status_mut() = answer.status();
    *reply.headers_mut() = answer.headers().clone();
    reply.headers_mut().remove(header::TRANSFER_ENCODING);
    reply
}

pub(crate) fn refusal(code: u16) -> Reply {
    json_reply(code, &failure(code))
}

/// Tells a watch that its resource version is too old.
pub(crate) fn expired_watch() -> Reply {
    json_reply(200, &json!({"type": "ERROR", "object": failure(410)}))
}

fn failure(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    let message = "a fault injected by the test";
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn json_reply(code: u16, body: &Value) -> Reply {
    let reply = http::Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    reply.body(Body::new(Full::new(Bytes::from(format!("{body}\n"))))).unwrap()
}
