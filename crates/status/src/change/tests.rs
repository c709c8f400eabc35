use plumb_object::merge_patch;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::{Lag, Severity};

/// A managed resource, with a clock in minutes.
struct Resource {
    object: Value,
    minute: i64,
}

impl Resource {
    /// One whose provider has caught up.
    fn new(stated: Value, shown: Value) -> Self {
        let object = json!({
            "kind": "Database", "metadata": {"name": "db", "generation": 1},
            "spec": {"forProvider": stated}, "status": {"atProvider": shown, "conditions": []},
        });
        let mut resource = Self { object, minute: 0 };
        resource.say(SYNCED, true);
        resource
    }

    fn sized(size: i64) -> Self {
        Self::new(json!({"size": size}), json!({"size": size}))
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.minute * 60).unwrap()
    }

    /// Applies a patch of the settings a minute later.
    fn edit(&mut self, settings: Value) {
        self.minute += 1;
        let mut edited = self.object.clone();
        merge_patch::apply(&mut edited["spec"]["forProvider"], &settings);
        record(&mut edited, &self.object, self.now());
        if edited["spec"] != self.object["spec"] {
            edited.set_metadata("generation", self.object.generation().unwrap() + 1);
        }
        self.object = edited;
    }

    fn show(&mut self, shown: Value) {
        merge_patch::apply(&mut self.object["status"]["atProvider"], &shown);
    }

    fn say(&mut self, r#type: &str, holds: bool) {
        self.minute += 1;
        let new = Condition { last_transition_time: self.now().to_string(), ..Condition::new(r#type, holds, "Why") };
        let conditions = self.object["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["type"] != r#type);
        conditions.push(json!(new));
    }

    fn lag(&self) -> Option<Severity> {
        Lag::of(&self.object, true).map(|lag| lag.severity)
    }

    fn is_overdue_after(&mut self, minutes: i64) -> bool {
        self.minute += minutes;
        matches!(patience(&self.object, self.now()), Some(Patience::Over(_)))
    }
}

const PENDING: Option<Severity> = Some(Severity::Pending);
const FAILING: Option<Severity> = Some(Severity::Failing);

#[test]
fn the_value_that_a_new_reference_resolves_to_is_awaited() {
    let mut db = Resource::new(json!({"size": 1}), json!({"size": 1, "kmsKeyId": ""}));
    db.edit(json!({"kmsKeyIdSelector": {"matchControllerRef": true}}));
    db.object["spec"]["forProvider"]["kmsKeyId"] = json!("key-1");
    assert_eq!(db.lag(), PENDING);
    db.show(json!({"kmsKeyId": "key-1"}));
    assert_eq!(db.lag(), None);
}

#[test]
fn an_edit_is_awaited_until_each_field_shows_something_new() {
    let settings = json!({"disk": {"size": 1}, "tags": {"a": "b"}});
    let mut db = Resource::new(settings.clone(), settings);
    db.edit(json!({"disk": {"size": 2}, "tags": {"example.org/team": "red"}}));
    assert_eq!(Lag::of(&db.object, true).unwrap().cause, "status.atProvider does not show the new disk.size yet");
    db.show(json!({"disk": {"size": 8}}));
    assert_eq!(awaited_field(&db.object).unwrap(), "tags.example.org/team");
    db.show(json!({"tags": {"example.org/team": "red"}}));
    assert_eq!(db.lag(), None);
}

#[test]
fn what_the_status_cannot_tell_is_not_awaited() {
    let stated = json!({"password": "a", "zone": "any", "tags": {"a": "b"}});
    let shown = json!({"zone": "eu-1a", "tags": {"a": "b"}});
    for edit in [json!({"password": "b"}), json!({"zone": "near"}), json!({"tags": {"a": null}})] {
        let mut db = Resource::new(stated.clone(), shown.clone());
        db.edit(edit.clone());
        assert_eq!(db.lag(), None, "{edit}");
    }
    let mut observed = Resource::sized(1);
    observed.object["spec"]["managementPolicies"] = json!(["Observe"]);
    observed.edit(json!({"size": 2}));
    assert_eq!(observed.lag(), None);
}

#[test]
fn text_that_was_shown_to_the_letter_is_awaited_however_alike_the_new_one_looks() {
    for (old, new) in [
        (json!("1.5"), json!("1")),
        (json!("old.registry/app:1"), json!("app:1")),
        (json!("Prod"), json!("prod")),
        (json!([{"image": "old.registry/app:1"}]), json!([{"image": "app:1"}])),
    ] {
        let edited = || {
            let mut db = Resource::new(json!({"it": old}), json!({"it": old}));
            db.edit(json!({"it": new}));
            db.edit(json!({}));
            assert_eq!(db.lag(), PENDING, "{new}");
            db
        };
        let [mut done, mut reverted, mut same] = [edited(), edited(), edited()];
        done.show(json!({"it": new}));
        reverted.edit(json!({"it": old}));
        assert!(same.is_overdue_after(15));
        same.edit(json!({}));
        assert_eq!([done.lag(), reverted.lag(), same.lag()], [None; 3], "{new}");
    }
}

#[test]
fn an_edit_that_only_respells_is_not_awaited() {
    for (old, shown, new) in [
        (json!("15"), json!("15.4"), json!("15.4")),
        (json!("MON"), json!("mon"), json!("Mon")),
        (json!(r#"{"a":1}"#), json!(r#"{"a":1}"#), json!(r#"{ "a": 1 }"#)),
        (json!(["a", "b"]), json!(["a", "b"]), json!(["b", "a"])),
    ] {
        let mut db = Resource::new(json!({"it": old}), json!({"it": shown}));
        db.edit(json!({"it": new}));
        assert_eq!(db.lag(), None, "{new}");
    }
}

#[test]
fn a_respelt_field_is_still_awaited() {
    let mut db = Resource::new(json!({"engine": "15"}), json!({"engine": "15.4"}));
    db.edit(json!({"engine": "16"}));
    assert_eq!(db.lag(), PENDING);
    db.show(json!({"engine": "16.1"}));
    assert_eq!(db.lag(), None);
}

#[test]
fn an_edit_during_the_creation_is_awaited_once_the_first_values_show() {
    let mut db = Resource::new(json!({"size": 1}), json!({}));
    db.object.set_annotation("crossplane.io/external-create-pending", "1970-01-01T00:00:00Z");
    db.edit(json!({"size": 2}));
    db.show(json!({"size": 1}));
    assert_eq!(db.lag(), PENDING);
}

#[test]
fn a_list_is_awaited_once_the_resolver_has_given_it_another_value() {
    let mut db =
        Resource::new(json!({"rule": [{"keyRef": {"name": "a"}, "key": "a"}]}), json!({"rule": [{"key": "a"}]}));
    db.edit(json!({"rule": [{"keyRef": {"name": "b"}}]}));
    db.object["spec"]["forProvider"]["rule"][0]["key"] = json!("b");
    db.edit(json!({}));
    assert_eq!(db.lag(), PENDING);
}

#[test]
fn a_value_that_never_shows_is_given_up_by_the_first_apply_after_the_limit() {
    for (is_async, limit) in [(false, 15), (true, 60)] {
        let mut db = Resource::sized(8);
        if is_async {
            db.say(LAST_ASYNC_OPERATION, true);
        }
        db.edit(json!({"size": 7}));
        assert!(!db.is_overdue_after(limit - 2));
        db.edit(json!({}));
        assert!(db.is_overdue_after(1), "an apply that edits nothing does not restart the wait");
        assert_eq!(db.lag(), PENDING);
        db.edit(json!({}));
        assert_eq!(db.lag(), None);
    }
}

#[test]
fn work_that_is_running_or_being_retried_is_never_given_up() {
    let mut db = Resource::sized(1);
    db.say(LAST_ASYNC_OPERATION, false);
    db.edit(json!({"size": 99}));
    for _ in 0..5 {
        db.say(SYNCED, true);
        assert!(!db.is_overdue_after(30));
    }
    db.say(ASYNC_OPERATION, false);
    assert!(!db.is_overdue_after(600));
}

#[test]
fn only_a_failure_since_the_last_change_of_the_spec_counts() {
    let mut db = Resource::new(json!({"password": "a"}), json!({}));
    db.say(LAST_ASYNC_OPERATION, false);
    db.edit(json!({}));
    assert_eq!(db.lag(), FAILING, "a new label cures nothing");
    db.edit(json!({"password": "b"}));
    assert_eq!(db.lag(), None);
    db.edit(json!({}));
    assert_eq!(db.lag(), None);
    db.say(LAST_ASYNC_OPERATION, false);
    assert_eq!(db.lag(), FAILING);
}

#[test]
fn a_revert_is_not_held_by_the_operation_that_was_running_but_the_next_edit_is_by_its_own() {
    let mut db = Resource::sized(1);
    db.edit(json!({"size": 99}));
    db.edit(json!({"size": 1}));
    db.say(LAST_ASYNC_OPERATION, false);
    assert_eq!(db.lag(), None);
    db.edit(json!({"size": 100}));
    assert_eq!(db.lag(), PENDING);
    db.say(LAST_ASYNC_OPERATION, false);
    assert_eq!(db.lag(), FAILING);
}

#[test]
fn a_field_that_is_dropped_after_a_revert_answers_for_its_own_failure() {
    let settings = json!({"size": 1, "tags": {"a": "b"}});
    let mut db = Resource::new(settings.clone(), settings);
    db.edit(json!({"size": 99}));
    db.edit(json!({"size": 1}));
    db.edit(json!({}));
    db.say(LAST_ASYNC_OPERATION, false);
    assert_eq!(db.lag(), None, "a new label leaves the revert in force");
    db.edit(json!({"tags": {"a": null}}));
    assert_eq!(db.lag(), None);
    db.say(LAST_ASYNC_OPERATION, false);
    assert_eq!(db.lag(), FAILING);
}

#[test]
fn an_apply_that_leaves_the_spec_alone_supersedes_nothing() {
    for has_note in [false, true] {
        let mut db = Resource::new(json!({"size": 1, "password": "a"}), json!({"size": 1}));
        if has_note {
            db.edit(json!({"size": 2}));
            db.show(json!({"size": 2}));
        }
        db.say(LAST_ASYNC_OPERATION, false);
        db.edit(json!({}));
        // The provider initialises a field late.
        db.object.set_metadata("generation", db.object.generation().unwrap() + 1);
        assert_eq!(db.lag(), FAILING);
        db.edit(json!({"password": null}));
        assert_eq!(db.lag(), None, "dropping the field that failed is a change");
    }
}

#[test]
fn a_note_that_cannot_be_read_holds_nothing_back() {
    let mut db = Resource::sized(1);
    for note in ["", "[]", r#"{"at": "soon"}"#, r#"{"at": "1970-01-01T00:00:00Z", "fields": {"no pointer": null}}"#] {
        db.object.set_annotation(LAST_CHANGE, note);
        assert_eq!(db.lag(), None, "{note}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// A step is an edit to a size or, without one, the end of the operation that is running.
    #[test]
    fn however_edits_and_operations_overlap_it_lags_just_while_the_size_differs(
        steps in prop::collection::vec(prop::option::of(1..4i64), 1..12),
    ) {
        let (mut db, mut wanted, mut shown, mut running) = (Resource::sized(1), 1, 1, None);
        for step in steps {
            match step {
                Some(size) => {
                    wanted = size;
                    db.edit(json!({"size": size}));
                }
                None => {
                    shown = running.take().unwrap_or(shown);
                    db.show(json!({"size": shown}));
                }
            }
            running = running.or((wanted != shown).then_some(wanted));
            prop_assert_eq!(db.lag().is_some(), wanted != shown);
        }
    }
}
