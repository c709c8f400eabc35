//! What a package's revisions mean for its status.

use std::sync::Arc;

use plumb_api::package::{Package, PackageKind, Revision};
use plumb_status::types::{READY, STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, Report, reasons};

use super::plan::is_active;
use crate::status::{
    AWAITING_ACTIVATION, HEALTHY, INACTIVE, INSTALLED, REVISION_HEALTHY, RUNTIME_ACTIVE, RUNTIME_HEALTHY, catching_up,
    current_condition, find, has_passed_checks, healthy, holds, unhealthy,
};

pub(super) fn installed() -> Condition {
    Condition::new(INSTALLED, true, "ActivePackageRevision")
}

/// The report on a package whose spec asks for the revision `name`.
pub(super) fn of(kind: PackageKind, package: &Package, name: &str, own: &[Arc<Revision>]) -> Report {
    let previous = &package.status.conditions;
    let Some(revision) = own.iter().find(|revision| revision.metadata.name == name) else {
        return under_way(previous, &format!("{} {name} is being replaced", kind.revision().kind));
    };
    let describe = |what: &str| format!("{} {name}: {what}", kind.revision().kind);
    if is_active(revision) {
        return of_active(kind, previous, revision, &describe).with(installed());
    }
    let running = own.iter().find(|revision| is_active(revision));
    let is_usable =
        running.is_some_and(|running| !find(&running.status.conditions, READY).is_some_and(Condition::is_false));
    of_inactive(kind, package, revision, running.map(|running| running.metadata.name.as_str()), is_usable)
}

/// The report on a package whose spec asks for a revision that is not active. `running` names what serves meanwhile.
pub(super) fn of_inactive(
    kind: PackageKind,
    package: &Package,
    revision: &Revision,
    running: Option<&str>,
    is_usable: bool,
) -> Report {
    let (previous, name) = (&package.status.conditions, &revision.metadata.name);
    let describe = |what: &str| match running {
        // The cause comes last, since it may end in a command.
        Some(running) => format!("{} {name} ({running} stays active): {what}", kind.revision().kind),
        None => format!("{} {name}: {what}", kind.revision().kind),
    };
    let report = match failure(revision, &describe) {
        Some(report) => report,
        None if package.spec.activates_automatically() || !has_passed_checks(revision) => {
            let progress = current_condition(revision, REVISION_HEALTHY).filter(|health| health.is_false());
            let why = describe(progress.map_or("it is being checked", Condition::explanation));
            return if is_usable { under_way(previous, &why) } else { waiting(&why).with(inactive(&why)) };
        }
        None => {
            let why = describe("it waits for you to set spec.desiredState to Active");
            Report::stalled(AWAITING_ACTIVATION, &why)
                .with(Condition::new(SYNCED, true, reasons::RECONCILE_SUCCESS))
                .with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_RESTRICTED).because(&why))
                .with(unhealthy(HEALTHY, &why))
        }
    };
    let why = report.condition(HEALTHY).map(|health| health.message.clone()).unwrap_or_default();
    let report = report.with(inactive(&why));
    if is_usable { report } else { report.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(why)) }
}

fn of_active(
    kind: PackageKind,
    previous: &[Condition],
    revision: &Revision,
    describe: &impl Fn(&str) -> String,
) -> Report {
    let mut needed = vec![REVISION_HEALTHY];
    if kind != PackageKind::Configuration {
        needed.push(RUNTIME_HEALTHY);
    }
    let bad = needed
        .iter()
        .chain([&READY])
        .find_map(|r#type| current_condition(revision, r#type).filter(|condition| condition.is_false()));
    match (failure(revision, describe), bad) {
        (Some(report), Some(_)) => report.unusable(),
        // The revision's reconcile failed before it checked its health, which may be good.
        (Some(mut report), None) => {
            report.conditions.retain(|condition| condition.r#type != HEALTHY || !holds(previous, HEALTHY));
            report
        }
        (None, Some(bad)) => waiting(&describe(bad.explanation())),
        (None, None)
            if !needed.iter().all(|r#type| current_condition(revision, r#type).is_some_and(Condition::is_true)) =>
        {
            under_way(previous, &describe("it is being installed"))
        }
        (None, None) => match current_condition(revision, UP_TO_DATE).filter(|condition| condition.is_false()) {
            Some(lag) => under_way(previous, &describe(lag.explanation())),
            None => Report::ready().with(healthy_as(revision)),
        },
    }
}

/// The health of a package whose revision is well, which says so if that has no pods on purpose.
fn healthy_as(revision: &Revision) -> Condition {
    match current_condition(revision, RUNTIME_ACTIVE).filter(|active| active.reason == AWAITING_ACTIVATION) {
        Some(idle) => Condition::new(HEALTHY, true, AWAITING_ACTIVATION).because(&idle.message),
        None => healthy(HEALTHY),
    }
}

/// The revision's error, as the package's.
fn failure(revision: &Revision, describe: &impl Fn(&str) -> String) -> Option<Report> {
    let synced = current_condition(revision, SYNCED).filter(|synced| synced.reason == reasons::RECONCILE_ERROR)?;
    let why = describe(&synced.message);
    let report = match current_condition(revision, STALLED) {
        Some(stalled) => Report::stalled(&stalled.reason, &why),
        None => Report::failed(&why),
    };
    Some(report.with(unhealthy(HEALTHY, &why)))
}

fn under_way(previous: &[Condition], why: &str) -> Report {
    if holds(previous, HEALTHY) {
        catching_up(previous, why)
    } else {
        catching_up(previous, why).with(unhealthy(HEALTHY, why))
    }
}

fn waiting(why: &str) -> Report {
    Report::waiting(why).with(unhealthy(HEALTHY, why))
}

fn inactive(why: &str) -> Condition {
    Condition::new(INSTALLED, false, INACTIVE).because(why)
}

#[cfg(test)]
mod tests {
    use plumb_api::package::DesiredState;

    use super::*;

    fn health(revision: &[(&str, bool, i64)]) -> Option<bool> {
        let (mut package, mut current) = (Package::default(), Revision::default());
        package.status.conditions.push(healthy(HEALTHY));
        current.metadata.generation = 2;
        current.spec.desired_state = DesiredState::Active;
        current.status.conditions = (revision.iter())
            .map(|&(r#type, holds, at)| Condition {
                observed_generation: Some(at),
                ..Condition::new(r#type, holds, "")
            })
            .collect();
        of(PackageKind::Provider, &package, "", &[Arc::new(current)]).condition(HEALTHY).map(Condition::is_true)
    }

    #[test]
    fn a_package_is_healthy_only_on_current_evidence() {
        assert_eq!(health(&[(REVISION_HEALTHY, true, 2), (RUNTIME_HEALTHY, true, 2)]), Some(true));
        assert_eq!(health(&[(REVISION_HEALTHY, true, 2), (RUNTIME_HEALTHY, false, 2)]), Some(false));
        assert_eq!(health(&[(REVISION_HEALTHY, true, 2), (RUNTIME_HEALTHY, true, 2), (READY, false, 2)]), Some(false));
        assert_eq!(health(&[(REVISION_HEALTHY, true, 1), (RUNTIME_HEALTHY, true, 1)]), None, "the old verdict stays");
        assert_eq!(health(&[(REVISION_HEALTHY, true, 2)]), None);
    }
}
