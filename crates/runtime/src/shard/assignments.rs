//! Which XRDs a shard holds, and what it does next about each. No I/O.

use std::collections::{BTreeMap, BTreeSet};

/// Keeps a Lease within the limit on annotations. Further XRDs wait.
const MAX_HELD: usize = 1000;

/// Why a shard holds an XRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Its selector matches.
    Serve,
    /// No running shard's selector matches, and the main deployment has to say so.
    ReportUnserved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// It goes on the Lease, and nothing runs for it yet.
    Announced,
    Running(Duty),
    /// It stays on the Lease until its reconciles have ended.
    Draining,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Start(String, Duty),
    Drain(String),
}

/// What a shard knows when it decides.
pub(super) struct Observation<'a> {
    /// The name of its own Lease.
    pub(super) lease: &'a str,
    pub(super) wanted: &'a BTreeMap<String, Duty>,
    /// What the other Leases list, by their names.
    pub(super) others: Vec<(&'a str, &'a BTreeSet<String>)>,
    /// Whether the other Leases were read after its own had been written with all that it now holds.
    pub(super) is_conclusive: bool,
}

impl Observation<'_> {
    fn first_other_holder(&self, xrd: &str) -> Option<&str> {
        self.others.iter().filter(|(_, holds)| holds.contains(xrd)).map(|(lease, _)| *lease).min()
    }
}

#[derive(Default)]
pub(super) struct Assignments(BTreeMap<String, Stage>);

impl Assignments {
    /// What its Lease must list.
    pub(super) fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    pub(super) fn duty(&self, xrd: &str) -> Option<Duty> {
        if let Stage::Running(duty) = self.0.get(xrd)? { Some(*duty) } else { None }
    }

    pub(super) fn drained(&mut self, xrd: &str) {
        self.0.remove(xrd);
    }

    pub(super) fn advance(&mut self, observation: &Observation<'_>) -> Vec<Action> {
        let mut actions = Vec::new();
        self.0.retain(|xrd, stage| {
            match (*stage, observation.wanted.get(xrd).copied(), observation.first_other_holder(xrd)) {
                (Stage::Announced, None, _) => return false,
                // Two have announced it at once, and one has to step back.
                (Stage::Announced, _, Some(other)) => return observation.lease < other,
                (Stage::Announced, Some(duty), None) if observation.is_conclusive => {
                    *stage = Stage::Running(duty);
                    actions.push(Action::Start(xrd.clone(), duty));
                }
                (Stage::Running(duty), wanted, _) if wanted != Some(duty) => {
                    *stage = Stage::Draining;
                    actions.push(Action::Drain(xrd.clone()));
                }
                _ => {}
            }
            true
        });
        for xrd in observation.wanted.keys() {
            if self.0.len() < MAX_HELD && !self.0.contains_key(xrd) && observation.first_other_holder(xrd).is_none() {
                self.0.insert(xrd.clone(), Stage::Announced);
            }
        }
        actions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASES: [&str; 3] = ["a", "b", "c"];
    const XRDS: [&str; 2] = ["x", "y"];

    #[test]
    fn a_shard_holds_at_most_1000_xrds() {
        let held = |count: usize| {
            let (wanted, mut assignments) =
                ((0..count).map(|n| (n.to_string(), Duty::Serve)).collect(), Assignments::default());
            assignments.advance(&Observation { lease: "a", wanted: &wanted, others: Vec::new(), is_conclusive: true });
            assignments.names().len()
        };
        assert_eq!([1000, 1001].map(held), [1000, 1000]);
    }

    /// A shard whose every request is a step of its own, so that others can come between any two.
    #[derive(Default)]
    struct Shard {
        assignments: Assignments,
        wanted: BTreeMap<String, Duty>,
        seen: [BTreeSet<String>; 3],
        /// The XRDs whose reconciles may be under way.
        working: BTreeSet<String>,
        draining: Vec<String>,
        step: usize,
        is_conclusive: bool,
    }

    impl Shard {
        fn take_step(&mut self, me: usize, leases: &mut [BTreeSet<String>; 3], succeeds: bool, lands: bool) {
            match self.step {
                0 => {
                    if succeeds || lands {
                        leases[me] = self.assignments.names();
                    }
                    self.is_conclusive = succeeds;
                }
                1 if succeeds => self.seen = leases.clone(),
                1 => self.is_conclusive = false,
                2 => self.advance(me, self.is_conclusive),
                _ => {
                    for xrd in self.draining.extract_if(.., |_| succeeds) {
                        self.working.remove(&xrd);
                        self.assignments.drained(&xrd);
                    }
                    self.advance(me, false);
                }
            }
            self.step = (self.step + 1) % 4;
        }

        fn advance(&mut self, me: usize, is_conclusive: bool) {
            let others = LEASES.into_iter().zip(&self.seen).filter(|(lease, _)| *lease != LEASES[me]).collect();
            let observation = Observation { lease: LEASES[me], wanted: &self.wanted, others, is_conclusive };
            for next in self.assignments.advance(&observation) {
                match next {
                    Action::Start(xrd, _) => assert!(self.working.insert(xrd), "started twice"),
                    Action::Drain(xrd) => self.draining.push(xrd),
                }
            }
        }
    }

    #[test]
    fn whatever_shards_want_no_xrd_has_two_workers_and_each_that_is_wanted_gets_one() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut shards, mut leases) = (<[Shard; 3]>::default(), <[BTreeSet<String>; 3]>::default());
            for turn in 0..500 {
                let (me, is_calm) = (random.usize(..3), turn >= 300);
                if !is_calm && random.u8(..12) == 0 {
                    let duty = if random.bool() { Duty::Serve } else { Duty::ReportUnserved };
                    shards[me].wanted = XRDS.iter().filter(|_| random.bool()).map(|&xrd| (xrd.into(), duty)).collect();
                }
                shards[me].take_step(me, &mut leases, is_calm || random.u8(..5) > 0, random.bool());
                for xrd in XRDS {
                    assert!(shards.iter().filter(|shard| shard.working.contains(xrd)).count() < 2, "seed {seed}");
                }
            }
            for xrd in XRDS {
                let is_wanted = shards.iter().any(|shard| shard.wanted.contains_key(xrd));
                let worker = shards.iter().find(|shard| shard.working.contains(xrd));
                assert_eq!(worker.is_some(), is_wanted, "seed {seed}");
                assert!(worker.is_none_or(|it| it.assignments.duty(xrd) == it.wanted.get(xrd).copied()), "seed {seed}");
            }
        }
    }
}
