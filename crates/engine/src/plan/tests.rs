use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::testing::{desired, existing, part, plan_for};

fn names<'a>(references: impl IntoIterator<Item = &'a ObjectRef>) -> Vec<String> {
    references.into_iter().map(|reference| format!("{}/{}", reference.r#type.kind, reference.name)).collect()
}

fn pruned(plan: &Plan) -> Vec<String> {
    names(plan.prunes().into_iter().map(|child| &child.reference))
}

#[test]
fn an_existing_name_wins_over_the_functions() {
    let plan = plan_for(&existing([("a", part("Widget", Some("old")))]), desired([("a", part("Widget", Some("new")))]));
    assert_eq!(names(plan.unwrap().references()), ["Widget/old"]);
}

#[test]
fn a_new_key_or_version_for_the_same_object_prunes_nothing() {
    let mut newer = part("Widget", Some("db"));
    newer["apiVersion"] = json!("parts.example.org/v2");
    let plan = plan_for(&existing([("a", part("Widget", Some("db")))]), desired([("b", newer)])).unwrap();
    assert!(plan.prune_candidates.is_empty());
    assert_eq!(plan.references()[0].r#type.version(), "v2");
}

#[test]
fn a_new_kind_under_an_old_key_replaces_the_child_and_both_are_recorded() {
    let plan =
        plan_for(&existing([("a", part("Widget", Some("w")))]), desired([("a", part("Gadget", Some("g")))])).unwrap();
    assert_eq!(names(plan.references()), ["Gadget/g", "Widget/w"]);
    assert_eq!(pruned(&plan), ["Widget/w"]);
}

#[test]
fn a_refused_child_keeps_its_reference_and_stops_all_pruning() {
    let observed = existing([("a", part("Widget", Some("a"))), ("b", part("Widget", Some("b")))]);
    let plan = plan_for(&observed, desired([("a", part("Typo", None))])).unwrap();
    assert_eq!(plan.refusals["a"], "no such kind");
    assert_eq!(names(plan.references()), ["Widget/a", "Widget/b"]);
    assert!(pruned(&plan).is_empty());
}

#[test]
fn a_child_that_is_refused_late_keeps_its_reference_only_if_it_exists() {
    let wanted = [("a", part("Widget", Some("a"))), ("b", part("Widget", Some("b")))];
    let mut plan = plan_for(&existing([wanted[0].clone()]), desired(wanted)).unwrap();
    plan.refuse("a", "cannot be read");
    plan.refuse("b", "is controlled by another");
    assert_eq!(names(plan.references()), ["Widget/a"]);
}

#[test]
fn what_cannot_be_applied_is_refused_by_name() {
    let twice = [("a", part("Widget", Some("w"))), ("b", part("Widget", Some("w")))];
    let others = [("c", part("Global", None)), ("d", part("Widget", Some("x/y"))), ("e", json!({"apiVersion": "v1"}))];
    let plan = plan_for(&Observed::default(), desired(twice.into_iter().chain(others))).unwrap();
    assert!(plan.children.is_empty());
    let expected = [
        r#"Widget team/w is also resource "b""#,
        r#"Widget team/w is also resource "a""#,
        "a namespaced composite cannot compose Global, which is cluster-scoped",
        r#"metadata.name "x/y" is not a valid name"#,
        "it has no kind",
    ];
    assert_eq!(plan.refusals.into_values().collect::<Vec<_>>(), expected);
}

#[test]
fn a_child_without_a_controller_is_never_deleted_and_is_remembered_only_if_it_was_ours() {
    let mut observed = existing([("a", part("Widget", None))]);
    observed.children[0].object.make_mut().remove_metadata("ownerReferences");
    let plan = plan_for(&observed, desired([])).unwrap();
    assert!(plan.references().len() == 1 && plan.prune_candidates.is_empty());

    observed.children[0].object.make_mut().remove_metadata("labels");
    let plan = plan_for(&observed, desired([])).unwrap();
    assert!(plan.references().is_empty() && plan.prune_candidates.is_empty());
}

#[test]
fn a_child_that_lost_its_key_is_mended_if_it_is_still_named_and_never_replaced() {
    let mut observed = existing([("a", part("Widget", Some("a"))), ("b", part("Widget", Some("b")))]);
    observed.children[0].object.make_mut().remove_metadata("annotations");
    assert!(pruned(&plan_for(&observed, desired([("a", part("Widget", Some("a")))])).unwrap()).is_empty());
    assert!(
        plan_for(&observed, desired([("a", part("Widget", None))])).unwrap_err().contains("has lost its annotation")
    );
}

#[test]
fn a_copied_status_gives_back_only_the_functions_own_parts() {
    let conditions = ["Ready", "Reconciling", "Routed"].map(|r#type| json!({"type": r#type, "status": "True"}));
    let composite = json!({"status": {"size": 2.0, "observedGeneration": 1, "conditions": conditions}}).into();
    let plan = plan_for(&Observed::default(), State { composite, ..State::default() }).unwrap();
    assert_eq!(Value::from(plan.status), json!({"size": 2}));
    assert_eq!(plan.conditions, [Condition::new("Routed", true, "")]);
}

#[test]
fn children_and_conditions_end_just_at_their_limits() {
    let twins = |count| {
        let twin = Resource::from(part("Widget", Some("w")));
        let resources = (0..count).map(|n: usize| (n.to_string(), twin.clone())).collect();
        plan_for(&Observed::default(), State { resources, ..State::default() }).map(|plan| plan.refusals.len())
    };
    assert_eq!(twins(10_000), Ok(10_000));
    assert!(twins(10_001).unwrap_err().ends_with("the limit is 10000"));
    let conditions = |count| {
        let composite = json!({"status": {"conditions": vec![json!({"type": "A", "status": "True"}); count]}}).into();
        plan_for(&Observed::default(), State { composite, ..State::default() }).map(|plan| plan.conditions.len())
    };
    assert_eq!(conditions(1000), Ok(1000));
    assert!(conditions(1001).unwrap_err().ends_with("more than 1000 conditions"));
}

fn any_children() -> impl Strategy<Value = BTreeMap<&'static str, Value>> {
    use prop::sample::select;
    let manifest = (select(vec!["Widget", "Widget", "Gadget", "Typo"]), select(vec![None, None, Some("x"), Some("y")]));
    prop::collection::btree_map(
        select(vec!["a", "b", "c", "d"]),
        manifest.prop_map(|(kind, name)| part(kind, name)),
        0..4,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_lost_or_wrongly_pruned_and_planning_again_changes_nothing(before in any_children(), after in any_children()) {
        let observed = existing(before);
        let plan = plan_for(&observed, desired(after.clone())).unwrap();
        let recorded = plan.references();
        prop_assert!(observed.children.iter().all(|child| recorded.contains(&&child.reference)));
        prop_assert!(plan.prunes().iter().all(|old| plan.children.iter().all(|new| new.reference != old.reference)));
        prop_assert_eq!(plan.children.len() + plan.refusals.len(), after.len());
        if !plan.refusals.is_empty() {
            prop_assert!(plan.prunes().is_empty());
            return Ok(());
        }
        let applied = plan.children.iter().map(|child| Existing::new(child.manifest.clone())).collect();
        let again = plan_for(&Observed { children: applied, ..observed }, desired(after)).unwrap();
        prop_assert!(again.prune_candidates.is_empty());
        prop_assert!(again.children.iter().map(|child| &child.manifest).eq(plan.children.iter().map(|child| &child.manifest)));
    }
}
