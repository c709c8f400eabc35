use plumb_function::protocol;
use plumb_status::ConditionStatus;
use plumb_status::types::SYNCED;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::testing::{app, desired, existing, part, plan_for};
use crate::{Observed, Rules, stamp};

/// A composite at generation 5 with one child, `db`, at generation 2.
#[derive(Clone, Debug)]
struct Scene {
    ready_since: Option<i64>,
    called_ready: bool,
    stamp: i64,
    /// The child's `Ready`, its `Synced`, and the generation that it reports on that.
    child: (bool, bool, i64),
    refused: bool,
    changed: bool,
}

const SETTLED: Scene = Scene {
    ready_since: Some(5),
    called_ready: true,
    stamp: 5,
    child: (true, true, 2),
    refused: false,
    changed: false,
};
const EDITED: Scene = Scene { ready_since: Some(4), child: (true, true, 1), ..SETTLED };

impl Scene {
    fn parts(&self) -> (Composite<'static>, Plan, Outcome) {
        let ready =
            self.ready_since.map(|since| json!({"type": "Ready", "status": "True", "observedGeneration": since}));
        let mut plan = plan_for(&Observed::default(), desired([("db", part("Widget", Some("w")))])).unwrap();
        if !self.called_ready {
            plan.children[0].ready = false;
            plan.unready.push("db".into());
        }
        let mut child = plan.children[0].manifest.clone();
        stamp(&mut child, Some(self.stamp));
        child["metadata"]["generation"] = json!(2);
        let synced =
            Condition { observed_generation: Some(self.child.2), ..Condition::new(SYNCED, self.child.1, "Why") };
        child["status"] = json!({"conditions": [Condition::new(READY, self.child.0, "Why"), synced]});
        let applied = if self.refused { Err("spec.size is invalid".into()) } else { Ok(child.into()) };
        let outcome = Outcome { children: [("db".into(), applied)].into(), error: None, changed: self.changed };
        (app().with_status(json!({"conditions": Vec::from_iter(ready)})), plan, outcome)
    }

    fn judged(&self) -> Report {
        let (composite, plan, outcome) = self.parts();
        judge(&composite, &plan, &StepResults::default(), &outcome)
    }
}

/// `Ready` for this generation, `UpToDate`, and whether anything is said to be under way.
fn summary(report: &Report) -> (Option<bool>, bool, bool) {
    let holds = |r#type| report.condition(r#type).map(Condition::is_true);
    (holds(READY), holds(UP_TO_DATE).unwrap(), report.activity != Activity::Settled)
}

#[test]
fn ready_waits_for_a_changed_child_without_an_outage() {
    assert_eq!(summary(&EDITED.judged()), (None, false, true));
    assert_eq!(summary(&Scene { child: (true, true, 2), ..EDITED }.judged()), (Some(true), true, false));
}

#[test]
fn a_failing_sibling_blocks_a_new_composite_but_not_an_edit() {
    let failing = Scene { stamp: 4, child: (true, false, 2), ..EDITED };
    assert_eq!(summary(&failing.judged()), (Some(true), false, false));
    assert_eq!(summary(&Scene { ready_since: None, ..failing }.judged()), (Some(false), false, true));
}

#[test]
fn later_lag_shows_in_up_to_date_alone_and_names_its_path() {
    let report = Scene { child: (true, false, 2), ..SETTLED }.judged();
    assert_eq!(summary(&report), (Some(true), false, false));
    assert_eq!(report.condition(UP_TO_DATE).unwrap().message, "db (Widget team/w): Why");
    assert!(!report.may_wait);
}

#[test]
fn the_three_exemptions() {
    assert_eq!(summary(&Scene { child: (false, true, 1), ..EDITED }.judged()).0, Some(true));

    let (composite, mut plan, outcome) = EDITED.parts();
    let rules = Rules { catch_up: false, ..composite.rules.clone() };
    let relaxed = Composite::new(composite.object.clone(), &rules);
    assert_eq!(summary(&judge(&relaxed, &plan, &StepResults::default(), &outcome)).0, Some(true));

    plan.ready = Some(true);
    assert_eq!(summary(&judge(&composite, &plan, &StepResults::default(), &outcome)).0, Some(true));
}

#[test]
fn a_child_that_is_leaving_is_waited_for_and_named_beside_a_refusal() {
    let prune_candidates =
        plan_for(&existing([("old", part("Widget", Some("o")))]), desired([])).unwrap().prune_candidates;
    let report = |scene: Scene| {
        let (composite, mut plan, outcome) = scene.parts();
        plan.prune_candidates = prune_candidates.clone();
        judge(&composite, &plan, &StepResults::default(), &outcome)
    };
    assert_eq!(summary(&report(Scene { ready_since: Some(4), ..SETTLED })), (None, false, true));
    assert_eq!(
        report(Scene { refused: true, ..EDITED }).error().unwrap(),
        "Unsynced resources: db. Resource \"db\": spec.size is invalid. \
         No longer desired, and not deleted before every apply succeeds: Widget team/o",
    );
}

#[test]
fn functions_cannot_forge_the_contracts_conditions() {
    let condition = |r#type: &str, status: protocol::ConditionStatus| protocol::Condition {
        r#type: r#type.into(),
        status: status.into(),
        ..Default::default()
    };
    let conditions = vec![
        condition("Ready", protocol::ConditionStatus::True),
        condition("Reconciling", protocol::ConditionStatus::False),
        condition("Routed", protocol::ConditionStatus::Unspecified),
    ];
    let (composite, plan, outcome) = EDITED.parts();
    let report = judge(&composite, &plan, &StepResults { conditions, ..StepResults::default() }, &outcome);
    assert_eq!(summary(&report), (None, false, true));
    assert_eq!(report.condition("Routed").unwrap().status, ConditionStatus::Unknown);
}

#[test]
fn keys_are_listed_as_crossplane_lists_them() {
    let list = |count| listed(["a", "b", "c", "d", "e"].into_iter().take(count));
    assert_eq!([list(1), list(2), list(3), list(5)], ["a", "a, b", "a, b, and c", "a, b, c, and 2 more"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn ready_is_never_claimed_or_withdrawn_without_cause(
        ready_since in prop::option::of(3..=5i64), called_ready: bool, stamp in 3..=5i64,
        child in (any::<bool>(), any::<bool>(), 1..=2i64), refused: bool, changed: bool,
    ) {
        let report = Scene { ready_since, called_ready, stamp, child, refused, changed }.judged();
        let (ready, up_to_date, under_way) = summary(&report);
        let caught_up = child.1 && child.2 == 2;
        if ready == Some(true) {
            prop_assert!(called_ready && !refused && !changed && !under_way);
            prop_assert!(caught_up || !child.0 || ready_since.is_some_and(|since| stamp <= since));
        } else {
            prop_assert!(under_way && !up_to_date);
            prop_assert_eq!(ready.is_none(), ready_since.is_some() && called_ready);
        }
        prop_assert!(caught_up || !up_to_date);
    }
}
