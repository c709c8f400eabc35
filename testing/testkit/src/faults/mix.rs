//! Rounds of mixed faults. All that is chosen follows from the seed.

use fastrand::Rng;

use super::kinds::{PACKAGES, StatusWriter};
use super::neighbours::Neighbour;
use super::schedule::{
    AWS_CALL, AWS_CREATE, ConcurrentWrite, FUNCTION_CALL, Fault, FaultEffect, GlobalFault, Point, READ, Round,
    Schedule, WRITE,
};
use super::watch_faults::Relist;
use super::workload::Workload;

const SCENARIOS: usize = 32;
/// A scenario makes about twice as many writes, so global faults begin while there is work left.
const WRITES_BEFORE_GLOBAL_FAULTS: usize = 7;
const WATCHED: [&str; 7] = ["apps", "widgets", "configmaps", "secrets", "objects", "xstores", "stores"];
/// The global faults that take long or cost much. A round has at most one, and they take turns.
const RARE: [Option<GlobalFault>; 8] = [
    None,
    Some(GlobalFault::Upgrade),
    Some(GlobalFault::ReinstallCrd),
    Some(GlobalFault::Freeze),
    Some(GlobalFault::Kill),
    Some(GlobalFault::RestartApiServer),
    None,
    Some(GlobalFault::Stall("widgets")),
];
/// The engine asks so often before it gives up on requirements.
const CALLS_OF_A_STEP: usize = 6;

pub(super) fn mix(seed: u64) -> Round {
    let mut rng = Rng::with_seed(seed);
    let schedules = (0..SCENARIOS).map(|scenario| schedule(&mut rng, format!("mix/{seed}/{scenario}"))).collect();
    let rare = RARE[(seed % RARE.len() as u64) as usize];
    let all: Vec<GlobalFault> = (0..4).map(|_| common_global_fault(&mut rng)).chain(rare).collect();
    let mut global_faults: Vec<_> =
        all.into_iter().map(|it| (rng.usize(..SCENARIOS * WRITES_BEFORE_GLOBAL_FAULTS), it)).collect();
    global_faults.sort_by_key(|(writes, _)| *writes);
    let sort = Neighbour::ALL[(seed / 3 % Neighbour::ALL.len() as u64) as usize];
    Round { schedules, global_faults, neighbours: seed.is_multiple_of(3).then_some(sort) }
}

fn schedule(rng: &mut Rng, name: String) -> Schedule {
    let workload = rng.choice(Workload::all()).unwrap();
    Schedule { name, workload, faults: (0..rng.usize(2..=5)).map(|_| fault(rng, workload)).collect() }
}

pub(super) fn fault(rng: &mut Rng, workload: &Workload) -> Fault {
    let (target, effect) = match (rng.usize(..10), workload.kind().status_writer) {
        (0..=2, _) => (WRITE, FaultEffect::ConcurrentWrite(concurrent_write(rng, workload))),
        (3, _) => (
            READ,
            pick(rng, [FaultEffect::Refuse(429), FaultEffect::Refuse(500), FaultEffect::Delay, FaultEffect::LoseReply]),
        ),
        (4 | 5, StatusWriter::Composer) => (
            FUNCTION_CALL,
            pick(
                rng,
                [
                    FaultEffect::Hang,
                    FaultEffect::Fatal,
                    FaultEffect::Oversize,
                    FaultEffect::Nest,
                    FaultEffect::UnstableRequirements,
                ],
            ),
        ),
        (4, StatusWriter::Aws) => (AWS_CREATE, pick(rng, [FaultEffect::NotFoundAfterCreate, FaultEffect::LoseReply])),
        (5 | 6, StatusWriter::Aws) => (AWS_CALL, pick(rng, [FaultEffect::Throttle, FaultEffect::ExpireCredentials])),
        _ => {
            let refuse = FaultEffect::Refuse(pick(rng, [403, 409, 429, 500, 503]));
            let effects = [
                FaultEffect::KillBefore,
                FaultEffect::KillAfter,
                FaultEffect::LoseReply,
                FaultEffect::Delay,
                FaultEffect::CommitLate,
                refuse,
                refuse,
            ];
            (WRITE, pick(rng, effects))
        }
    };
    // What another writer changes during a deletion may rightly stay so, and functions are not called for one.
    let spares_deletion = matches!(effect, FaultEffect::ConcurrentWrite(_)) || target == FUNCTION_CALL;
    let step = rng.usize(..workload.steps.len() - usize::from(spares_deletion));
    let (step, nth) = match target {
        AWS_CREATE => (0, 0),
        READ => (step, 0),
        _ => (step, rng.usize(..3)),
    };
    let times = match effect {
        FaultEffect::UnstableRequirements => CALLS_OF_A_STEP,
        FaultEffect::Refuse(_) | FaultEffect::Throttle | FaultEffect::ExpireCredentials => rng.usize(1..=3),
        _ => 1,
    };
    Fault { point: Point { step, target: target.into(), nth }, effect, times }
}

fn concurrent_write(rng: &mut Rng, workload: &Workload) -> ConcurrentWrite {
    use ConcurrentWrite::{Compete, DeleteInCloud, Drift, EditAndRevert, ReferToBystander, Replace, StripOwner};
    match workload.kind().status_writer {
        StatusWriter::Composer => {
            pick(rng, [EditAndRevert, EditAndRevert, Replace, Drift, Compete, StripOwner, ReferToBystander])
        }
        StatusWriter::Aws => pick(rng, [EditAndRevert, Compete, DeleteInCloud]),
        // An edit that is taken back would rightly leave a revision behind.
        _ if workload.kind().api_version == PACKAGES => Compete,
        _ => pick(rng, [EditAndRevert, Replace, Drift, Compete]),
    }
}

pub(super) fn common_global_fault(rng: &mut Rng) -> GlobalFault {
    let kind = pick(rng, WATCHED);
    let gap = GlobalFault::Gap(kind, pick(rng, [Relist::Plain, Relist::Stale, Relist::ExpiredPage]));
    pick(
        rng,
        [
            GlobalFault::Lag(kind),
            GlobalFault::Lag(kind),
            gap,
            gap,
            gap,
            GlobalFault::Disconnect,
            GlobalFault::RestartFunction,
        ],
    )
}

pub(super) fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(seed: u64) -> Vec<Vec<Fault>> {
        mix(seed).schedules.into_iter().map(|schedule| schedule.faults).collect()
    }

    #[test]
    fn a_seed_decides_everything() {
        assert_eq!((faults(7), mix(7).global_faults), (faults(7), mix(7).global_faults));
        assert_ne!(faults(7), faults(8));
    }
}
