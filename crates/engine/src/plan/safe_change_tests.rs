//! `depends-on`, `prune` and `ready-when`, from the pipeline's answer to the report.

use plumb_api::names::finalizer;
use plumb_function::pipeline::StepResults;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Report};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::PruneAction;
use crate::judge::{Outcome, judge};
use crate::testing::{NAMESPACED, after, any_tree, app, desired, existing, marked, merge, part, perform, plan_for};

fn keys(plan: &Plan) -> Vec<&str> {
    plan.children.iter().map(|child| child.key.as_str()).collect()
}

/// The report of a run that found everything as it should be.
fn judged(plan: &Plan, observed: &Observed) -> Report {
    let children = observed.children.iter().map(|child| (child.label().to_owned(), Ok(child.object.clone())));
    judge(&app(), plan, &StepResults::default(), &Outcome { children: children.collect(), ..Outcome::default() })
}

fn up_to_date(report: &Report) -> (&str, &str) {
    let condition = report.condition(UP_TO_DATE).unwrap();
    (&condition.reason, &condition.message)
}

fn edit(observed: &mut Observed, index: usize, patch: Value) {
    merge(observed.children[index].object.make_mut(), &patch);
}

fn stack() -> [(&'static str, Value); 2] {
    let mut server = after("network");
    server["metadata"]["name"] = json!("s");
    [("network", part("Widget", Some("n"))), ("server", server)]
}

#[test]
fn a_dependency_must_exist_be_called_ready_and_have_caught_up() {
    let first = plan_for(&Observed::default(), desired(stack())).unwrap();
    assert_eq!((keys(&first), first.references().len(), first.ordered), (vec!["network"], 2, true));
    assert_eq!(first.children[0].manifest["metadata"]["finalizers"], json!([finalizer::DEPENDED_ON]));

    let mut observed = existing(stack());
    observed.children.pop();
    let mut plan = plan_for(&observed, desired(stack())).unwrap();
    assert_eq!(keys(&plan), ["network", "server"]);
    plan.withhold_behind(|changing| changing == "network");
    assert_eq!(keys(&plan), ["network"]);

    edit(&mut observed, 0, json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}));
    let report = judged(&plan_for(&observed, desired(stack())).unwrap(), &observed);
    let cause = "server (Widget team/s): waits for network (Widget team/n): has not acted on its latest spec";
    assert_eq!(up_to_date(&report), ("CatchingUp", cause));
    assert!(report.condition(READY).unwrap().is_false());
}

#[test]
fn an_unready_dependency_does_not_stop_a_child_that_exists() {
    let mut state = desired(stack());
    state.resources.values_mut().for_each(|resource| resource.ready = Ready::False.into());
    assert_eq!(keys(&plan_for(&existing(stack()), state).unwrap()), ["network", "server"]);
}

#[test]
fn a_dependency_may_be_what_defines_the_kind() {
    let mut custom = after("crd");
    custom["kind"] = json!("Typo");
    let children = [("crd", part("Widget", None)), ("custom", custom)];
    let waiting = plan_for(&Observed::default(), desired(children.clone())).unwrap();
    assert_eq!((waiting.refusals.len(), waiting.references().len()), (0, 1));
    let due = plan_for(&existing([children[0].clone()]), desired(children)).unwrap();
    assert_eq!(due.refusals["custom"], "no such kind");
}

#[test]
fn nothing_is_pruned_while_its_replacement_may_be_withheld() {
    let observed = existing([("old", part("Widget", Some("o")))]);
    let plan = plan_for(&observed, desired(stack())).unwrap();
    assert!(plan.prune_candidates.len() == 1 && plan.removals(&app()).is_empty());
    let cause = "server (Widget team/s): waits for network. \
                 No longer desired, and not pruned before server is created: Widget team/o";
    assert_eq!(up_to_date(&judged(&plan, &observed)).1, cause);
}

#[test]
fn a_child_deleted_by_hand_is_let_go_and_gets_no_new_finalizer() {
    let mut observed = existing(stack());
    edit(&mut observed, 0, json!({"metadata": {"deletionTimestamp": "now"}}));
    let patch = observed.deleted_by_hand(&app()).remove(0).patch.unwrap();
    edit(&mut observed, 0, patch);
    assert!(observed.deleted_by_hand(&app()).is_empty());
    assert!(plan_for(&observed, desired(stack())).unwrap().children[0].manifest["metadata"]["finalizers"].is_null());
}

#[test]
fn orphan_set_by_hand_takes_the_owner_away_unless_the_pipeline_says_otherwise() {
    let mut observed = existing([("db", part("Widget", None))]);
    edit(&mut observed, 0, json!({"metadata": {"annotations": {annotation::PRUNE: "orphan"}}}));
    let is_owned = |manifest| {
        let plan = plan_for(&observed, desired([("db", manifest)])).unwrap();
        plan.children[0].manifest["metadata"]["ownerReferences"].is_array()
    };
    assert_eq!([part("Widget", None), marked(&[("prune", "hold")])].map(is_owned), [false, true]);
}

#[test]
fn a_held_child_stalls_its_composite_and_keeps_what_it_depends_on() {
    let db = marked(&[("prune", "keep"), ("depends-on", "network")]);
    let children = [("db", db), ("network", part("Widget", None))];
    let mut observed = existing(children.clone());
    let report = judged(&plan_for(&observed, desired(children)).unwrap(), &observed);
    assert!(report.condition(READY).unwrap().is_true());
    assert!(report.condition("ValidAnnotations").unwrap().message.contains(r#""db": plumbline.dev/prune is "keep""#));

    let plan = plan_for(&observed, desired([])).unwrap();
    assert!(plan.removals(&app()).is_empty());
    let report = judged(&plan, &observed);
    assert!(matches!(&report.activity, Activity::Stalled { reason, .. } if reason == "PruneHeld"));
    assert!(matches!(up_to_date(&report), ("PruneHeld", message) if message.starts_with("db (")));

    let db = observed.children.iter().position(|child| child.label() == "db").unwrap();
    edit(&mut observed, db, json!({"metadata": {"annotations": {annotation::PRUNE: "delete"}}}));
    let plan = plan_for(&observed, desired([])).unwrap();
    assert_eq!(plan.prunes().iter().map(|child| child.label()).collect::<Vec<_>>(), ["db"]);
}

#[test]
fn a_default_is_written_on_the_child_and_guards_one_that_lacks_it() {
    let mut rules = NAMESPACED.clone();
    rules.prune_defaults.overlay("the XRD", &[(annotation::PRUNE_DEFAULTS.into(), "Widget=hold".into())].into());
    let composite = Composite::new(app().object, &rules);
    let (observed, state) = (existing([("old", part("Widget", None))]), desired([("new", part("Widget", None))]));
    let plan = plan(&composite, &observed, state, &|_| Ok(KindFacts::default())).unwrap();
    assert_eq!(plan.children[0].manifest["metadata"]["annotations"][annotation::PRUNE], "hold");
    assert_eq!(plan.prune_candidates[0].action, PruneAction::Held);
}

#[test]
fn an_orphan_is_never_owned_and_yet_no_other_composite_can_take_it() {
    let observed = existing([("db", marked(&[("prune", "orphan")]))]);
    let object = &observed.children[0].object;
    assert!(
        object["metadata"]["ownerReferences"].is_null() && crate::Existing::of(&app(), object.clone(), None).is_some()
    );
    let mut other = app();
    other.object.make_mut()["metadata"]["name"] = json!("other");
    assert!(other.other_controller_of(object).unwrap().starts_with("App.example.org/team/app, according to"));

    let plan = plan_for(&observed, desired([])).unwrap();
    assert_eq!(other.other_controller_of(&perform(&plan.removals(&app())[0]).unwrap()), None);
}

#[test]
fn only_a_usage_loses_its_labels_before_it_is_pruned() {
    let usage = json!({"apiVersion": "protection.crossplane.io/v1beta1", "kind": "Usage"});
    let plan = plan_for(&existing([("a", usage), ("b", part("Widget", None))]), desired([])).unwrap();
    let removals = plan.removals(&app());
    assert_eq!(
        removals[0].patch.as_ref().unwrap()["metadata"]["labels"].get("crossplane.io/composite"),
        Some(&json!(null))
    );
    assert_eq!(removals[1].patch, None);
}

#[test]
fn a_query_replaces_the_functions_verdict_both_ways() {
    let children = [("db", marked(&[("ready-when", "object.status.phase == 'Up'")]))];
    let mut observed = existing(children.clone());
    let says = |observed: &Observed, called: Ready| {
        let mut state = desired(children.clone());
        state.resources.values_mut().for_each(|resource| resource.ready = called.into());
        let report = judged(&plan_for(observed, state).unwrap(), observed);
        (report.condition(READY).unwrap().is_true(), up_to_date(&report).1.to_owned())
    };
    assert!(matches!(says(&observed, Ready::True), (false, why) if why.contains("ready-when has no answer: line 1")));
    edit(&mut observed, 0, json!({"status": {"phase": "Down"}}));
    assert!(matches!(says(&observed, Ready::True), (false, why) if why.ends_with("true: object.status.phase == 'Up'")));
    edit(&mut observed, 0, json!({"status": {"phase": "Up"}}));
    assert!(says(&observed, Ready::False).0);
}

#[test]
fn only_the_query_true_is_exempt_from_catching_up() {
    for (query, ready) in [("true", true), ("1 == 1", false)] {
        let children = [("db", marked(&[("ready-when", query)]))];
        let mut observed = existing(children.clone());
        edit(&mut observed, 0, json!({"status": {"conditions": [{"type": "Synced", "status": "False"}]}}));
        let report = judged(&plan_for(&observed, desired(children)).unwrap(), &observed);
        assert_eq!(report.condition(READY).unwrap().is_true(), ready, "{query}");
    }
}

#[test]
fn a_bad_query_or_a_value_that_is_no_string_refuses_its_child() {
    let mut unquoted = part("Widget", None);
    unquoted["metadata"]["annotations"] = json!({annotation::READY_WHEN: true});
    let plan = plan_for(&Observed::default(), desired([("a", marked(&[("ready-when", "1 +")])), ("b", unquoted)]));
    let refusals = plan.unwrap().refusals;
    assert!(refusals["a"].starts_with("plumbline.dev/ready-when: line 1, column"), "{}", refusals["a"]);
    assert_eq!(refusals["b"], "the annotation plumbline.dev/ready-when must be a string: put it in quotes");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_tree_goes_up_in_order_with_its_references_saved_once(tree in any_tree()) {
        let mut observed = Observed::default();
        let first = plan_for(&observed, desired(tree.clone())).unwrap();
        while observed.children.len() < tree.len() {
            let plan = plan_for(&observed, desired(tree.clone())).unwrap();
            prop_assert!(plan.children.len() > observed.children.len(), "it is stuck");
            prop_assert_eq!((plan.references(), plan.ordered), (first.references(), first.ordered));
            let exists = |key: &str| observed.children.iter().any(|child| child.label() == key);
            prop_assert!(plan.children.iter().all(|child| order::dependencies(&child.manifest).all(exists)));
            let is_unchanged = |old: &Existing| plan.children.iter().any(|new| new.manifest == *old.object);
            prop_assert!(observed.children.iter().all(is_unchanged));
            observed.children = plan.children.into_iter().map(|child| Existing::new(child.manifest)).collect();
        }
    }

    #[test]
    fn pruning_deletes_only_what_allows_it_and_nothing_that_is_still_needed(tree in any_tree(), kept in 0..6usize) {
        let observed = existing(tree.clone());
        let plan = plan_for(&observed, desired(tree.iter().take(kept).cloned())).unwrap();
        prop_assert_eq!(plan.references().len(), tree.len());
        for removal in plan.removals(&app()) {
            let policy = removal.child.object.annotation(annotation::PRUNE);
            prop_assert_eq!(policy, Some(if removal.delete.is_some() { "delete" } else { "orphan" }));
            prop_assert!(!observed.is_depended_on(removal.child));
        }
    }
}
