//! The way from `plumb-aws` to moto, on which a test supplies what moto lacks: errors, delays and states in between.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{HeaderMap, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Moto, elements};
use crate::object::text;
use crate::{RUNTIME, block_on, until};

/// What a script makes of a call. `None` hangs up.
type Play = dyn Fn(&Exchange) -> Option<Answer> + Send + Sync;

/// One call on its way.
#[derive(Clone)]
pub struct Exchange {
    /// Such as `CreateQueue`. Those of S3 are named by method and subresource, such as `PutBucketPolicy`.
    pub operation: String,
    /// The request's body.
    pub body: String,
    head: http::request::Parts,
    moto: &'static Moto,
}

/// What the caller hears.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    pub body: String,
    headers: HeaderMap,
}

impl Answer {
    /// A success that moto had no part in.
    pub fn ok(body: impl Into<String>) -> Self {
        Self { status: 200, body: body.into(), headers: HeaderMap::new() }
    }

    /// This answer with some text of its body replaced.
    #[must_use]
    pub fn replacing(self, old: &str, new: &str) -> Self {
        Self { body: self.body.replace(old, new), ..self }
    }
}

impl Exchange {
    fn new(head: http::request::Parts, body: &[u8], moto: &'static Moto) -> Self {
        let body = String::from_utf8_lossy(body).into_owned();
        let target = head.headers.get("x-amz-target").and_then(|target| target.to_str().ok()?.rsplit('.').next());
        let action = || body.strip_prefix("Action=")?.split('&').next();
        let operation = target.or_else(action).map_or_else(|| s3_operation(&head), str::to_owned);
        Self { operation, body, head, moto }
    }

    /// All that it takes to make the call again.
    pub(crate) fn record(&self) -> Value {
        let mut headers =
            json!({"authorization": format!("AWS4-HMAC-SHA256 Credential={}, Signature=0", self.scope())});
        for name in ["host", "content-type", "x-amz-target"] {
            if let Some(value) = self.head.headers.get(name) {
                headers[name] = value.to_str().unwrap().into();
            }
        }
        json!({"method": self.head.method.as_str(), "target": self.target(), "headers": headers, "body": self.body})
    }

    pub(crate) fn from_record(record: &Value) -> Self {
        let mut request = http::Request::builder().method(text(&record["method"])).uri(text(&record["target"]));
        for (name, value) in record["headers"].as_object().unwrap() {
            request = request.header(name, text(value));
        }
        Self::new(request.body(()).unwrap().into_parts().0, text(&record["body"]).as_bytes(), Moto::get())
    }

    /// The path and the query.
    pub fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |target| target.as_str())
    }

    /// The access key, date, region and service that it was signed for, joined by slashes.
    pub fn scope(&self) -> &str {
        let signature = self.head.headers[header::AUTHORIZATION].to_str().unwrap();
        signature.split_once("Credential=").unwrap().1.split(',').next().unwrap()
    }

    /// Lets moto carry it out.
    pub fn perform(&self) -> Answer {
        let Self { head, moto, .. } = self;
        let request = moto.http.request(head.method.clone(), format!("{}{}", moto.url, self.target()));
        let answer = block_on(async {
            let answer = request.headers(head.headers.clone()).body(self.body.clone()).send().await.unwrap();
            let (status, mut headers) = (answer.status().as_u16(), answer.headers().clone());
            for name in [header::CONNECTION, header::CONTENT_LENGTH, header::TRANSFER_ENCODING] {
                headers.remove(name);
            }
            Answer { status, headers, body: answer.text().await.unwrap() }
        });
        // S3 keeps the tags that a bucket is created with, and moto drops them.
        if let ("CreateBucket", 200, [tags]) = (&*self.operation, answer.status, &elements(&self.body, "Tags")[..]) {
            let target = format!("{}?tagging", head.uri.path().trim_matches('/'));
            moto.s3("PUT", &target, &format!("<Tagging><TagSet>{tags}</TagSet></Tagging>")).unwrap();
        }
        answer
    }

    /// An error, in the protocol of the call's service.
    pub fn refuse(&self, status: u16, code: &str) -> Answer {
        let error = format!("<Error><Code>{code}</Code><Message>scripted</Message></Error>");
        let body = match self.scope().split('/').nth(3) {
            Some("sqs" | "dynamodb") => json!({"__type": code, "message": "scripted"}).to_string(),
            Some("s3") => error,
            Some("ec2") => format!("<Response><Errors>{error}</Errors></Response>"),
            _ => format!("<ErrorResponse>{error}</ErrorResponse>"),
        };
        Answer { status, ..Answer::ok(body) }
    }

    pub(crate) fn mutates(&self) -> bool {
        !["AssumeRole", "Describe", "Get", "List"].iter().any(|verb| self.operation.starts_with(verb))
    }
}

fn s3_operation(head: &http::request::Parts) -> String {
    let titled =
        |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest).unwrap_or_default();
    let mut query = head.uri.query().unwrap_or_default().split('&');
    let part = query.find(|pair| !pair.trim_end_matches('=').contains('=')).unwrap_or_default().trim_end_matches('=');
    let name = format!("{}Bucket{}", titled(&head.method.as_str().to_lowercase()), titled(part));
    if name == "PutBucket" { "CreateBucket".into() } else { name }
}

struct Rule {
    prefix: String,
    limit: usize,
    hits: AtomicUsize,
    play: Box<Play>,
}

#[derive(Default)]
struct State {
    calls: Vec<Exchange>,
    rules: Vec<Arc<Rule>>,
}

impl State {
    /// Notes a call, and returns the first rule that is for it and has not reached its limit.
    fn record(&mut self, call: &Exchange) -> Option<Arc<Rule>> {
        self.calls.push(call.clone());
        for rule in self.rules.iter().filter(|rule| call.operation.starts_with(&rule.prefix)) {
            let earlier_hits = rule.hits.fetch_add(1, Ordering::SeqCst);
            if earlier_hits < rule.limit {
                return Some(rule.clone());
            }
        }
        None
    }
}

/// A script in force. Dropping it lifts it.
#[must_use = "dropping a script lifts it"]
pub struct Script {
    rule: Arc<Rule>,
    state: Arc<Mutex<State>>,
}

impl Script {
    /// Waits until it has met so many calls.
    #[track_caller]
    pub fn await_hits(&self, count: usize) {
        until("the script has met the calls", || self.rule.hits.load(Ordering::SeqCst) >= count);
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.state.lock().rules.retain(|rule| !Arc::ptr_eq(rule, &self.rule));
    }
}

/// It keeps its port until the process ends, so that what a test leaves behind can never call a stranger.
pub struct AwsProxy {
    /// Where it listens.
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl AwsProxy {
    pub(crate) fn start(moto: &'static Moto) -> Self {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = proxy.state.clone();
        RUNTIME.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let state = state.clone();
                let service = hyper::service::service_fn(move |request| handle(request, state.clone(), moto));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        proxy
    }

    /// Hands the calls whose operation starts with `prefix` to `play`, which may block. `None` hangs up.
    pub fn script(&self, prefix: &str, play: impl Fn(&Exchange) -> Option<Answer> + Send + Sync + 'static) -> Script {
        self.script_next(usize::MAX, prefix, play)
    }

    /// Hands only the next `limit` calls whose operation starts with `prefix` to `play`.
    pub fn script_next(
        &self,
        limit: usize,
        prefix: &str,
        play: impl Fn(&Exchange) -> Option<Answer> + Send + Sync + 'static,
    ) -> Script {
        let rule = Arc::new(Rule { prefix: prefix.into(), limit, hits: AtomicUsize::new(0), play: Box::new(play) });
        self.state.lock().rules.push(rule.clone());
        Script { rule, state: self.state.clone() }
    }

    /// Refuses the calls whose operation starts with `prefix`.
    pub fn refuse(&self, prefix: &str, status: u16, code: &'static str) -> Script {
        self.script(prefix, move |call| Some(call.refuse(status, code)))
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<Exchange> {
        self.state.lock().calls.clone()
    }

    /// The operations of the calls so far that would change something.
    pub fn mutations(&self) -> Vec<String> {
        self.calls().into_iter().filter(Exchange::mutates).map(|call| call.operation).collect()
    }

    /// Forgets the calls so far.
    pub fn clear(&self) {
        self.state.lock().calls.clear();
    }
}

async fn handle(
    request: http::Request<Incoming>,
    state: Arc<Mutex<State>>,
    moto: &'static Moto,
) -> io::Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let call = Exchange::new(head, &body.collect().await.map_err(io::Error::other)?.to_bytes(), moto);
    let rule = state.lock().record(&call);
    let play = move || rule.map_or_else(|| Some(call.perform()), |rule| (rule.play)(&call));
    let answer = tokio::task::spawn_blocking(play).await?.ok_or_else(|| io::Error::other("the script hangs up"))?;
    let mut reply = http::Response::new(Full::from(answer.body));
    *reply.status_mut() = answer.status.try_into().map_err(io::Error::other)?;
    *reply.headers_mut() = answer.headers;
    Ok(reply)
}
