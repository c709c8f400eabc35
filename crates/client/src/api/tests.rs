use std::convert::Infallible;

use kube::client::Body;

use super::*;
use crate::{Cluster, ResourceVersion};

type Log = Arc<Mutex<Vec<String>>>;

/// A client for Leases, whose server gives these responses in turn and logs what it is asked.
fn leases(responses: Vec<(u16, String)>) -> (Cluster, Api, Log) {
    let log = Log::default();
    let requests = log.clone();
    let mut responses = responses.into_iter();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        requests.lock().push(format!("{} {}", request.method(), request.uri()));
        let (code, body) = responses.next().unwrap();
        let response = http::Response::builder().status(code).body(Body::from(body.into_bytes())).unwrap();
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let cluster = Cluster::from(kube::Client::new(server, "default"));
    let r#type = TypeRef::new("coordination.k8s.io/v1", "Lease");
    let resource = Resource { r#type, plural: "leases".into(), is_namespaced: true, ..Resource::default() };
    let api = cluster.api_for(Arc::new(resource));
    (cluster, api, log)
}

fn lease(name: &str, version: &str) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": version}})
}

fn page(name: &str, token: &str) -> (u16, String) {
    (200, json!({"metadata": {"resourceVersion": "9", "continue": token}, "items": [lease(name, "1")]}).to_string())
}

#[tokio::test]
async fn a_closed_gate_stops_a_write_to_any_lease_but_the_elections() {
    let (cluster, api, log) = leases(vec![(201, lease("composed", "1").to_string())]);
    cluster.write_gate().open_until(Instant::now());
    let refusal = api.create(&lease("composed", "")).await.unwrap_err();
    assert_eq!(refusal.to_string(), "this replica is not the leader, and may not write");
    assert!(log.lock().is_empty());
    api.bypassing_write_gate().create(&lease("leader", "")).await.unwrap();
}

#[tokio::test]
async fn a_list_follows_its_pages_and_starts_again_in_one_piece_if_they_expire() {
    let names = async |responses| {
        let (_, api, log) = leases(responses);
        let params = ListParams { labels: "a=b".into(), page_size: Some(1), ..ListParams::default() };
        let (objects, version) = api.snapshot(&params).await.unwrap();
        assert_eq!(&*version.0, "9");
        let names: String = objects.iter().map(|object| object.key().name()).collect();
        (names, log.lock().pop().unwrap())
    };
    let path = "GET /apis/coordination.k8s.io/v1/leases";
    assert_eq!(
        names(vec![page("b", "next"), page("a", "")]).await,
        ("ab".into(), format!("{path}?limit=1&labelSelector=a%3Db&continue=next"))
    );
    assert_eq!(
        names(vec![page("b", "next"), (410, String::new()), page("a", "")]).await,
        ("a".into(), format!("{path}?limit=0&labelSelector=a%3Db&continue="))
    );
}

#[tokio::test]
async fn a_watch_decodes_each_line_and_fails_on_an_error_event() {
    let mut lines = String::new();
    for (r#type, version) in [("ADDED", "1"), ("BOOKMARK", "2"), ("DELETED", "3")] {
        lines += &format!("{}\n\n", json!({"type": r#type, "object": lease("a", version)}));
    }
    lines += &format!("{}\n", json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}));
    let (_, api, _) = leases(vec![(200, lines)]);
    let mut watch = api.watch(&ListParams::default(), &ResourceVersion::default(), None).await.unwrap();
    assert!(matches!(watch.next().await, Ok(Some(WatchEvent::Changed(_)))));
    assert!(matches!(watch.next().await, Ok(Some(WatchEvent::Bookmark(version))) if &*version.0 == "2"));
    assert!(matches!(watch.next().await, Ok(Some(WatchEvent::Deleted(_)))));
    assert!(watch.next().await.unwrap_err().has_code(StatusCode::GONE));
    assert!(matches!(watch.next().await, Ok(None)));
}
