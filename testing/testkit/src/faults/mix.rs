//! Rounds of mixed faults. All that is chosen follows from the seed.

use fastrand::Rng;

use super::kinds::{Keeper, PACKAGES};
use super::schedule::{
    AWS_CALL, AWS_CREATE, FUNCTION_CALL, Fault, Harm, Meddling, Point, READ, Round, Schedule, WRITE,
};
use super::sky::Relist;
use super::weather::Weather;
use super::workload::Workload;

const LANES: usize = 32;
/// A lane makes about twice as many, so weather begins while there is work left.
const WRITES_BEFORE_WEATHER: usize = 7;
const WATCHED: [&str; 7] = ["apps", "widgets", "configmaps", "secrets", "objects", "xstores", "stores"];
/// These take long or cost much, so a round has at most one, and they take turns.
const RARE: [Option<Weather>; 8] = [
    None,
    Some(Weather::Upgrade),
    Some(Weather::ReinstallCrd),
    Some(Weather::Freeze),
    Some(Weather::Kill),
    Some(Weather::RestartApiServer),
    None,
    Some(Weather::Stall("widgets")),
];
/// The engine asks so often before it gives up on requirements.
const CALLS_OF_A_STEP: usize = 6;

pub(super) fn mix(seed: u64) -> Round {
    let mut rng = Rng::with_seed(seed);
    let schedules = (0..LANES).map(|lane| schedule(&mut rng, format!("mix/{seed}/{lane}"))).collect();
    let rare = RARE[(seed % RARE.len() as u64) as usize];
    let all: Vec<Weather> = (0..4).map(|_| common_weather(&mut rng)).chain(rare).collect();
    let mut weather: Vec<_> = all.into_iter().map(|it| (rng.usize(..LANES * WRITES_BEFORE_WEATHER), it)).collect();
    weather.sort_by_key(|(writes, _)| *writes);
    Round { schedules, weather, has_hogs: seed.is_multiple_of(3) }
}

fn schedule(rng: &mut Rng, name: String) -> Schedule {
    let workload = rng.choice(Workload::all()).unwrap();
    Schedule { name, workload, faults: (0..rng.usize(2..=5)).map(|_| fault(rng, workload)).collect() }
}

pub(super) fn fault(rng: &mut Rng, workload: &Workload) -> Fault {
    let (target, harm) = match (rng.usize(..10), workload.kind().keeper) {
        (0..=2, _) => (WRITE, Harm::Meddle(meddling(rng, workload))),
        (3, _) => (READ, pick(rng, [Harm::Refuse(429), Harm::Refuse(500), Harm::Delay, Harm::LoseReply])),
        (4 | 5, Keeper::Composer) => {
            (FUNCTION_CALL, pick(rng, [Harm::Hang, Harm::Fatal, Harm::Oversize, Harm::Nest, Harm::Restless]))
        }
        (4, Keeper::Aws) => (AWS_CREATE, pick(rng, [Harm::Conceal, Harm::LoseReply])),
        (5 | 6, Keeper::Aws) => (AWS_CALL, pick(rng, [Harm::Throttle, Harm::ExpireCredentials])),
        _ => {
            let refuse = Harm::Refuse(pick(rng, [403, 409, 429, 500, 503]));
            let harms =
                [Harm::KillBefore, Harm::KillAfter, Harm::LoseReply, Harm::Delay, Harm::CommitLate, refuse, refuse];
            (WRITE, pick(rng, harms))
        }
    };
    // What is meddled with during a deletion may rightly stay so, and functions are not called for one.
    let spares_deletion = matches!(harm, Harm::Meddle(_)) || target == FUNCTION_CALL;
    let step = rng.usize(..workload.steps.len() - usize::from(spares_deletion));
    let (step, nth) = match target {
        AWS_CREATE => (0, 0),
        READ => (step, 0),
        _ => (step, rng.usize(..3)),
    };
    let times = match harm {
        Harm::Restless => CALLS_OF_A_STEP,
        Harm::Refuse(_) | Harm::Throttle | Harm::ExpireCredentials => rng.usize(1..=3),
        _ => 1,
    };
    Fault { point: Point { step, target: target.into(), nth }, harm, times }
}

fn meddling(rng: &mut Rng, workload: &Workload) -> Meddling {
    use Meddling::{Compete, DeleteInCloud, Detour, Drift, ReferToBystander, Replace, StripOwner};
    match workload.kind().keeper {
        Keeper::Composer => pick(rng, [Detour, Detour, Replace, Drift, Compete, StripOwner, ReferToBystander]),
        Keeper::Aws => pick(rng, [Detour, Compete, DeleteInCloud]),
        // A detour would rightly leave a revision behind.
        _ if workload.kind().api_version == PACKAGES => Compete,
        _ => pick(rng, [Detour, Replace, Drift, Compete]),
    }
}

pub(super) fn common_weather(rng: &mut Rng) -> Weather {
    let kind = pick(rng, WATCHED);
    let gap = Weather::Gap(kind, pick(rng, [Relist::Plain, Relist::Stale, Relist::ExpiredPage]));
    pick(rng, [Weather::Lag(kind), Weather::Lag(kind), gap, gap, gap, Weather::Disconnect, Weather::RestartFunction])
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
        assert_eq!((faults(7), mix(7).weather), (faults(7), mix(7).weather));
        assert_ne!(faults(7), faults(8));
    }
}
