use futures::FutureExt;
use prometheus_client::registry::Registry;
use serde_json::json;

use super::*;
use crate::Metrics;
use crate::metrics::ControllerMetrics;
use crate::testing::FakeServer;

fn tracker() -> ReadTracker {
    let metrics = ControllerMetrics::start(Arc::new(Metrics::new(&mut Registry::default())), "things");
    ReadTracker::new(Arc::new(Subscriptions::new(Arc::new(metrics))))
}

async fn read(reads: &ReadTracker, server: &FakeServer, name: &str, predicate: Predicate) -> Answer {
    reads.read(&server.api, Query::One(Key::named(name)), WatchSpec { role: "Thing", predicate }).await.unwrap()
}

#[tokio::test]
async fn a_read_changes_only_with_what_its_predicate_covers() {
    let server = FakeServer::with(&["a"]).await;
    let trackers = [tracker(), tracker(), tracker()];
    for (reads, predicate) in
        trackers.iter().zip([Predicate::Existence, Predicate::SpecOrMetadata, Predicate::Everything])
    {
        read(reads, &server, "a", predicate).await;
    }
    let changed = || trackers.each_ref().map(ReadTracker::have_changed);
    server.edit("other", json!({})).await;
    assert_eq!(changed(), [false, false, false]);
    server.edit("a", json!({"status": {"size": 1}})).await;
    assert_eq!(changed(), [false, false, true]);
    server.edit("a", json!({"spec": {"size": 1}})).await;
    assert_eq!(changed(), [false, true, true]);
    server.delete("a").await;
    server.edit("a", json!({})).await;
    assert_eq!(changed(), [true, true, true], "another object has taken the name");
}

#[tokio::test]
async fn an_absent_object_wakes_its_reader_when_it_appears() {
    let server = FakeServer::with(&[]).await;
    let reads = tracker();
    assert!(read(&reads, &server, "a", Predicate::Existence).await.is_empty());
    assert!(reads.waker.notified().now_or_never().is_none());
    server.edit("a", json!({})).await;
    assert!(reads.waker.notified().now_or_never().is_some());
    assert!(reads.have_changed());
}

#[tokio::test]
async fn reading_twice_hides_no_change_unless_the_first_read_is_unpinned() {
    let server = FakeServer::with(&["a"]).await;
    let reads = tracker();
    read(&reads, &server, "a", Predicate::Everything).await;
    server.edit("a", json!({"spec": {"size": 1}})).await;
    read(&reads, &server, "a", Predicate::Everything).await;
    assert!(reads.have_changed());
    reads.unpin(&server.api, &Key::named("a"));
    read(&reads, &server, "a", Predicate::Everything).await;
    assert!(!reads.have_changed());
}

#[tokio::test]
async fn a_read_that_the_last_reconcile_did_not_repeat_is_dropped() {
    let server = FakeServer::with(&["a", "b"]).await;
    let reads = tracker();
    for name in ["a", "b"] {
        read(&reads, &server, name, Predicate::Everything).await;
        reads.end_reconcile();
    }
    server.delete("a").await;
    assert!(!reads.have_changed());
    server.delete("b").await;
    assert!(reads.have_changed());
}

#[tokio::test]
async fn confirming_finds_a_change_that_a_lagging_watch_hides() {
    let server = FakeServer::with(&["a"]).await;
    let reads = tracker();
    read(&reads, &server, "a", Predicate::SpecOrMetadata).await;
    assert!(reads.confirmations().remove(0).await.unwrap());
    let _stalled = server.stall_watches();
    server.edit("a", json!({"spec": {"size": 1}})).await;
    assert!(!reads.have_changed());
    assert!(!reads.confirmations().remove(0).await.unwrap());
    assert!(reads.have_changed(), "the server's answer has entered the cache");
}

#[tokio::test]
async fn a_kind_that_cannot_be_watched_is_read_from_the_server_and_polled() {
    let server = FakeServer::with(&["a"]).await;
    server.refuse_lists();
    let reads = tracker();
    assert_eq!(read(&reads, &server, "a", Predicate::Everything).await.len(), 1);
    assert!(reads.are_unwatched() && !reads.have_changed());
}
