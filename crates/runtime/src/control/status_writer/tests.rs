use plumb_status::Condition;

use super::*;
use crate::control::testing::idle_controller;
use crate::testing::FakeServer;
use crate::{Predicate, ReconcileContext};

async fn context(server: &FakeServer) -> ReconcileContext {
    let (shared, object) = idle_controller(server).await;
    ReconcileContext::new(shared, object)
}

#[tokio::test]
async fn a_report_is_written_once_and_does_not_look_like_a_change() {
    let server = FakeServer::with(&["a"]).await;
    let ctx = context(&server).await;
    assert!(matches!(ctx.status_writer().write(&Report::ready()).await, Ok(true)));
    assert!(Condition::of(&server.stored("a"), "Ready").unwrap().is_true());
    assert!(!ctx.tracked.has_changed(Predicate::Everything));

    for ctx in [ctx, context(&server).await] {
        assert!(matches!(ctx.status_writer().write(&Report::ready()).await, Ok(false)));
    }
    assert_eq!(server.writes(), ["status"]);
}

#[tokio::test]
async fn another_writers_status_is_merged_with_and_asks_for_a_new_reconcile() {
    let server = FakeServer::with(&["a"]).await;
    let ctx = context(&server).await;
    server.edit("a", json!({"status": {"theirs": 1}})).await;
    assert!(matches!(ctx.status_writer().write(&Report::ready()).await, Ok(true)));
    assert_eq!(server.writes(), ["status", "status"]);
    assert_eq!(server.stored("a")["status"]["theirs"], 1);
    assert!(ctx.tracked.has_changed(Predicate::Everything) && !ctx.tracked.has_changed(Predicate::SpecOrMetadata));
}

#[tokio::test]
async fn a_report_on_an_old_spec_is_not_written_even_if_the_watch_lags() {
    let server = FakeServer::with(&["a"]).await;
    let ctx = context(&server).await;
    let _stalled = server.stall_watches();
    server.edit("a", json!({"spec": {"size": 2}})).await;
    let written = ctx.status_writer().write(&Report::ready()).await;
    assert!(matches!(written, Err(WriteError::Reconcile(ReconcileError::Stale))));
    assert!(server.stored("a")["status"].is_null());
    assert!(ctx.tracked.has_changed(Predicate::SpecOrMetadata));
}

#[tokio::test]
async fn a_status_that_the_schema_refuses_is_told_apart_and_a_dry_run_writes_nothing() {
    let server = FakeServer::with(&["a"]).await;
    let ctx = context(&server).await;
    let invalid = Report { fields: json!({"unknown": 1}).as_object().cloned(), ..Report::ready() };
    assert!(matches!(ctx.status_writer().write(&invalid).await, Err(WriteError::Invalid(_))));
    assert!(matches!(ctx.status_writer().dry_run(&invalid).await, Err(WriteError::Invalid(_))));
    assert!(ctx.status_writer().dry_run(&Report::ready()).await.is_ok());
    assert!(server.stored("a")["status"].is_null());
}
