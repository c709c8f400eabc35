use plumb_client::Key;
use plumb_status::Condition;
use serde_json::json;

use super::*;
use crate::WatchSpec;
use crate::control::testing::{MEMORY_BUDGET, idle_controller, profile, runtime};
use crate::testing::{FakeServer, eventually};

/// Does what the `spec.do` of its object says. By default it is Ready once the thing `input` exists.
struct Scripted;

impl Reconciler for Scripted {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let object = ctx.object().content()?;
        match object["spec"]["do"].as_str() {
            Some("fail") => return Err(ReconcileError::Failed("it failed".into())),
            Some("stall") => return Ok(Report::stalled("Stuck", "it is stuck")),
            Some("panic") => panic!("a planted bug"),
            Some("break the schema") => {
                return Ok(Report { fields: json!({"unknown": 1}).as_object().cloned(), ..Report::ready() });
            }
            Some("expect an answer") => ctx.expect_answer(),
            _ => {}
        }
        let watch = WatchSpec { role: "Input", predicate: Predicate::Existence };
        let input = ctx.get(&ctx.shared.api, &Key::named("input"), watch).await?;
        Ok(if input.is_some() { Report::ready() } else { Report::waiting("it has no input") })
    }
}

/// The worker of a thing `a` with this patch, after its first reconcile.
async fn reconciled(patch: Value) -> (FakeServer, Worker<Scripted>) {
    let server = FakeServer::with(&[]).await;
    server.edit("a", patch).await;
    let (shared, object) = idle_controller(&server).await;
    let mut worker = Worker::new(shared, Arc::new(Scripted), object.clone());
    worker.run_once(object, Trigger::Start, None).await;
    (server, worker)
}

fn synced(server: &FakeServer) -> Condition {
    Condition::of(&server.stored("a"), SYNCED).unwrap()
}

fn is_retried(worker: &Worker<Scripted>) -> bool {
    let (trigger, start) = worker.next_start();
    trigger == Trigger::Timer && start <= Instant::now() + Duration::from_secs(1)
}

#[tokio::test]
async fn a_worker_sleeps_until_something_that_it_read_changes() {
    let (server, worker) = reconciled(json!({})).await;
    server.edit("unrelated", json!({})).await;
    assert_eq!(worker.next_start().0, Trigger::Timer, "nor is it woken by its own status");
    assert!(!is_retried(&worker));
    server.edit("input", json!({})).await;
    assert_eq!(worker.next_start().0, Trigger::Change);
}

#[tokio::test]
async fn every_failure_is_reported_and_all_but_a_stall_are_retried() {
    for (action, message, retried) in [
        ("fail", "it failed", true),
        ("panic", "internal error", true),
        ("break the schema", "the schema refuses the status", true),
        ("stall", "it is stuck", false),
    ] {
        let (server, worker) = reconciled(json!({"spec": {"do": action}})).await;
        assert!(synced(&server).is_false() && synced(&server).message.starts_with(message), "{action}");
        assert_eq!(is_retried(&worker), retried, "{action}");
    }
}

#[tokio::test]
async fn a_paused_object_does_not_reach_the_reconciler() {
    let annotations = json!({plumb_object::PAUSED: "true"});
    let (server, worker) = reconciled(json!({"metadata": {"annotations": annotations}, "spec": {"do": "fail"}})).await;
    assert_eq!(synced(&server).reason, reasons::RECONCILE_PAUSED);
    assert!(!is_retried(&worker));
}

#[tokio::test]
async fn a_delayed_report_is_written_when_the_controller_stops() {
    let (server, worker) = reconciled(json!({"spec": {"do": "expect an answer"}})).await;
    assert!(server.writes().is_empty());
    worker.ctx.shared.stop.cancel();
    Box::new(worker).run().await;
    assert!(synced(&server).is_true());
}

#[tokio::test]
async fn a_worker_ends_with_its_object_even_if_another_has_taken_the_name() {
    let (server, mut worker) = reconciled(json!({})).await;
    server.delete("a").await;
    server.edit("a", json!({})).await;
    assert_eq!(worker.wait_for_trigger().await, None);
}

#[tokio::test]
async fn a_spec_that_a_restore_has_taken_back_does_not_reach_the_reconciler() {
    struct Counting;
    impl Reconciler for Counting {
        type Memory = usize;

        async fn reconcile(&self, _: &ReconcileContext, calls: &mut usize) -> Result<Report, ReconcileError> {
            *calls += 1;
            Ok(Report::ready())
        }
    }

    let server = FakeServer::with(&["a"]).await;
    let restore = server.back_up();
    server.edit("a", json!({"spec": {"size": 2}})).await;
    let (shared, lost) = idle_controller(&server).await;
    // It keeps the cache from catching up.
    server.refuse_lists();
    restore();
    eventually(|| !shared.store().is_live()).await;

    let mut worker = Worker::new(shared, Arc::new(Counting), lost.clone());
    worker.run_once(lost, Trigger::Start, None).await;
    assert_eq!(worker.memory, 0);
}

#[tokio::test]
async fn a_running_controller_follows_a_change_from_the_watch_to_the_status() {
    let server = FakeServer::with(&["a"]).await;
    let controller = runtime(&server).start(profile(), server.api.clone(), Scripted);
    let is_ready = || Condition::of(&server.stored("a"), "Ready").map(|ready| ready.is_true());
    eventually(|| is_ready() == Some(false)).await;
    server.edit("input", json!({})).await;
    eventually(|| is_ready() == Some(true)).await;
    controller.stop().await;
}

/// Takes a fifth of the memory budget, and waits for the gate unless its spec has `healthy`.
struct Hanging {
    gate: tokio_util::sync::CancellationToken,
    /// Each call that is under way holds a clone.
    calls: Arc<()>,
}

impl Reconciler for Hanging {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        ctx.reserve(MEMORY_BUDGET / 5).await?;
        if ctx.object().content()?["spec"]["healthy"] != true {
            let _call = self.calls.clone();
            ctx.await_cancellable(|| "the gate".into(), self.gate.cancelled()).await?;
        }
        Ok(Report::ready())
    }
}

#[tokio::test]
async fn reconciles_that_hang_beyond_their_share_of_memory_let_go_of_it_and_still_report_and_end() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let server = FakeServer::with(&names).await;
    let (gate, calls) = (tokio_util::sync::CancellationToken::new(), Arc::new(()));
    let hanging = Hanging { gate: gate.clone(), calls: calls.clone() };
    let controller = runtime(&server).start(profile(), server.api.clone(), hanging);
    let holds = |name, kind| Condition::of(&server.stored(name), kind).is_some_and(|it| it.is_true());
    eventually(|| names.iter().all(|name| holds(name, "Reconciling"))).await;
    assert_eq!(Arc::strong_count(&calls) - 2, 2, "half of the budget has room for two");

    server.edit("f", json!({"spec": {"healthy": true}})).await;
    eventually(|| holds("f", "Ready")).await;
    gate.cancel();
    eventually(|| names.iter().all(|name| holds(name, "Ready"))).await;
    controller.stop().await;
}
