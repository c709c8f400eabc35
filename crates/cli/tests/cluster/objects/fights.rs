//! Another writer that keeps changing a field of a target.

use super::*;
use crate::fights::{assert_no_fight, fight};

#[test]
fn a_fight_for_a_targets_field_is_named_and_clears() {
    let w = Objects::shared();
    let (target, rival) = (w.map("target", "1"), json!({"data": {"value": "2"}}));
    let object = w.ready(&w.wrap(&target, json!({})));
    w.patch(&target, rival.clone());
    w.has_value(&target, "1");
    assert_no_fight(&w, &object);

    let message = fight(&w, &target, &rival, &object);
    assert!(message.contains(r#"target: the field manager "test" keeps changing data.value"#), "{message}");
    w.has_value(&target, "1");
    w.until(&object, "UpToDate", |object| object.holds("UpToDate"));
}
