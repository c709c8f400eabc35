use plumb_client::Key;
use serde_json::json;

use super::*;
use crate::testing::{API_VERSION, FakeServer};

fn thing(spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "Thing", "metadata": {"name": "a"}, "spec": spec})
}

fn request<'a>(server: &'a FakeServer, desired: &'a Value) -> ApplyRequest<'a> {
    ApplyRequest { api: &server.api, manager: "us", status: false, desired }
}

/// A server that has had `desired` applied, and a cache that knows it.
async fn after_applying(desired: &Value) -> (FakeServer, ApplyCache) {
    let server = FakeServer::with(&[]).await;
    let cache = ApplyCache::default();
    cache.applied(request(&server, desired), &server.api.apply("us", desired).await.unwrap());
    assert_eq!(server.writes(), ["apply"]);
    (server, cache)
}

async fn would_change(cache: &ApplyCache, server: &FakeServer, desired: &Value) -> bool {
    let live = server.api.get(&Key::named("a")).await.unwrap().unwrap();
    cache.would_change(request(server, desired), &live).await.unwrap()
}

#[tokio::test]
async fn managed_fields_spare_an_apply_even_after_a_restart() {
    let desired = thing(json!({"size": 1}));
    let (server, _) = after_applying(&desired).await;
    server.edit("a", json!({"spec": {"theirs": 2}})).await;
    assert!(!would_change(&ApplyCache::default(), &server, &desired).await);
    assert!(server.writes().is_empty());
}

#[tokio::test]
async fn another_desired_state_or_drift_in_our_fields_is_a_change() {
    let desired = thing(json!({"size": 1, "colour": "red"}));
    let (server, cache) = after_applying(&desired).await;
    assert!(would_change(&cache, &server, &thing(json!({"size": 1}))).await);
    assert!(server.writes().is_empty(), "that takes no dry run");
    server.edit("a", json!({"spec": {"size": 2}})).await;
    assert!(would_change(&cache, &server, &desired).await);
}

#[tokio::test]
async fn a_value_that_the_server_rewrites_is_remembered_across_changes_of_status() {
    let desired = thing(json!({"cpu": "1000m"}));
    let (server, cache) = after_applying(&desired).await;
    server.edit("a", json!({"status": {"phase": "Running"}})).await;
    assert!(!would_change(&cache, &server, &desired).await);
    assert!(server.writes().is_empty());
}

#[tokio::test]
async fn a_rewritten_value_costs_one_dry_run_once_it_has_been_swept() {
    let desired = thing(json!({"cpu": "1000m"}));
    let (server, cache) = after_applying(&desired).await;
    cache.sweep();
    cache.sweep();
    for size in 1..=3 {
        assert!(!would_change(&cache, &server, &desired).await);
        server.edit("a", json!({"spec": {"theirs": size}})).await;
        cache.sweep();
    }
    assert_eq!(server.writes(), ["dry run"]);
}
