//! What goes wrong, and when. Plain data, with names by which it can be run again.

use super::neighbours::Neighbour;
use super::watch_faults::Relist;
use super::workload::Workload;

/// Targets that stand for a whole class of a scenario's requests. Events are not among the writes: nothing awaits them.
pub(super) const WRITE: &str = "write";
pub(super) const READ: &str = "read";
pub(super) const FUNCTION_CALL: &str = "function-call";
pub(super) const AWS_CALL: &str = "aws-call";
pub(super) const AWS_CREATE: &str = "aws-create";
/// Not a request, but the moment when a step has settled.
pub(super) const REST: &str = "rest";

/// The ways in which each write of a clean run is made to fail.
const CRASHES: [(&str, FaultEffect); 3] = [
    ("kill-before", FaultEffect::KillBefore),
    ("kill-after", FaultEffect::KillAfter),
    ("lose-reply", FaultEffect::LoseReply),
];

/// One request of a scenario: the `nth` to a target during a step, all counted from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Point {
    pub(super) step: usize,
    /// A class, or one sort of write such as `patch-apps-status` or `CreateQueue`.
    pub(super) target: String,
    pub(super) nth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultEffect {
    KillBefore,
    KillAfter,
    LoseReply,
    /// With an HTTP status.
    Refuse(u16),
    Delay,
    /// The caller gives up, and the write lands after its retry.
    CommitLate,
    /// Another writer gets in just before it.
    ConcurrentWrite(ConcurrentWrite),

    Hang,
    Fatal,
    Oversize,
    Nest,
    /// The function's requirements never settle.
    UnstableRequirements,

    Throttle,
    ExpireCredentials,
    /// AWS does not show at first what it has created.
    NotFoundAfterCreate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ConcurrentWrite {
    /// The spec is edited, and the edit taken back.
    EditAndRevert,
    /// A child gives way to another object of its name.
    Replace,
    Drift,
    /// Another field manager takes a child's field, adds a label of its own, and sets a condition on the root.
    Compete,
    StripOwner,
    /// The composite's references are edited to name a bystander.
    ReferToBystander,
    DeleteInCloud,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    pub(super) point: Point,
    pub(super) effect: FaultEffect,
    /// How many requests in a row it hits.
    pub(super) times: usize,
}

#[derive(Clone)]
pub(super) struct Schedule {
    pub(super) name: String,
    pub(super) workload: &'static Workload,
    pub(super) faults: Vec<Fault>,
}

/// Schedules that run together.
#[derive(Clone, Default)]
pub(super) struct Round {
    pub(super) schedules: Vec<Schedule>,
    /// Each global fault begins when the scenarios together have made so many writes, and the last one is over.
    pub(super) global_faults: Vec<(usize, GlobalFault)>,
    /// The composites that compete with the scenarios, if any do.
    pub(super) neighbours: Option<Neighbour>,
}

/// A fault that hits a whole round. A kind is named by its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GlobalFault {
    /// Events arrive late.
    Lag(&'static str),
    /// The open watches go silent for good.
    Stall(&'static str),
    /// All watches break.
    Disconnect,
    /// Events are lost, deletions and passing states among them, and the watch cannot be resumed.
    Gap(&'static str, Relist),
    RestartApiServer,
    /// The Widgets' CRD is deleted, with all of them, and installed again.
    ReinstallCrd,
    RestartFunction,
    Kill,
    /// The leaders stand still until others have taken over, and then go on.
    Freeze,
    /// New replicas start beside the old, which are then asked to stop.
    Upgrade,
}

impl GlobalFault {
    /// Whether the processes live through it.
    pub(super) fn is_survived(self) -> bool {
        !matches!(self, Self::Kill | Self::Freeze | Self::Upgrade)
    }
}

impl FaultEffect {
    pub(super) fn kills(self) -> bool {
        matches!(self, Self::KillBefore | Self::KillAfter)
    }
}

impl Schedule {
    pub(super) fn clean(workload: &'static Workload) -> Self {
        Self { name: format!("{}/clean", workload.name), workload, faults: Vec::new() }
    }

    /// A restart each time that it has settled, after which nothing may be written.
    pub(super) fn restarts(workload: &'static Workload) -> Self {
        let restart = |step| Fault {
            point: Point { step, target: REST.into(), nth: 0 },
            effect: FaultEffect::KillBefore,
            times: 1,
        };
        let faults = (0..workload.steps.len() - 1).map(restart).collect();
        Self { name: format!("{}/restarts", workload.name), workload, faults }
    }

    /// Each crash at one write.
    pub(super) fn crashes(workload: &'static Workload, point: &Point) -> [Self; 3] {
        CRASHES.map(|(word, effect)| Self {
            name: format!("{}/{word}/{}/{}/{}", workload.name, point.step, point.target, point.nth),
            workload,
            faults: vec![Fault { point: point.clone(), effect, times: 1 }],
        })
    }

    /// The clean, restart or crash schedule that has this name.
    pub(super) fn named(name: &str) -> Option<Self> {
        let words: Vec<&str> = name.split('/').collect();
        let workload = Workload::named(words[0])?;
        let candidates = match words[1..] {
            [_, step, target, nth] => {
                let point = Point { step: step.parse().ok()?, target: target.into(), nth: nth.parse().ok()? };
                Self::crashes(workload, &point).into()
            }
            _ => vec![Self::clean(workload), Self::restarts(workload)],
        };
        candidates.into_iter().find(|schedule| schedule.name == name)
    }

    pub(super) fn kills(&self) -> bool {
        self.faults.iter().any(|fault| fault.effect.kills())
    }
}

impl From<Vec<Schedule>> for Round {
    fn from(schedules: Vec<Schedule>) -> Self {
        Self { schedules, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_found_again_by_its_name() {
        let (workload, point) = (&Workload::all()[0], Point { step: 1, target: "patch-apps-status".into(), nth: 2 });
        for schedule in Schedule::crashes(workload, &point).into_iter().chain([Schedule::restarts(workload)]) {
            assert_eq!(Schedule::named(&schedule.name).unwrap().faults, schedule.faults);
        }
        for name in ["", "composite", "composite/kill-before/x/y/0", "composite/explode/0/y/0", "other/clean"] {
            assert!(Schedule::named(name).is_none(), "{name}");
        }
    }
}
