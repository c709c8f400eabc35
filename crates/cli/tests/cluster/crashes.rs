//! The slice of the fault harness that runs with every change. `make faults` runs it all.

use plumb_testkit::faults::{Campaign, Harness, Programs};

use crate::prelude::*;

#[test]
fn a_composite_keeps_the_invariants_through_a_crash_at_each_of_its_writes() {
    let reports = Scratch::default();
    let harness = Harness::start(Programs { plumb: PLUMB.into(), previous: None, aws: None }, &reports.join(""));
    let summary =
        harness.campaign(&Campaign { workloads: vec!["composite".into()], crashes: true, seeds: 0..0 }).unwrap();
    assert!(summary.failures() == 0 && summary.schedules() >= 30, "{summary}");
}
