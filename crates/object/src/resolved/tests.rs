use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn with_rules(rules: Value) -> Value {
    json!({"spec": {"forProvider": {"rule": rules}}})
}

/// An object whose list the resolver has just applied.
fn resolved(rules: Value) -> Value {
    let owned = json!({"f:spec": {"f:forProvider": {"f:rule": {}}}});
    let mut live = with_rules(rules);
    live.set_metadata("managedFields", json!([{"manager": RESOLVER, "fieldsV1": owned}]));
    live
}

fn applied(rules: Value, live: &Value) -> Value {
    let mut manifest = with_rules(rules);
    keep(&mut manifest, live);
    manifest["spec"]["forProvider"]["rule"].take()
}

fn selecting(label: &str) -> Value {
    json!({"keySelector": {"matchLabels": {"for": label}}})
}

fn selected(label: &str) -> Value {
    json!({"keySelector": {"matchLabels": {"for": label}}, "keyRef": {"name": label}, "key": format!("arn:{label}")})
}

#[test]
fn resolved_values_follow_their_reference_through_the_list() {
    let live = resolved(json!([selected("a"), selected("b")]));
    let stated = json!([selecting("c"), selecting("b"), selecting("a")]);
    assert_eq!(applied(stated, &live), json!([selecting("c"), selected("b"), selected("a")]));
}

#[test]
fn items_with_one_selector_keep_their_own_answers_when_one_is_removed() {
    let on_port = |port: u16, key: &str| json!({"port": port, "keySelector": {}, "keyRef": {"name": key}, "key": key});
    let live = resolved(json!([on_port(80, "a"), on_port(443, "b")]));
    assert_eq!(applied(json!([{"port": 443, "keySelector": {}}]), &live), json!([on_port(443, "b")]));
}

#[test]
fn a_field_that_is_only_named_like_a_reference_can_be_dropped() {
    let live = resolved(json!([{"roleRef": {"name": "a"}, "roleArn": "x", "roleSessionName": "dropped"}]));
    let kept = applied(json!([{"roleRef": {"name": "a"}}]), &live);
    assert_eq!(kept, json!([{"roleRef": {"name": "a"}, "roleArn": "x"}]));
}

#[test]
fn what_the_manifest_changes_or_drops_is_not_kept() {
    let mut item = selected("a");
    item["keyType"] = json!("dropped");
    item["port"] = json!(80);
    let live = resolved(json!([item]));
    assert_eq!(applied(json!([selecting("a")]), &live), json!([selected("a")]));

    let mut pinned = selecting("a");
    pinned["keyRef"] = json!({"name": "other"});
    for stated in [json!([{"key": "mine"}]), json!([{"keyRef": {"name": "other"}}]), json!([pinned]), json!([{}])] {
        assert_eq!(applied(stated.clone(), &live), stated);
    }
}

#[test]
fn a_value_that_was_stated_beside_a_selector_was_not_resolved() {
    let mut stated = selecting("a");
    stated["key"] = json!("mine");
    assert_eq!(applied(json!([selecting("a")]), &resolved(json!([stated]))), json!([selecting("a")]));
}

#[test]
fn plurals_irregular_names_and_nested_lists_are_known() {
    let (one, many) = (json!({"name": "a"}), json!([{"name": "a"}]));
    let cases = [
        (json!({"subnetIdSelector": {}}), json!({"subnetIdSelector": {}, "subnetIdRefs": many, "subnetIds": ["x"]})),
        (json!({"policyRefs": many}), json!({"policyRefs": many, "policies": ["x"]})),
        (json!({"roleRef": one}), json!({"roleRef": one, "roleArn": "x"})),
        (json!({"principalFromRoleRef": one}), json!({"principalFromRoleRef": one, "principal": "x"})),
        (json!({"to": {"target": [selecting("a")]}}), json!({"to": {"target": [selected("a")]}})),
    ];
    for (stated, live) in cases {
        assert_eq!(applied(json!([stated]), &resolved(json!([live]))), json!([live]));
    }
    let stated = json!([{"passwordSecretRef": one}]);
    assert_eq!(applied(stated.clone(), &resolved(json!([{"passwordSecretRef": one, "password": "x"}]))), stated);
}

#[test]
fn defaults_and_dropped_empty_maps_do_not_make_another_reference() {
    let stated = json!({"matchLabels": {}, "policy": {"resolve": "Always"}});
    let stored = json!({"policy": {"resolve": "Always", "resolution": "Required"}});
    let live = resolved(json!([{"keySelector": stored, "keyRef": {"name": "a"}, "key": "x"}]));
    let expected = json!([{"keySelector": stated, "keyRef": {"name": "a"}, "key": "x"}]);
    assert_eq!(applied(json!([{"keySelector": stated}]), &live), expected);
}

#[test]
fn only_a_list_that_the_resolver_has_written_is_touched() {
    let untouched = with_rules(json!([selected("a")]));
    assert_eq!(applied(json!([selecting("a")]), &untouched), json!([selecting("a")]));

    let mut taken_back = with_rules(json!([selecting("a")]));
    keep(&mut taken_back, &resolved(json!([selected("a")])));
    assert_eq!(taken_back.annotation(RESOLVED_LISTS), Some("/spec/forProvider/rule"));
    assert_eq!(applied(json!([selecting("a")]), &taken_back), json!([selected("a")]));

    let mut tried = taken_back.clone();
    remove_dropped(&mut tried, &taken_back, &json!({"spec": {"forProvider": {}}}));
    assert_eq!(tried["spec"], json!({"forProvider": {}}));
}

#[test]
fn only_what_a_dropped_reference_had_resolved_is_abandoned() {
    let settings = |settings: Value| json!({"spec": {"forProvider": settings}});
    let live = settings(json!({"keyRef": {"name": "a"}, "key": "x", "size": 1, "rule": [selected("a")]}));
    assert_eq!(abandoned(&settings(selecting("b")), &live), [""; 0]);
    let swapped = settings(json!({"roleSelector": {}}));
    assert_eq!(abandoned(&swapped, &live), ["/spec/forProvider/key", "/spec/forProvider/keyRef"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Otherwise the resolver and the applier would take turns.
    #[test]
    fn one_apply_delivers_any_edit_and_the_next_has_nothing_to_do(
        before in prop::collection::vec("[abc]", 0..5), after in prop::collection::vec("[abc]", 0..5),
    ) {
        let live = resolved(before.iter().map(|label| selected(label)).collect());
        let stated: Value = after.iter().map(|label| selecting(label)).collect();
        let expected = after.iter().map(|label| if before.contains(label) { selected(label) } else { selecting(label) });
        prop_assert_eq!(applied(stated.clone(), &live), expected.collect::<Value>());

        let settled: Value = after.iter().map(|label| selected(label)).collect();
        prop_assert_eq!(applied(stated, &resolved(settled.clone())), settled);
    }
}
