use proptest::prelude::*;
use serde_json::Value;

use crate::testing::{app, desired, existing, managed, marked, part, plan_for};
use crate::{Existing, Observed, Plan};

fn plan_with_moves<'a>(observed: &mut Observed, wanted: impl IntoIterator<Item = (&'a str, Value)>) -> Plan {
    let wanted = desired(wanted);
    observed.follow_moves(&app(), &wanted);
    assert!(!observed.follow_moves(&app(), &wanted), "the moves have settled");
    plan_for(observed, wanted).unwrap()
}

fn name_of(observed: &Observed, key: &str) -> String {
    observed.children.iter().find(|child| child.key() == Some(key)).unwrap().reference.name.clone()
}

#[test]
fn a_new_key_keeps_the_object_that_it_names_in_any_way() {
    let cases = [
        (managed("orders"), managed("orders")),
        (part("Widget", Some("fixed")), part("Widget", Some("fixed"))),
        (part("Widget", None), marked(&[("moved-from", "older, old")])),
    ];
    for (before, after) in cases {
        let mut observed = existing([("old", before)]);
        let name = name_of(&observed, "old");
        let plan = plan_with_moves(&mut observed, [("new", after)]);
        assert_eq!((plan.children[0].reference.name.as_str(), plan.prune_candidates.len()), (name.as_str(), 0));
        assert_eq!(Vec::from_iter(observed.state(&app()).resources.keys()), ["new"]);
    }
}

#[test]
fn another_external_resource_is_no_move() {
    let mut observed = existing([("old", managed("orders"))]);
    assert_eq!(plan_with_moves(&mut observed, [("new", managed("users"))]).prune_candidates.len(), 1);
}

#[test]
fn keys_that_count_through_names_follow_them_unless_that_would_push_a_child_out() {
    let list =
        |names: &'static str| ["0", "1", "2"].into_iter().zip(names.split(' ').map(|it| part("Widget", Some(it))));
    let names_after = |edit| {
        let plan = plan_with_moves(&mut existing(list("a b")), list(edit));
        let kept = Vec::from_iter(plan.children.iter().map(|child| child.reference.name.as_str())).join(" ");
        (kept, Vec::from_iter(plan.prunes().iter().map(|child| child.reference.name.as_str())).join(" "))
    };
    assert_eq!(names_after("b a"), ("b a".into(), String::new()));
    assert_eq!(names_after("c a b"), ("c a b".into(), String::new()));
    assert_eq!(names_after("b"), ("b".into(), "a".into()));
    assert_eq!(names_after("b c"), ("a b".into(), String::new()));
}

#[test]
fn an_old_key_can_be_used_again_after_a_move() {
    let mut observed = existing([("old", part("Widget", None))]);
    plan_with_moves(&mut observed, [("new", marked(&[("moved-from", "old")]))]);
    let plan = plan_with_moves(&mut observed, [("new", part("Widget", None)), ("old", part("Widget", None))]);
    assert_eq!((plan.children.len(), plan.refusals.len()), (2, 0));
}

#[test]
fn a_move_that_is_taken_back_keeps_the_object() {
    let mut observed = existing([("old", part("Widget", None))]);
    plan_with_moves(&mut observed, [("new", marked(&[("moved-from", "old")]))]);
    assert!(plan_with_moves(&mut observed, [("old", part("Widget", None))]).prune_candidates.is_empty());
}

#[test]
fn a_move_that_cannot_be_made_is_refused_and_prunes_nothing() {
    let moved = || marked(&[("moved-from", "old")]);
    let mut other_kind = moved();
    other_kind["kind"] = "Gadget".into();
    let cases = [
        (vec![("new", moved()), ("old", part("Widget", None))], "the pipeline still returns"),
        (vec![("new", other_kind)], "is of another kind"),
        (vec![("new", moved()), ("newer", moved())], "another resource names it too"),
    ];
    for (wanted, why) in cases {
        let plan = plan_with_moves(&mut existing([("old", part("Widget", None))]), wanted);
        assert!(plan.refusals["new"].contains(why) && plan.prunes().is_empty(), "{:?}", plan.refusals);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(15), ..ProptestConfig::default() })]

    /// Keys count through a list, which loses, gains and reorders items. Then the reconcile ends after any of its
    /// applies.
    #[test]
    fn an_object_never_goes_while_its_external_resource_is_wanted(
        items in Just(vec!["a", "b", "c", "d", "x", "y"]).prop_shuffle(),
        count in 1..=6_usize,
        is_applied in any::<[bool; 6]>(),
    ) {
        const KEYS: [&str; 6] = ["0", "1", "2", "3", "4", "5"];
        let wanted = || KEYS.into_iter().zip(items[..count].iter().map(|item| managed(item)));
        let external = |object: &Value| object["metadata"]["annotations"]["crossplane.io/external-name"].clone();
        let before = existing(KEYS.into_iter().zip(["a", "b", "c", "d"].map(managed)));

        let mut partly = before.clone();
        let first = plan_with_moves(&mut before.clone(), wanted());
        for (child, _) in first.children.iter().zip(is_applied).filter(|(_, is_applied)| *is_applied) {
            partly.children.retain(|live| live.reference != child.reference);
            partly.children.push(Existing::new(child.manifest.clone()));
        }
        for plan in [first, plan_with_moves(&mut partly, wanted())] {
            prop_assert!(plan.refusals.is_empty(), "{:?}", plan.refusals);
            for live in &before.children {
                if let Some(child) = plan.children.iter().find(|it| external(&it.manifest) == external(&live.object)) {
                    prop_assert_eq!(&child.reference, &live.reference);
                }
            }
        }
    }
}
