//! What must hold of each write that the engine sends, whether or not the server takes it.

use super::{Violation, contains_secret, of_rule};
use crate::Object;
use crate::checker::{NO_IDLE_VERSION, check_request};
use crate::faults::kinds::revision;
use crate::faults::trace::{Trace, Write};
use crate::faults::tree::BYSTANDER;
use crate::faults::workload::{Goal, Workload};

type Rule = fn(&Write, &Trace, &Workload) -> Option<&'static str>;

const RULES: &[(u8, Rule)] = &[
    (7, creates_under_a_finalizer),
    (8, deletes_only_what_it_has_identified),
    (9, leaves_alone_what_is_paused_or_observed),
    (10, knows_its_own_writes),
    (11, keeps_secrets),
];

pub(super) fn check(trace: &Trace, workload: &Workload) -> impl Iterator<Item = Violation> {
    trace.writes.iter().flat_map(move |write| {
        let own =
            RULES.iter().filter_map(move |(number, rule)| Some(Violation::new(*number, rule(write, trace, workload)?)));
        let place = |it: Violation| Violation {
            what: format!("{} {} in step {}: {}", write.target, write.name, write.arrived.step, it.what),
            ..it
        };
        contract(write).map(of_rule).into_iter().chain(own).map(place)
    })
}

fn contract(write: &Write) -> Option<&'static str> {
    let is_idle = write.succeeded() && write.revision == revision(&write.body);
    check_request(&write.body, None).or(is_idle.then_some(NO_IDLE_VERSION)).filter(|_| write.is_of_status())
}

fn creates_under_a_finalizer(write: &Write, trace: &Trace, _: &Workload) -> Option<&'static str> {
    let finalizes = |other: &Write| {
        other.succeeded()
            && other.arrived.time < write.arrived.time
            && other.body["metadata"]["finalizers"][0].is_string()
    };
    (write.target.starts_with("Create") && !trace.writes.iter().any(finalizes)).then_some("no finalizer is saved yet")
}

fn deletes_only_what_it_has_identified(write: &Write, _: &Trace, workload: &Workload) -> Option<&'static str> {
    if !write.target.to_lowercase().starts_with("delete") {
        None
    } else if write.is_to_aws() {
        (!matches!(workload.steps[write.arrived.step].goal, Goal::Gone(_))).then_some("the resource is still wanted")
    } else if write.name.ends_with(BYSTANDER) {
        Some("that object is somebody else's")
    } else {
        write.body["preconditions"]["uid"].is_null().then_some("it names no UID")
    }
}

/// The first step of a pause ends when the engine has reported it.
fn leaves_alone_what_is_paused_or_observed(write: &Write, _: &Trace, workload: &Workload) -> Option<&'static str> {
    let is_paused =
        matches!(&workload.steps[..=write.arrived.step], [.., a, b] if [a.goal, b.goal] == [Goal::Paused; 2]);
    if is_paused && !write.is_of_status() && !write.is_event() {
        return Some("the object is paused");
    }
    (write.name.ends_with(BYSTANDER) && !write.target.starts_with("delete")).then_some("that object is somebody else's")
}

/// A status write names the version that its reconcile has seen, and one object's reconciles do not overlap.
fn knows_its_own_writes(write: &Write, trace: &Trace, _: &Workload) -> Option<&'static str> {
    let seen = Some(revision(&write.body)).filter(|seen| *seen > 0 && write.is_of_status())?;
    let is_forgotten = |earlier: &Write| {
        (earlier.is_of_status() && earlier.succeeded() && earlier.body.uid() == write.body.uid())
            && earlier.arrived.process.is_some_and(|process| Some(process) == write.arrived.process)
            && earlier.answered.is_some_and(|answered| answered < write.arrived.time)
            && earlier.revision > seen
    };
    trace.writes.iter().any(is_forgotten).then_some("it rests on a view older than the engine's own last write")
}

fn keeps_secrets(write: &Write, _: &Trace, _: &Workload) -> Option<&'static str> {
    (write.is_event() && contains_secret(&write.body.to_string())).then_some("the event holds a Secret's value")
}
