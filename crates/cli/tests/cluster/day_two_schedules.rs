//! The slice of the day-two schedules that runs with every change. `make faults ARGS='--day-two 50'` runs a thousand.

use plumb_testkit::faults::{DayTwo, Harness, Programs};

use crate::prelude::*;

#[test]
fn day_two_operations_under_faults_lose_no_token_and_make_nothing_twice() {
    explain_failure(|| {
        let reports = Scratch::default();
        let harness = Harness::start(Programs { plumb: PLUMB.into(), previous: None, aws: None }, &reports.join(""));
        let summary = harness.day_two(&DayTwo { seeds: 0..2, side_by_side: 2.try_into().unwrap() }).unwrap();
        assert!(summary.failures() == 0 && summary.schedules() == 32, "{}", summary.brief());
    });
}
