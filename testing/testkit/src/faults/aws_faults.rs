//! Injects a scenario's faults into the calls from `plumb-aws` to moto.

use std::thread::sleep;
use std::time::Instant;

use super::concurrent_writes;
use super::kinds::Kind;
use super::relay::{DELAY, Relay};
use super::scenario::State;
use super::schedule::{AWS_CALL, AWS_CREATE, FaultEffect, WRITE};
use super::trace::Write;
use crate::aws::{Answer, Exchange};
use crate::{RUNTIME, block_on};

const CONCEALED_READS: usize = 2;

/// Does to a call what its scenario's faults say. `None` hangs up.
pub(super) fn handle(call: &Exchange, relay: &Relay) -> Option<Answer> {
    let Some(scenario) = relay.scenarios.named_in(&call.body) else { return Some(call.perform()) };
    let targets = match call.operation.as_str() {
        _ if !call.mutates() => vec![AWS_CALL],
        create if create.starts_with("Create") => vec![create, WRITE, AWS_CALL, AWS_CREATE],
        other => vec![other, WRITE, AWS_CALL],
    };
    let (flight, arrived, effect) = scenario.admit(&targets, *relay.process.lock())?;
    match effect {
        Some(FaultEffect::KillBefore) => return None,
        Some(FaultEffect::Refuse(403) | FaultEffect::ExpireCredentials) => {
            return Some(call.refuse(403, "ExpiredToken"));
        }
        Some(FaultEffect::Refuse(429) | FaultEffect::Throttle) => return Some(call.refuse(400, "Throttling")),
        Some(FaultEffect::Refuse(_)) => return Some(call.refuse(503, "ServiceUnavailable")),
        Some(FaultEffect::NotFoundAfterCreate) => scenario.update(|state| state.concealed_reads = CONCEALED_READS),
        Some(FaultEffect::ConcurrentWrite(how)) => block_on(concurrent_writes::begin(how, &scenario, &relay.admin)),
        _ => {}
    }
    if !call.mutates() && scenario.update(State::take_concealed_read) {
        return Some(not_found(call, scenario.schedule.workload.kind()));
    }
    let is_answered =
        !matches!(effect, Some(FaultEffect::KillAfter | FaultEffect::LoseReply | FaultEffect::CommitLate));
    let (call, admin) = (call.clone(), relay.admin.clone());
    let delivery = RUNTIME.spawn_blocking(move || {
        if matches!(effect, Some(FaultEffect::Delay | FaultEffect::CommitLate)) {
            sleep(DELAY);
        }
        let answer = call.perform();
        let scenario = &flight.0;
        if call.mutates() {
            let write = Write {
                target: call.operation,
                name: scenario.name.clone(),
                body: call.body.into(),
                code: answer.status,
                revision: 0,
                arrived,
                answered: is_answered.then(Instant::now),
            };
            scenario.update(|state| state.trace.writes.push(write));
        }
        if let Some(FaultEffect::ConcurrentWrite(how)) = effect {
            block_on(concurrent_writes::end(how, scenario, &admin));
        }
        answer
    });
    if effect == Some(FaultEffect::CommitLate) {
        return None;
    }
    let answer = block_on(delivery).unwrap();
    is_answered.then_some(answer)
}

fn not_found(call: &Exchange, kind: &Kind) -> Answer {
    match kind.name {
        "Queue" => call.refuse(400, "QueueDoesNotExist"),
        "Topic" => call.refuse(404, "NotFound"),
        _ => call.refuse(404, "NoSuchEntity"),
    }
}
