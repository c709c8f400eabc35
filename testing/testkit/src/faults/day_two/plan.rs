//! What a seed's schedules do. Plain data, all of which follows from the seed.

use fastrand::Rng;

use crate::faults::mix::{common_global_fault, fault, pick};
use crate::faults::schedule::{AWS_CREATE, Fault, FaultEffect, GlobalFault, Point, WRITE};
use crate::faults::workload::Workload;

/// Step 0 creates, these steps follow, and one more deletes.
pub(super) const STEPS: usize = 3;
/// Restarts cost every schedule of a round a reconcile, so all seeds have theirs in the same steps.
pub(super) const STEPS_THAT_BEGIN_DOWN: [usize; 2] = [1, 3];
const STEPS_WITH_CRASHES: [usize; 2] = [2, 3];

/// The kinds that a platform defines by an XRD. `XStore` offers the claim `Store`.
pub(super) const COMPOSITE_KINDS: [&str; 3] = ["App", "Inner", "XStore"];
/// The kind that a platform defines by a CRD. It stands for a managed resource.
pub(super) const WIDGET: &str = "Widget";
pub(super) const PACKAGE_KINDS: [&str; 3] = ["Configuration", "Provider", "Function"];
const CASCADES: [&str; 3] = ["Background", "Foreground", "Orphan"];

/// How many schedules of a seed have each kind of root.
const ROOT_KINDS: [(RootKind, usize); 7] = [
    (RootKind::Composite, 6),
    (RootKind::Nested, 3),
    (RootKind::Claim, 3),
    (RootKind::Object, 4),
    (RootKind::ComposedQueue, 1),
    (RootKind::Queue, 2),
    (RootKind::Table, 1),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) seed: u64,
    /// One for each of the [`STEPS`].
    pub(super) changes: Vec<Change>,
    /// The faults that hit the requests about definitions and packages.
    pub(super) platform_faults: Vec<Fault>,
    /// A fault of watches or of the function, with its step. It hits the whole round.
    pub(super) shared_fault: Option<(usize, GlobalFault)>,
    pub(super) scripts: Vec<Script>,
}

/// One schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Script {
    pub(super) name: String,
    pub(super) root_kind: RootKind,
    /// At most one for each of the [`STEPS`].
    pub(super) actions: Vec<Option<Action>>,
    pub(super) faults: Vec<Fault>,
    /// Decides what can be chosen only once the objects are known, such as the order of a restore.
    pub(super) seed: u64,
}

/// What a schedule's user creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RootKind {
    Composite,
    Nested,
    Claim,
    Object,
    ComposedQueue,
    Queue,
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Action {
    pub(super) operation: Operation,
    pub(super) while_down: bool,
}

/// What a user does to the objects of one schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    /// `kubectl replace` with the user's file.
    Replace,
    /// `kubectl replace` of a child that Plumbline reconciles too.
    ReplaceChild,
    /// The objects are lost while the programs are down, and come back from a backup in any order.
    Restore,
    ClearManagers,
    /// A new pipeline key for the same external resource.
    RenameKey,
    /// A new pipeline key with `plumbline.dev/moved-from`.
    MoveKey,
    /// A new name for an Object's target. The old one is held, and then gets this value of `plumbline.dev/prune`.
    RenameTarget(&'static str),
}

/// What an administrator does to a platform. Each names a kind, and a deletion also its propagation policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    RetireVersion(&'static str),
    /// The Widgets' only version is not served for a while.
    UnserveVersion,
    UpgradePackage(&'static str),
    RemovePackage(&'static str, &'static str),
    DeleteXrd(&'static str, &'static str),
    DeleteComposition(&'static str, &'static str),
    /// `kubectl replace` of every definition and package.
    ReplaceDefinitions,
}

impl Plan {
    pub(super) fn of(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut changes = Vec::new();
        while changes.len() < STEPS {
            let change = any_change(&mut rng);
            if changes.iter().all(|earlier| change.can_follow(*earlier)) {
                changes.push(change);
            }
        }
        let platform_faults = (1..=STEPS).map(|step| platform_fault(&mut rng, step)).collect();
        let shared_fault = rng.bool().then(|| (rng.usize(1..=STEPS), common_global_fault(&mut rng)));
        let root_kinds = ROOT_KINDS.into_iter().flat_map(|(root_kind, count)| std::iter::repeat_n(root_kind, count));
        let mut scripts = Vec::new();
        for (index, root_kind) in root_kinds.enumerate() {
            // To keep it short, a schedule sits out one step, in which it only has to survive the platform's change.
            // That is the step that deletes composites, if there is one.
            let destroying = changes.iter().position(|change| change.destroys());
            let sits_out = destroying.unwrap_or_else(|| rng.usize(..STEPS - 1)) + 1;
            let mut actions = Vec::new();
            for step in 1..=STEPS {
                actions.push(if step == sits_out {
                    None
                } else {
                    any_action(&mut rng, root_kind, step, changes[step - 1])
                });
            }
            scripts.push(Script {
                name: format!("day-two/{seed}/{index}"),
                root_kind,
                actions,
                faults: (0..rng.usize(1..=3)).map(|_| any_fault(&mut rng, root_kind, sits_out)).collect(),
                seed: rng.u64(..),
            });
        }
        Self { seed, changes, platform_faults, shared_fault, scripts }
    }

    /// A platform has a package only if some change is about it.
    pub(super) fn has_package(&self, kind: &str) -> bool {
        self.changes.iter().any(|change| change.package() == Some(kind))
    }

    /// Whether a package brings a kind's definition. It would put back one that a change edits or deletes.
    pub(super) fn is_packaged(&self, kind: &str) -> bool {
        let package = if kind == WIDGET { "Provider" } else { "Configuration" };
        self.has_package(package) && self.changes.iter().all(|change| change.definition() != Some(kind))
    }
}

impl RootKind {
    pub(super) fn needs_aws(self) -> bool {
        matches!(self, Self::ComposedQueue | Self::Queue | Self::Table)
    }

    /// The workload whose faults fit it.
    pub(super) fn workload(self) -> &'static Workload {
        let name = match self {
            Self::Composite | Self::Nested | Self::Claim | Self::ComposedQueue => "composite",
            Self::Object => "object",
            Self::Queue | Self::Table => "queue",
        };
        Workload::named(name).unwrap()
    }
}

impl Operation {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Replace => "replace",
            Self::ReplaceChild => "replace-child",
            Self::Restore => "restore",
            Self::ClearManagers => "clear-field-managers",
            Self::RenameKey => "rename-key/same-external-name",
            Self::MoveKey => "rename-key/moved-from",
            Self::RenameTarget(_) => "rename-target",
        }
    }
}

impl Change {
    pub(super) fn label(self) -> String {
        match self {
            Self::RetireVersion(kind) => format!("retire-version/{kind}"),
            Self::UnserveVersion => "unserve-version".into(),
            Self::UpgradePackage(kind) => format!("upgrade-package/{kind}"),
            Self::RemovePackage(kind, cascade) => format!("remove-package/{kind}/{cascade}"),
            Self::DeleteXrd(_, cascade) => format!("delete-xrd/{cascade}"),
            Self::DeleteComposition(_, cascade) => format!("delete-composition/{cascade}"),
            Self::ReplaceDefinitions => "replace-definitions".into(),
        }
    }

    /// Whether it asks for composites to be deleted.
    pub(super) fn destroys(self) -> bool {
        matches!(self, Self::DeleteXrd(_, cascade) if cascade != "Orphan")
    }

    fn package(self) -> Option<&'static str> {
        match self {
            Self::UpgradePackage(kind) | Self::RemovePackage(kind, _) => Some(kind),
            _ => None,
        }
    }

    /// The kind whose definition it edits or deletes by hand.
    fn definition(self) -> Option<&'static str> {
        match self {
            Self::RetireVersion(kind) | Self::DeleteXrd(kind, _) | Self::DeleteComposition(kind, _) => Some(kind),
            Self::UnserveVersion => Some(WIDGET),
            _ => None,
        }
    }

    /// A version is retired once, and the Widgets' CRD is either a Provider's or the administrator's.
    fn can_follow(self, earlier: Self) -> bool {
        let clash = |a: Self, b: Self| a.package() == Some("Provider") && b.definition() == Some(WIDGET);
        let retires_again = matches!(self, Self::RetireVersion(_)) && self == earlier;
        !(retires_again || clash(self, earlier) || clash(earlier, self))
    }
}

fn any_change(rng: &mut Rng) -> Change {
    let (composite, package, cascade) = (pick(rng, COMPOSITE_KINDS), pick(rng, PACKAGE_KINDS), pick(rng, CASCADES));
    match rng.usize(..16) {
        0 | 1 => Change::RetireVersion(composite),
        2 => Change::RetireVersion(WIDGET),
        3 | 4 => Change::UnserveVersion,
        5 | 6 => Change::UpgradePackage(package),
        8..=11 => Change::RemovePackage(package, cascade),
        12 | 13 => Change::DeleteXrd(composite, cascade),
        7 | 14 => Change::DeleteComposition(composite, cascade),
        _ => Change::ReplaceDefinitions,
    }
}

fn any_action(rng: &mut Rng, root_kind: RootKind, step: usize, change: Change) -> Option<Action> {
    use Operation::{ClearManagers, MoveKey, RenameKey, RenameTarget, Replace, ReplaceChild, Restore};
    // A deletion right after a restore finds children that have no owner yet, and Kubernetes rightly leaves those.
    if change.destroys() {
        return None;
    }
    let mut choices = vec![Replace, Replace, ClearManagers];
    choices.extend_from_slice(match root_kind {
        RootKind::Composite => &[RenameKey, MoveKey],
        RootKind::Nested | RootKind::Claim => &[RenameKey, MoveKey, ReplaceChild],
        RootKind::ComposedQueue => &[RenameKey, RenameKey, ReplaceChild],
        RootKind::Object => &[RenameTarget("delete"), RenameTarget("orphan")],
        RootKind::Queue | RootKind::Table => &[],
    });
    let begins_down = STEPS_THAT_BEGIN_DOWN.contains(&step);
    if begins_down {
        choices.extend([Restore, Restore]);
    }
    let operation = rng.choice(choices)?;
    let chance_of_down = if operation == Restore { 0.25 } else { 0.5 };
    Some(Action { operation, while_down: begins_down && rng.f32() < chance_of_down })
}

/// One of the usual faults. Those that edit objects are left out, and so are those that slow down a whole round.
fn any_fault(rng: &mut Rng, root_kind: RootKind, sits_out: usize) -> Fault {
    loop {
        let mut fault = fault(rng, root_kind.workload());
        if matches!(
            fault.effect,
            FaultEffect::ConcurrentWrite(_)
                | FaultEffect::Hang
                | FaultEffect::Oversize
                | FaultEffect::NotFoundAfterCreate
        ) {
            continue;
        }
        if fault.effect.kills() {
            fault.point.step = pick(rng, STEPS_WITH_CRASHES);
        } else if fault.point.target != AWS_CREATE {
            fault.point.step = rng.usize(1..=STEPS);
        }
        if fault.point.step != sits_out {
            return fault;
        }
    }
}

fn platform_fault(rng: &mut Rng, step: usize) -> Fault {
    let mut effects =
        vec![FaultEffect::Refuse(500), FaultEffect::Refuse(409), FaultEffect::LoseReply, FaultEffect::Delay];
    if STEPS_WITH_CRASHES.contains(&step) {
        effects.extend([FaultEffect::KillBefore, FaultEffect::KillAfter]);
    }
    let point = Point { step, target: WRITE.into(), nth: rng.usize(..8) };
    Fault { point, effect: rng.choice(effects).unwrap(), times: 1 }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_seed_decides_everything() {
        assert_eq!(Plan::of(7), Plan::of(7));
        assert_ne!(Plan::of(7).scripts[0].actions, Plan::of(8).scripts[0].actions);
    }

    #[test]
    fn fifty_seeds_are_a_thousand_schedules_with_every_operation_and_every_change() {
        let plans: Vec<Plan> = (0..50).map(Plan::of).collect();
        let scripts: Vec<&Script> = plans.iter().flat_map(|plan| &plan.scripts).collect();
        let actions = scripts.iter().flat_map(|script| script.actions.iter().flatten());
        let operations: BTreeSet<_> = actions.map(|action| (action.operation.label(), action.while_down)).collect();
        let changes: BTreeSet<_> = plans.iter().flat_map(|plan| &plan.changes).map(|change| change.label()).collect();
        assert_eq!((scripts.len(), operations.len()), (1000, 7 * 2));
        // Retirements, unserving, upgrades, removals, two kinds of deletion, and the replacement.
        assert_eq!(changes.len(), 4 + 1 + 3 + 9 + 3 + 3 + 1, "{changes:#?}");
    }

    #[test]
    fn no_package_is_empty() {
        for plan in (0..500).map(Plan::of) {
            assert_eq!(plan.has_package("Provider"), plan.is_packaged(WIDGET));
            assert_eq!(plan.has_package("Configuration"), COMPOSITE_KINDS.iter().any(|kind| plan.is_packaged(kind)));
        }
    }
}
