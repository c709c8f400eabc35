//! Past a limit on depth or size, a composite names that limit, recovers, and can be deleted.

use crate::prelude::*;

pub(crate) fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| Value::Object([("a".to_owned(), inner)].into_iter().collect()))
}

#[test]
fn a_composite_that_nests_too_deeply_says_so_recovers_and_goes() {
    let w = World::private(PLUMB, &[]);
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let deepen = || w.failing(&w.edit(&app, json!({"extra": nested(140)})), "nests more than 127 deep");
    assert_eq!(deepen().reason("Stalled"), "Unreadable");
    w.ready(&w.edit(&app, json!({"extra": null})));
    deepen();
    w.delete(&app);
    w.gone(&app);
}

#[test]
fn a_child_that_another_writer_has_made_too_deep_is_named_and_holds_up_no_deletion() {
    let w = World::private(PLUMB, &[]);
    w.platform(one_widget);
    let (app, part) = ready_app(&w);
    w.edit(&part, json!({"theirs": nested(140)}));
    assert!(w.failing(&app, "nests more than 127 deep").message("Synced").contains(part.name()));
    w.delete(&app);
    w.gone(&app);
    drop(w.try_delete(&part, &json!({})));
}

#[test]
fn a_status_or_a_child_that_etcd_cannot_take_is_blamed_on_its_size() {
    let w = World::private(PLUMB, &[]);
    // The server refuses the smaller in etcd's words, and the larger in gRPC's.
    w.platform(|call| match call.spec("size").as_i64() {
        Some(1) => call.set_status("text", "x".repeat(1600 << 10)),
        Some(2) => call.set_status("text", "x".repeat(2200 << 10)),
        _ => call.compose("part", widget(1).with(json!({"spec": {"text": "x".repeat(1600 << 10)}}))),
    });
    let app = w.app(json!({}));
    for (size, what) in [(1, "the status cannot be stored"), (2, "the status cannot be stored"), (3, "part")] {
        let failing = w.failing(&w.edit(&app, json!({"size": size})), what);
        assert!(failing.message("Synced").contains("too large for etcd"), "{}", failing.message("Synced"));
    }
    w.delete(&app);
    w.gone(&app);
}
