use jiff::Timestamp;
use plumb_api::decode;
use plumb_api::operation::{CronOperation, WatchOperation};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::watch::WATCHED_RESOURCE;
use super::*;

fn spec() -> Value {
    json!({"pipeline": [{"step": "a", "functionRef": {"name": "f"}}], "retryLimit": 2})
}

fn desiring(resource: Value) -> State {
    State { resources: [("it".to_owned(), resource.into())].into(), ..State::default() }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The Operation after a report has been written to it.
fn after(operation: &Operation, report: &Report) -> Operation {
    let object = json!(operation);
    let past = plumb_status::PreviousStatus { object: &object, owned: &object["status"], root_generation: true };
    Operation { status: decode(&report.merge(past, "2026-01-01T00:00:00Z")).unwrap(), ..operation.clone() }
}

#[test]
fn a_resource_is_applied_as_the_function_wrote_it_preconditions_included() {
    let metadata = json!({"name": "a", "resourceVersion": "7"});
    let mut copied = json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata, "size": 1.0});
    copied["metadata"]["managedFields"] = json!([]);
    let planned = plan(desiring(copied), &StepResults::default()).unwrap();
    assert_eq!(planned[0].manifest, json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata, "size": 1}));

    let nameless = desiring(json!({"apiVersion": "v1", "kind": "Thing"}));
    assert_eq!(plan(nameless, &StepResults::default()).unwrap_err(), r#"resource "it": it has no metadata.name"#);
}

#[test]
fn outputs_that_the_status_cannot_hold_fail_the_attempt_before_any_apply() {
    let outputs = vec![("a".to_owned(), json!({"log": "x".repeat(MAX_OUTPUT_BYTES)}).into())];
    let results = StepResults { outputs, ..StepResults::default() };
    let error = plan(State::default(), &results).unwrap_err();
    let report = judge(&decode(&json!({"spec": spec()})).unwrap(), &results, &[], Some(&error));
    assert_eq!(json!(report.fields), json!({"failures": 1}));
}

#[test]
fn outputs_and_resources_end_just_at_their_limits() {
    let outputs = |bytes: usize| {
        let outputs = vec![("a".to_owned(), json!({"a": "x".repeat(bytes - r#"{"a":""}"#.len())}).into())];
        plan(State::default(), &StepResults { outputs, ..StepResults::default() }).is_ok()
    };
    assert_eq!([512 << 10, (512 << 10) + 1].map(outputs), [true, false]);
    let resources = |count: usize| {
        let thing = |n| json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": format!("a{n}")}});
        let resources = (0..count).map(|n| (n.to_string(), thing(n).into())).collect();
        plan(State { resources, ..State::default() }, &StepResults::default()).is_ok()
    };
    assert_eq!([2000, 2001].map(resources), [true, false]);
}

#[test]
fn attempts_end_at_the_limit_and_the_verdict_is_final() {
    let new: Operation = decode(&json!({"metadata": {"generation": 1}, "spec": spec()})).unwrap();
    let thing = [ObjectRef::to(&json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}}))];
    let once = after(&new, &judge(&new, &StepResults::default(), &thing, Some("no")));
    assert_eq!((final_report(&once), once.status.failures), (None, 1));

    let mut twice = after(&once, &judge(&once, &StepResults::default(), &thing, Some("still no")));
    assert_eq!(ending(&twice.status).unwrap().message, "failure limit of 2 reached: still no");
    assert_eq!(twice.status.applied_resource_refs.len(), 1);
    assert_eq!(after(&twice, &final_report(&twice).unwrap()), twice);

    (twice.metadata.generation, twice.spec.retry_limit) = (2, Some(9));
    let edited = after(&twice, &final_report(&twice).unwrap());
    assert_eq!(ending(&edited.status).unwrap().observed_generation, Some(1));
}

fn cron(policy: &str, deadline: Option<i64>) -> CronOperation {
    let spec = json!({
        "schedule": "* * * * *", "operationTemplate": {"spec": spec()}, "concurrencyPolicy": policy,
        "startingDeadlineSeconds": deadline, "successfulHistoryLimit": 0,
    });
    decode(&json!({"metadata": {"name": "c"}, "spec": spec})).unwrap()
}

fn tick(cron: &CronOperation, history: &History, now: i64) -> CronPlan {
    plan_cron(cron, &cron.spec.schedule.parse().unwrap(), at(0), history, at(now))
}

fn created(effects: &Effects) -> Vec<String> {
    effects.create.iter().map(|operation| Run::of(operation).name).collect()
}

#[test]
fn of_many_missed_times_the_last_runs_unless_its_deadline_has_passed() {
    let late = tick(&cron("Allow", Some(20)), &History::default(), 6020);
    assert_eq!((created(&late.effects), late.next), (vec!["c-6000".to_owned()], Some(at(6060))));
    let too_late = tick(&cron("Allow", Some(20)), &History::default(), 6021);
    assert_eq!((too_late.effects, too_late.missed), (Effects::default(), Some(at(6000))));
}

#[test]
fn the_concurrency_policy_decides_about_an_unfinished_run() {
    let history = History(vec![Run { name: "c-60".into(), created: at(60), ending: None, watched_key: None }]);
    let running = |policy| json!(tick(&cron(policy, None), &history, 125).status.running_operation_refs);
    assert_eq!(running("Allow"), json!([{"name": "c-120"}, {"name": "c-60"}]));
    assert_eq!(running("Forbid"), json!([{"name": "c-60"}]));
    assert_eq!(running("Replace"), json!([{"name": "c-120"}]));
}

#[test]
fn a_time_in_the_far_future_stops_nothing_and_is_forgotten() {
    let stray = Run { name: "c-202612250930".into(), created: at(60), ending: Some((true, at(61))), watched_key: None };
    let mut cron = cron("Allow", None);
    cron.status.last_schedule_time = Some("8390-01-01T00:00:00Z".into());
    let plan = tick(&cron, &History(vec![stray]), 125);
    assert_eq!((created(&plan.effects), plan.effects.unfinished), (vec!["c-120".to_owned()], false));
    assert_eq!(plan.status.last_schedule_time.unwrap(), "1970-01-01T00:02:00Z");
}

fn watch(policy: &str) -> WatchOperation {
    let spec = json!({
        "watch": {"apiVersion": "v1", "kind": "ConfigMap"}, "operationTemplate": {"spec": spec()},
        "concurrencyPolicy": policy, "successfulHistoryLimit": 0,
    });
    decode(&json!({"metadata": {"name": "w"}, "spec": spec})).unwrap()
}

fn watched_object(name: &str, version: usize) -> WatchedObject {
    WatchedObject::of(
        &json!({"metadata": {"namespace": "n", "name": name, "uid": "u", "resourceVersion": version.to_string()}}),
    )
}

#[test]
fn a_watched_objects_operation_has_crossplanes_name_and_requires_the_object() {
    use sha2::Digest;
    let operation = watched_operation(&watch("Allow"), &watched_object("a", 7));
    let hash = hex::encode(sha2::Sha256::digest("/v1, Kind=ConfigMap/n/a/u/7"));
    assert_eq!(operation["metadata"]["name"], format!("w-{}", &hash[..7]));
    assert_eq!(
        operation["spec"]["pipeline"][0]["requirements"]["requiredResources"],
        json!([{"requirementName": WATCHED_RESOURCE, "apiVersion": "v1", "kind": "ConfigMap", "namespace": "n", "name": "a"}])
    );
}

#[test]
fn leaving_the_selection_is_a_change_only_if_the_object_changed() {
    let mut watch = watch("Allow");
    watch.status.handled_versions = ["n/same", "n/relabelled", "n/gone"].map(|key| (key.into(), "1".into())).into();
    let outside = [watched_object("same", 1), watched_object("relabelled", 2)];
    let plan = plan_watch(&watch, &[], &outside, &History::default(), at(0)).unwrap();
    let watched_keys: Vec<_> =
        plan.effects.create.iter().filter_map(|operation| Run::of(operation).watched_key).collect();
    assert_eq!(watched_keys, ["n/relabelled", "n/gone"]);
    assert!(plan.status.handled_versions.is_empty());
}

#[test]
fn a_watch_too_wide_for_its_record_is_refused() {
    let many: Vec<_> = (0..4000).map(|n| watched_object(&format!("{n:0250}"), n)).collect();
    assert!(plan_watch(&watch("Allow"), &many, &[], &History::default(), at(0)).unwrap_err().contains("narrow it"));
}

#[test]
fn a_watchs_record_and_its_running_operations_end_just_at_their_limits() {
    let planned = |objects: &[WatchedObject]| plan_watch(&watch("Allow"), objects, &[], &History::default(), at(0));
    let recording = |bytes: usize| planned(&[watched_object(&"a".repeat(bytes - r#""n/":"1","#.len()), 1)]).is_ok();
    assert_eq!([768 << 10, (768 << 10) + 1].map(recording), [true, false]);
    let starting = |count: usize| {
        let plan = planned(&Vec::from_iter((0..count).map(|n| watched_object(&n.to_string(), 1)))).unwrap();
        (plan.effects.create.len(), plan.waiting)
    };
    assert_eq!([100, 101].map(starting), [(100, 0), (100, 1)]);
}

/// Operations as a cluster would keep them, and the names of all that were ever created.
#[derive(Default)]
struct Cluster {
    history: History,
    ever: Vec<String>,
    finished: Vec<String>,
}

impl Cluster {
    fn carry_out(&mut self, effects: &Effects) {
        self.history.0.retain(|run| !effects.replace.contains(&run.name) && !effects.expire.contains(&run.name));
        self.history.0.extend(effects.create.iter().map(Run::of));
        self.ever.extend(created(effects));
    }

    fn finish_all(&mut self) {
        for run in self.history.0.iter_mut().filter(|run| run.ending.is_none()) {
            run.ending = Some((true, at(0)));
            self.finished.push(run.name.clone());
        }
    }

    fn has_repeated(&self) -> bool {
        self.ever.iter().collect::<std::collections::HashSet<_>>().len() < self.ever.len()
    }
}

fn policies() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["Allow", "Forbid", "Replace"])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each step: time passes, runs may finish, and the reconcile may crash before it saves its status.
    #[test]
    fn no_crash_repeats_or_loses_a_scheduled_run(
        policy in policies(),
        steps in prop::collection::vec((0..100_i64, any::<bool>(), any::<bool>()), 0..30),
    ) {
        let (mut cron, mut cluster, mut now) = (cron(policy, None), Cluster::default(), 60);
        for (elapsed, finish, crash) in steps.into_iter().chain([(0, true, false)]) {
            now += elapsed;
            if finish {
                cluster.finish_all();
            }
            let plan = tick(&cron, &cluster.history, now);
            cluster.carry_out(&plan.effects);
            if !crash {
                cron.status = plan.status;
            }
            prop_assert!(policy == "Allow" || cluster.history.running().count() <= 1);
        }
        prop_assert!(!cluster.has_repeated());
        prop_assert_eq!(cluster.ever.last(), Some(&format!("c-{}", now / 60 * 60)));
    }

    /// Each step: one of three objects may change or go, runs may finish, and the reconcile may crash.
    #[test]
    fn no_crash_repeats_or_loses_a_watched_run(
        policy in policies(),
        steps in prop::collection::vec((0..4_usize, any::<bool>(), any::<bool>(), any::<bool>()), 0..30),
    ) {
        let (mut watch, mut cluster) = (watch(policy), Cluster::default());
        let mut objects: [Option<WatchedObject>; 3] = Default::default();
        let mut after_deletion: [Vec<String>; 3] = Default::default();
        let calm = [(3, false, true, false); 5];
        for (version, (which, exists, finish, crash)) in steps.into_iter().chain(calm).enumerate() {
            if let Some(object) = objects.get_mut(which) {
                // A second deletion is a new cause. If the object's return was never recorded, its run has the same
                // name.
                if object.is_some() && !exists {
                    cluster.ever.retain(|name| !after_deletion[which].contains(name));
                }
                *object = exists.then(|| watched_object(&which.to_string(), version));
            }
            if finish {
                cluster.finish_all();
            }
            let matching: Vec<_> = objects.iter().flatten().cloned().collect();
            let plan = plan_watch(&watch, &matching, &[], &cluster.history, at(0)).unwrap();
            cluster.carry_out(&plan.effects);
            for run in plan.effects.create.iter().map(Run::of) {
                let gone = (0..3).find(|it| objects[*it].is_none() && run.watched_key == Some(format!("n/{it}")));
                gone.into_iter().for_each(|gone| after_deletion[gone].push(run.name.clone()));
            }
            if !crash {
                watch.status = plan.status;
            }
            prop_assert!(policy == "Allow" || cluster.history.running().count() <= 1);
        }
        prop_assert!(!cluster.has_repeated());
        prop_assert_eq!(watch.status.handled_versions.len(), objects.iter().flatten().count());
        for object in objects.iter().flatten() {
            prop_assert!(cluster.finished.contains(&Run::of(&watched_operation(&watch, object)).name));
        }
    }
}

#[test]
fn a_restored_operation_keeps_its_ending_and_a_copy_under_another_name_runs() {
    let new: Operation = decode(&json!({"metadata": {"name": "a", "generation": 1}, "spec": spec()})).unwrap();
    assert_eq!(missing_finished_annotation(&new), None);
    let done = after(&new, &judge(&new, &StepResults::default(), &[], None));
    let mut restored = new;
    let finished = missing_finished_annotation(&done).unwrap();
    restored.metadata.annotations.insert(plumb_api::names::annotation::FINISHED.into(), finished);
    assert_eq!(final_report(&restored), Some(succeeded()));
    assert_eq!(Run::of(&json!(restored)).ending, Run::of(&json!(done)).ending);
    restored.metadata.name = "b".into();
    assert_eq!(final_report(&restored), None);
}

#[test]
fn a_restored_cron_operation_makes_up_for_no_time_before_the_restore() {
    let cron = cron("Allow", None);
    let saved = Run { name: "c-60".into(), created: at(200), ending: Some((true, at(61))), watched_key: None };
    let plan = plan_cron(&cron, &cron.spec.schedule.parse().unwrap(), at(200), &History(vec![saved]), at(210));
    assert_eq!((created(&plan.effects), plan.next), (vec![], Some(at(240))));
    assert_eq!(plan.status.last_schedule_time, None);
}

#[test]
fn a_restored_watch_operation_runs_only_for_objects_that_it_had_not_handled() {
    /// One reconcile. Returns how many Operations it creates.
    fn reconcile(watch: &mut WatchOperation, hours: i64, matching: &[WatchedObject]) -> usize {
        let handled = AlreadyHandled::of(watch, jiff::SignedDuration::from_hours(hours));
        let plan = plan_watch(&handled.put_on_record(matching), matching, &[], &History::default(), at(0)).unwrap();
        let saved = handled.annotation_before(&plan.status.handled_versions);
        let name = plumb_api::names::annotation::HANDLED;
        watch.metadata.annotations = saved.map(|saved| (name.to_owned(), saved)).into_iter().collect();
        watch.status = plan.status;
        plan.effects.create.len()
    }
    let mut original = watch("Allow");
    let before = [watched_object("a", 1), watched_object("b", 2)];
    assert_eq!([reconcile(&mut original, 0, &before), reconcile(&mut original, 0, &before)], [2, 0]);

    let mut restored = WatchOperation { status: Default::default(), ..original.clone() };
    assert_eq!(reconcile(&mut restored.clone(), 25, &before), 2, "the annotation counts for a day");
    assert_eq!(reconcile(&mut restored, 0, &[watched_object("a", 3)]), 0);
    assert_eq!(reconcile(&mut restored, 0, &[watched_object("a", 3), watched_object("b", 4)]), 0, "restored later");
    assert_eq!(
        reconcile(&mut restored, 0, &[watched_object("a", 5), watched_object("b", 4), watched_object("c", 6)]),
        2
    );

    assert_eq!(reconcile(&mut original, 0, &before[..1]), 1);
    assert_eq!(
        reconcile(&mut original, 0, &[watched_object("a", 1), watched_object("b", 7)]),
        1,
        "deleted and made again"
    );
}
