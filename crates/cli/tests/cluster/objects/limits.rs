//! Past a limit on depth or size, an Object names that limit, and still takes its target with it.

use super::*;
use crate::limits::nested;
use crate::nesting::assert_stalls_at_the_limit;

fn tree(w: &Objects, name: &str, depth: usize) -> Value {
    w.here(widget(1).named(name)).with(json!({"spec": {"tree": nested(depth)}}))
}

#[test]
fn an_object_past_a_limit_names_it_and_ends() {
    let w = Objects::private(&[]);
    let cases = [
        (w.map("large", &"x".repeat(800 << 10)), "with it, the object would be too large for etcd"),
        (tree(&w, "deep", 118), "with it, the object would nest more than 127 deep"),
        (tree(&w, "deeper", 121), "would nest more than 122 deep"),
        (tree(&w, "deepest", 130), "it nests more than 127 deep"),
    ];
    for (target, words) in cases {
        w.remove(&w.failing(&w.wrap(&target, json!({})), words));
        w.gone(&target);
    }
    w.remove(&w.ready(&w.wrap(&tree(&w, "fits", 117), json!({}))));
}

#[test]
fn an_object_or_a_target_that_becomes_too_deep_still_ends() {
    let w = Objects::private(&[]);
    let (edited, foreign) = (tree(&w, "edited", 1), tree(&w, "foreign", 1));
    let objects = [&edited, &foreign].map(|target| w.ready(&w.wrap(target, json!({}))));
    w.revise(&objects[0], json!({"spec": {"more": nested(140)}}));
    w.edit(&foreign, json!({"more": nested(140)}));
    for (object, target) in objects.iter().zip([&edited, &foreign]) {
        w.remove(&w.failing(object, "nests more than 127 deep"));
        w.gone(target);
    }
}

#[test]
fn a_kind_that_composes_itself_through_an_object_stalls() {
    let w = Objects::shared();
    let (like, config) = (w.composite("App", "", json!({})), through(&w.id));
    w.platform(move |call| {
        let next = like.clone().named(&format!("{}x", call.composite().name()));
        let spec = json!({"forProvider": {"manifest": next}}).with(config.clone());
        call.compose("again", json!({"apiVersion": NAMESPACED, "kind": "Object", "spec": spec}));
    });
    assert_stalls_at_the_limit(&w, &w.app(json!({})), "App");
}
