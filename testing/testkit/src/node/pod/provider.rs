//! A provider shaped like a real one: it acts as its pod's account, and its kind has two versions and a webhook that
//! converts between them.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};

use super::{PACKAGE_PORT, everywhere, server_credentials};
use crate::manifests::{With, part_crd};
use crate::object::{items, text};
use crate::server::{Reply, Server, tls};
use crate::{Client, Object};

const GROUP: &str = "cloud.example.org";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const POLL_INTERVAL: Duration = Duration::from_millis(300);

/// The kind `Gadget`. What the stored `v1` calls `spec.size`, `v2` calls `spec.capacity`.
pub fn gadget_crd() -> Value {
    let crd = part_crd(GROUP, "Gadget");
    let v1 = &crd["spec"]["versions"][0];
    let versions = json!([v1, v1.clone().with(json!({"name": "v2", "storage": false}))]);
    let service = json!({"name": "webhook-service", "namespace": "system", "path": "/convert"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    crd.with(json!({"spec": {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}}))
}

pub(super) fn run(version: &str) -> ! {
    let tls = Arc::new(tls(&server_credentials(), WebPkiClientVerifier::no_client_auth()));
    let handler = Arc::new(|request| review(request).boxed());
    let _webhook = Server::listen(everywhere(PACKAGE_PORT), Some(tls.into()), handler);
    let client = client();
    loop {
        // Its rights may come after it has started.
        if let Err(refusal) = reconcile_all(&client, version) {
            println!("{}", refusal.message);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn client() -> Client {
    let read = |file| fs::read_to_string(format!("{ACCOUNT}/{file}")).unwrap();
    let authority = reqwest::Certificate::from_pem(read("ca.crt").as_bytes()).unwrap();
    let token = (http::header::AUTHORIZATION, format!("Bearer {}", read("token")).parse().unwrap());
    let http = reqwest::Client::builder().tls_certs_only([authority]).default_headers([token].into_iter().collect());
    Client::new(http.build().unwrap(), format!("https://{}", env::var("KUBERNETES_SERVICE_HOST").unwrap()))
}

/// Reports every gadget as ready, with its size and the version of the provider that has seen it.
fn reconcile_all(client: &Client, version: &str) -> Result<(), crate::Refusal> {
    for gadget in items(&client.get_path(&format!("/apis/{GROUP}/v1/gadgets"))?["items"]) {
        let condition = |kind: &str, reason: &str| {
            json!({
                "type": kind, "status": "True", "reason": reason,
                "observedGeneration": gadget.generation(), "lastTransitionTime": gadget["metadata"]["creationTimestamp"],
            })
        };
        let status = json!({
            "conditions": [condition("Ready", "Available"), condition("Synced", "ReconcileSuccess")],
            "atProvider": {"size": gadget["spec"]["size"], "seenBy": version},
        });
        if gadget["status"] != status {
            let namespace = text(&gadget["metadata"]["namespace"]);
            let path = format!("/apis/{GROUP}/v1/namespaces/{namespace}/gadgets/{}/status", gadget.name());
            client.put_path(&path, &gadget.clone().with(json!({"status": status})))?;
        }
    }
    Ok(())
}

async fn review(request: http::Request<Incoming>) -> io::Result<Reply> {
    let body = request.into_body().collect().await.map_err(io::Error::other)?.to_bytes();
    let mut review: Value = serde_json::from_slice(&body)?;
    let request = review["request"].take();
    let converted = items(&request["objects"]).iter().map(|it| convert(it.clone(), &request["desiredAPIVersion"]));
    review["response"] = json!({
        "uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>(),
    });
    let body = tonic::body::Body::new(Full::new(Bytes::from(review.to_string())));
    http::Response::builder().header("content-type", "application/json").body(body).map_err(io::Error::other)
}

fn convert(mut gadget: Value, api_version: &Value) -> Value {
    let (from, to) = if text(api_version).ends_with("/v2") { ("size", "capacity") } else { ("capacity", "size") };
    if let Some(spec) = gadget.get_mut("spec").and_then(Value::as_object_mut)
        && let Some(value) = spec.remove(from)
    {
        spec.insert(to.to_owned(), value);
    }
    gadget["apiVersion"] = api_version.clone();
    gadget
}
