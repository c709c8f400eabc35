//! The contract's rules for turning a report into a status.

use plumb_object::ObjectExt;
use plumb_object::json::items;
use serde_json::{Map, Value, json};

use crate::report::shorten;
use crate::types::{READY, RECONCILING, STALLED, SUPPORTED_FIELDS, SYNCED, UP_TO_DATE};
use crate::{Activity, Completion, Condition, ConditionStatus, Dialect, Report, reasons};

const MAX_MESSAGE_BYTES: usize = 8192;
const CONDITIONS: &str = "conditions";
const OBSERVED_GENERATION: &str = "observedGeneration";
const RESPONSIVE: &str = "Responsive";

/// The conditions that are present from the first reconcile, and never removed.
fn permanent(dialect: Dialect) -> [&'static str; 3] {
    [dialect.synced, READY, UP_TO_DATE]
}

/// The stored status that a report is merged with.
#[derive(Clone, Copy, Debug)]
pub struct PreviousStatus<'a> {
    /// The object that was evaluated, with the status it has.
    pub object: &'a Value,
    /// The part of that status which this writer owns.
    pub owned: &'a Value,
    /// Whether `status.observedGeneration` is this writer's, and not a field like any other.
    pub root_generation: bool,
}

impl PreviousStatus<'_> {
    fn generation(&self) -> i64 {
        self.object.generation().unwrap_or_default()
    }

    fn owns(&self, r#type: &str) -> bool {
        condition_entry(self.owned, r#type).is_some()
    }

    /// The generation that an earlier controller, which kept none at the root, last acted on.
    fn inherited_generation(&self, dialect: Dialect) -> Option<Value> {
        let live = Condition::all_of(self.object);
        let ready =
            live.iter().find(|condition| condition.r#type == READY && condition.status != ConditionStatus::Unknown)?;
        with_known_generation(dialect, ready, &live)
            .observed_generation
            .filter(|generation| *generation > 0)
            .map(Value::from)
    }

    /// An apply cannot remove a message that another writer left on one of our conditions, but it can blank it.
    fn must_blank_message(&self, r#type: &str) -> bool {
        match message_in(&self.object["status"], r#type) {
            Some(message) => message.is_empty() || message_in(self.owned, r#type).is_none(),
            None => false,
        }
    }
}

fn condition_entry<'a>(status: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&status[CONDITIONS]).iter().find(|entry| entry["type"] == r#type)
}

fn message_in<'a>(status: &'a Value, r#type: &str) -> Option<&'a str> {
    condition_entry(status, r#type)?["message"].as_str()
}

impl Report {
    /// Everything that the writer should own of the status after this report. It equals `previous.owned` when there is
    /// nothing to write. `now` is used only for conditions whose status changes.
    pub fn merge(&self, previous: PreviousStatus<'_>, now: &str) -> Value {
        self.merge_in(Dialect::CROSSPLANE, previous, now)
    }

    /// Does what [`Report::merge`] does, for a kind that spells its conditions another way than Crossplane's.
    pub fn merge_in(&self, dialect: Dialect, previous: PreviousStatus<'_>, now: &str) -> Value {
        let mut status = self.fields.clone().or_else(|| previous.owned.as_object().cloned()).unwrap_or_default();
        status.extend(self.amendments.clone());
        if previous.root_generation {
            self.set_root_generation(&mut status, dialect, previous);
        }
        let conditions = self.merged_conditions(dialect, previous, now).into_iter().map(|condition| {
            let mut entry = json!(condition);
            if condition.message.is_empty() && previous.must_blank_message(&condition.r#type) {
                entry["message"] = "".into();
            }
            entry
        });
        status.insert(CONDITIONS.into(), conditions.collect());
        status.into()
    }

    fn set_root_generation(&self, status: &mut Map<String, Value>, dialect: Dialect, previous: PreviousStatus<'_>) {
        let acted_on = match self.completion {
            Completion::Deferred => {
                let own = previous.owned.get(OBSERVED_GENERATION).filter(|own| **own != -1);
                own.cloned().or_else(|| previous.inherited_generation(dialect))
            }
            _ => Some(previous.generation().into()),
        };
        match acted_on {
            Some(generation) => status.insert(OBSERVED_GENERATION.into(), generation),
            None => status.remove(OBSERVED_GENERATION),
        };
    }

    /// Conditions keep their places, so that an unchanged status compares equal.
    fn merged_conditions(&self, dialect: Dialect, previous: PreviousStatus<'_>, now: &str) -> Vec<Condition> {
        let live = Condition::all_of(previous.object);
        let old = |r#type: &str| live.iter().find(|condition| condition.r#type == r#type);
        let is_stated = |stated: &[Condition], r#type: &str| stated.iter().any(|condition| condition.r#type == r#type);

        let mut stated: Vec<_> = self.conditions.iter().map(|new| dialect.translate(new, &self.activity)).collect();
        stated.extend(self.activity_condition());
        // `Responsive` is Crossplane's word for having dropped no event. Alerts may match it, and here it is always so.
        if previous.owns(RESPONSIVE) && !is_stated(&stated, RESPONSIVE) {
            stated.push(Condition::new(RESPONSIVE, true, "WatchCircuitClosed"));
        }
        for r#type in permanent(dialect) {
            if !is_stated(&stated, r#type) {
                stated.extend(self.implied(dialect, r#type, old(r#type)));
            }
        }
        let mut merged = Vec::new();
        let mut unknown = Vec::new();
        for condition in &live {
            if is_stated(&stated, &condition.r#type) || !self.keeps(dialect, &condition.r#type, previous) {
                continue;
            }
            if self.completion == Completion::Aborted && !permanent(dialect).contains(&condition.r#type.as_str()) {
                unknown.push(Condition::new(&condition.r#type, ConditionStatus::Unknown, reasons::FATAL_ERROR));
            } else {
                merged.push(with_known_generation(dialect, condition, &live));
            }
        }
        for new in stated.into_iter().chain(unknown) {
            let before = old(&new.r#type);
            merged.push(stamped(new, before, previous.generation(), now));
        }
        merged.sort_by_key(|new| live.iter().position(|old| old.r#type == new.r#type).unwrap_or(usize::MAX));
        dialect.arrange(&mut merged);
        merged
    }

    fn activity_condition(&self) -> Option<Condition> {
        match &self.activity {
            Activity::Settled | Activity::Unchanged => None,
            Activity::Reconciling { reason, message } => {
                Some(Condition::new(RECONCILING, true, reason).because(message))
            }
            Activity::Stalled { reason, message } => Some(Condition::new(STALLED, true, reason).because(message)),
        }
    }

    /// The new value of a permanent condition that the report does not state. `None` keeps the old one.
    fn implied(&self, dialect: Dialect, r#type: &str, old: Option<&Condition>) -> Option<Condition> {
        match old {
            None => Some(Condition::new(r#type, ConditionStatus::Unknown, reasons::PENDING)),
            // Its message blames things that a broken reconcile no longer looks at, and that may have recovered.
            Some(old)
                if r#type == READY
                    && old.is_false()
                    && matches!(self.completion, Completion::Failed | Completion::Aborted) =>
            {
                let message = format!("readiness cannot be evaluated: see {}", dialect.synced);
                Some(Condition::new(READY, false, &old.reason).because(message))
            }
            Some(_) => None,
        }
    }

    /// Whether a condition that the report does not state stays the writer's.
    fn keeps(&self, dialect: Dialect, r#type: &str, previous: PreviousStatus<'_>) -> bool {
        let owned = || previous.owns(r#type);
        match r#type {
            RECONCILING | STALLED => self.activity == Activity::Unchanged,
            // Every reconcile that looks at the spec decides on it, however that reconcile ends.
            SUPPORTED_FIELDS => self.completion == Completion::Deferred && owned(),
            _ if permanent(dialect).contains(&r#type) => true,
            _ => (self.completion != Completion::Complete || dialect.is_lasting(r#type)) && owned(),
        }
    }
}

fn stamped(new: Condition, old: Option<&Condition>, generation: i64, now: &str) -> Condition {
    let since = old.filter(|old| old.status == new.status && !old.last_transition_time.is_empty());
    Condition {
        observed_generation: Some(generation),
        last_transition_time: since.map_or(now, |old| &old.last_transition_time).to_owned(),
        message: shorten(new.message, MAX_MESSAGE_BYTES),
        ..new
    }
}

/// Readers take a condition without a generation for current, so one inherited like that gets the best that is known.
fn with_known_generation(dialect: Dialect, old: &Condition, live: &[Condition]) -> Condition {
    let last_synced = live.iter().find(|condition| condition.r#type == dialect.synced && condition.is_true());
    let known = old.observed_generation.or_else(|| last_synced?.observed_generation);
    Condition { observed_generation: Some(known.unwrap_or_default()), ..old.clone() }
}

/// Whether writing `status` to `object` would change only messages and fields, while it is still catching up.
pub fn is_progress_only(object: &Value, status: &Value) -> bool {
    let state = |status: &Value, r#type: &str| {
        let entry = condition_entry(status, r#type)?;
        Some([entry["status"].clone(), entry["reason"].clone(), entry[OBSERVED_GENERATION].clone()])
    };
    let is_unchanged =
        |r#type: &str| state(status, r#type).is_some_and(|new| Some(new) == state(&object["status"], r#type));
    [SYNCED, READY, UP_TO_DATE, RECONCILING].into_iter().all(is_unchanged)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// An object whose status has no other writer.
    fn write(object: &mut Value, report: &Report, now: &str) {
        let owned = object["status"].clone();
        object["status"] = report.merge(PreviousStatus { object, owned: &owned, root_generation: true }, now);
    }

    fn after(reports: &[(i64, Report)]) -> Value {
        let mut object = json!({"metadata": {}});
        for (turn, (generation, report)) in reports.iter().enumerate() {
            object["metadata"]["generation"] = json!(generation);
            write(&mut object, report, &format!("t{turn}"));
        }
        object
    }

    fn condition(object: &Value, r#type: &str) -> Condition {
        Condition::of(object, r#type).unwrap_or_else(|| panic!("no {type} in {object}"))
    }

    #[test]
    fn a_message_is_cut_only_beyond_8_kib() {
        let kept = |length| condition(&after(&[(1, Report::failed(&"a".repeat(length)))]), "Synced").message;
        assert_eq!([8192, 8193].map(kept), ["a".repeat(8192), "a".repeat(8189) + "…"]);
    }

    #[test]
    fn a_first_reconcile_that_fails_leaves_readiness_unknown() {
        let object = after(&[(1, Report::failed("no"))]);
        assert_eq!(condition(&object, READY).status, ConditionStatus::Unknown);
        assert_eq!(object["status"]["observedGeneration"], 1);
    }

    #[test]
    fn an_error_leaves_ready_under_its_old_generation() {
        let ready = condition(&after(&[(1, Report::ready()), (2, Report::failed("no"))]), READY);
        assert_eq!((ready.status, ready.observed_generation), (ConditionStatus::True, Some(1)));
    }

    #[test]
    fn an_error_withdraws_blame_that_it_cannot_check() {
        let object = after(&[(1, Report::waiting("Unready resources: a")), (1, Report::failed("no"))]);
        assert_eq!(condition(&object, READY).message, "readiness cannot be evaluated: see Synced");
    }

    #[test]
    fn pause_touches_only_synced() {
        let object = after(&[(1, Report::waiting("soon")), (2, Report::paused("paused"))]);
        assert_eq!(object["status"]["observedGeneration"], 1);
        assert_eq!(condition(&object, SYNCED).observed_generation, Some(2));
        assert_eq!(condition(&object, RECONCILING).observed_generation, Some(1));
    }

    #[test]
    fn an_extra_condition_survives_an_error_and_goes_with_the_next_complete_reconcile() {
        let extra = Report::ready().with(Condition::new("Routed", true, "Done"));
        let mut object = after(&[(1, extra), (1, Report::failed("no"))]);
        assert!(condition(&object, "Routed").is_true());
        write(&mut object, &Report { completion: Completion::Aborted, ..Report::failed("no") }, "later");
        assert_eq!(condition(&object, "Routed").status, ConditionStatus::Unknown);
        write(&mut object, &Report::ready(), "later");
        assert_eq!(Condition::of(&object, "Routed"), None);
    }

    #[test]
    fn an_inherited_status_is_corrected_and_other_writers_conditions_are_not_claimed() {
        let object = json!({"metadata": {"generation": 3}, "status": {"conditions": [
            {"type": "Synced", "status": "False", "reason": "ReconcileError", "message": "old", "lastTransitionTime": "t"},
            {"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": "t"},
            {"type": "Audited", "status": "True", "reason": "Yes", "lastTransitionTime": "t"},
        ]}});
        let previous = PreviousStatus { object: &object, owned: &Value::Null, root_generation: true };
        let status = Report::synced().merge(previous, "now");
        assert_eq!(status["conditions"][0]["message"], "");
        assert_eq!(status["conditions"][1]["observedGeneration"], 0);
        assert_eq!(status["conditions"].as_array().unwrap().len(), 3);
        assert_eq!(status["conditions"][2]["type"], "UpToDate");
    }

    #[test]
    fn a_paused_object_of_crossplanes_keeps_the_generation_it_was_ready_for_and_turns_responsive() {
        let mut object = json!({"metadata": {"generation": 4}, "status": {"conditions": [
            {"type": "Synced", "status": "False", "reason": "ReconcilePaused", "observedGeneration": 4},
            {"type": "Ready", "status": "True", "reason": "Available", "observedGeneration": 3},
            {"type": "Responsive", "status": "False", "reason": "WatchCircuitOpen", "observedGeneration": 3},
        ]}});
        write(&mut object, &Report::paused("paused"), "now");
        assert_eq!(object["status"]["observedGeneration"], 3);
        assert!(condition(&object, RESPONSIVE).is_true());

        let never_run = after(&[(1, Report::paused("paused")), (1, Report::paused("paused"))]);
        assert_eq!(never_run["status"].get("observedGeneration"), None);
    }

    #[test]
    fn only_a_change_of_words_or_fields_is_mere_progress() {
        let object = after(&[(1, Report::waiting("a, b"))]);
        let then = |report| after(&[(1, Report::waiting("a, b")), report])["status"].clone();
        assert!(is_progress_only(&object, &then((1, Report::waiting("b")))));
        assert!(!is_progress_only(&object, &then((2, Report::waiting("b")))));
        assert!(!is_progress_only(&object, &then((1, Report::ready()))));
        assert!(!is_progress_only(&object, &then((1, Report::failed("no")))));
    }

    fn any_report() -> impl Strategy<Value = Report> {
        prop::sample::select(vec![
            Report::ready(),
            Report::synced(),
            Report::waiting("soon"),
            Report::failed("no"),
            Report::stalled("Broken", "never"),
            Report::paused("paused"),
            Report::slow("wait"),
            Report::deleting("bye"),
            Report::ready().with(Condition::new("Routed", false, "No").because("é".repeat(MAX_MESSAGE_BYTES))),
        ])
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_history_keeps_the_contract(history in prop::collection::vec((0..2i64, any_report()), 1..12)) {
            let (mut object, mut generation) = (json!({"metadata": {}}), 1);
            for (turn, (edits, report)) in history.iter().enumerate() {
                generation += edits;
                object["metadata"]["generation"] = json!(generation);
                let before = object.clone();
                write(&mut object, report, &format!("t{turn}"));

                prop_assert!(permanent(Dialect::CROSSPLANE).iter().all(|r#type| Condition::of(&object, r#type).is_some()));
                prop_assert!(Condition::of(&object, RECONCILING).and(Condition::of(&object, STALLED)).is_none());
                for new in Condition::all_of(&object) {
                    prop_assert!(new.observed_generation.is_some_and(|stamp| stamp <= generation));
                    let Some(old) = Condition::of(&before, &new.r#type) else { continue };
                    prop_assert!(old.observed_generation <= new.observed_generation);
                    prop_assert_eq!(old.status == new.status, old.last_transition_time == new.last_transition_time);
                }
                let mut again = object.clone();
                write(&mut again, report, "later");
                prop_assert_eq!(&again, &object);
            }
        }
    }
}
