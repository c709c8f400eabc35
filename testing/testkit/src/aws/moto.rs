//! moto, and a client for it that shares no code with the program under test.

use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::sync::OnceLock;

use http::Method;
use plumb_local::Process;
use serde_json::Value;

use super::REGION;
use crate::{Scratch, block_on, until};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/moto");

/// The imitation of AWS that all tests share. A call that it refuses gives its answer as the error.
pub struct Moto {
    /// Where it listens.
    pub url: String,
    pub(super) http: reqwest::Client,
    _process: Process,
    _scratch: Scratch,
}

impl Moto {
    /// Installs and starts it on first use.
    pub fn get() -> &'static Self {
        static MOTO: OnceLock<Moto> = OnceLock::new();
        MOTO.get_or_init(Self::start)
    }

    fn start() -> Self {
        let installed = Command::new(SCRIPT).output().unwrap();
        assert!(
            installed.status.success(),
            "scripts/moto cannot install moto: {}",
            String::from_utf8_lossy(&installed.stderr)
        );
        let (scratch, port) = (Scratch::default(), plumb_local::free_port().unwrap());
        let mut process =
            Process::spawn("moto", Command::new(SCRIPT).arg(port.to_string()), scratch.join("moto.log")).unwrap();
        until("moto listens", || {
            process.check().unwrap_or_else(|error| panic!("{error}"));
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        let http = block_on(async { reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() });
        Self { url: format!("http://127.0.0.1:{port}"), http, _process: process, _scratch: scratch }
    }

    /// A call to SQS.
    pub fn sqs(&self, operation: &str, input: Value) -> Result<Value, String> {
        self.json("sqs", &format!("AmazonSQS.{operation}"), &input)
    }

    /// A call to DynamoDB.
    pub fn dynamodb(&self, operation: &str, input: Value) -> Result<Value, String> {
        self.json("dynamodb", &format!("DynamoDB_20120810.{operation}"), &input)
    }

    /// A call to SNS, IAM or EC2. The answer is XML.
    pub fn query(&self, service: &str, operation: &str, parameters: &[(&str, &str)]) -> Result<String, String> {
        let mut url = reqwest::Url::parse(&self.url).unwrap();
        url.query_pairs_mut().append_pair("Action", operation).extend_pairs(parameters);
        let request = self.http.post(&self.url).header("content-type", "application/x-www-form-urlencoded");
        send(service, request.body(url.query().unwrap().to_owned()))
    }

    /// A call to S3, with a target such as `bucket?tagging`.
    pub fn s3(&self, method: &str, target: &str, body: &str) -> Result<String, String> {
        let request = self.http.request(method.parse::<Method>().unwrap(), format!("{}/{target}", self.url));
        send("s3", request.header("content-type", "application/xml").body(body.to_owned()))
    }

    fn json(&self, service: &str, target: &str, input: &Value) -> Result<Value, String> {
        let request = self.http.post(&self.url).header("content-type", "application/x-amz-json-1.0");
        let answer = send(service, request.header("x-amz-target", target).body(input.to_string()))?;
        Ok(serde_json::from_str(&answer).unwrap_or_default())
    }
}

/// moto checks no signature, and takes the service and the region from its scope.
fn send(service: &str, request: reqwest::RequestBuilder) -> Result<String, String> {
    let scope = format!("AWS4-HMAC-SHA256 Credential=dummy/20260101/{REGION}/{service}/aws4_request, Signature=0");
    block_on(async {
        let answer = request.header("authorization", scope).send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        if status.is_success() { Ok(text) } else { Err(text) }
    })
}

/// The content of each XML element with this name.
pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(start.as_str()).skip(1).filter_map(|rest| Some(rest.split_once(&end)?.0)).collect()
}
