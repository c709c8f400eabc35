//! The checker's rules have unit tests. This shows that it really watches, and that a breach fails the test.

use crate::prelude::*;

#[test]
#[should_panic(expected = "broke its contract")]
fn a_planted_lie_fails_the_test_that_owns_the_object() {
    let w = world();
    // It looks like a composite, but has no XRD, so no controller mends its status.
    w.create(&part_crd(&w.group, "Liar").with(json!({"spec": {"names": {"categories": ["composite"]}}})));
    let liar = w.create(&w.composite("Liar", "liar", json!({})));
    until("the checker has seen it", || !w.history(&liar).is_empty());
    w.set_status(&liar, json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 7}]}));
}
