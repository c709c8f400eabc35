//! What a package's revisions mean for its status.

use std::sync::Arc;

use plumb_api::package::{Package, PackageKind, Revision};
use plumb_status::types::{READY, STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, Report, reasons};

use super::plan::is_active;
use crate::outcome::{
    HEALTHY, INACTIVE, INSTALLED, REVISION_HEALTHY, RUNTIME_HEALTHY, catching_up, find, healthy, holds, unhealthy,
};

pub(super) fn installed() -> Condition {
    Condition::new(INSTALLED, true, "ActivePackageRevision")
}

/// A condition, unless it is about an earlier spec.
fn current<'a>(revision: &'a Revision, r#type: &str) -> Option<&'a Condition> {
    let condition = find(&revision.status.conditions, r#type)?;
    condition.observed_generation.is_none_or(|at| at == revision.metadata.generation).then_some(condition)
}

pub(super) fn has_passed_checks(revision: &Revision) -> bool {
    current(revision, REVISION_HEALTHY).is_some_and(Condition::is_true)
}

/// The report on a package whose spec asks for the revision `name`.
pub(super) fn of(kind: PackageKind, package: &Package, name: &str, own: &[Arc<Revision>]) -> Report {
    let said = &package.status.conditions;
    let Some(revision) = own.iter().find(|revision| revision.metadata.name == name) else {
        return under_way(said, &format!("{} {name} is being replaced", kind.revision().kind));
    };
    let about = |what: &str| format!("{} {name}: {what}", kind.revision().kind);
    if is_active(revision) {
        return of_active(kind, said, revision, &about).with(installed());
    }
    let running = own.iter().find(|revision| is_active(revision));
    let about = |what: &str| match running {
        // The cause comes last, since it may end in a command.
        Some(running) => format!("{} {name} ({} stays active): {what}", kind.revision().kind, running.metadata.name),
        None => about(what),
    };
    let is_usable =
        running.is_some_and(|running| !find(&running.status.conditions, READY).is_some_and(Condition::is_false));
    let report = match failure(revision, &about) {
        Some(report) => report,
        None if package.spec.activates_automatically() || !has_passed_checks(revision) => {
            let progress = current(revision, REVISION_HEALTHY).filter(|health| health.is_false());
            let why = about(progress.map_or("it is being checked", Condition::explanation));
            return if is_usable { under_way(said, &why) } else { waiting(&why).with(inactive(&why)) };
        }
        None => {
            let why = about("it waits for you to set spec.desiredState to Active");
            Report::stalled("AwaitingActivation", &why)
                .with(Condition::new(SYNCED, true, reasons::RECONCILE_SUCCESS))
                .with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_RESTRICTED).because(&why))
                .with(unhealthy(HEALTHY, &why))
        }
    };
    let why = report.condition(HEALTHY).map(|health| health.message.clone()).unwrap_or_default();
    let report = report.with(inactive(&why));
    if is_usable { report } else { report.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(why)) }
}

fn of_active(kind: PackageKind, said: &[Condition], revision: &Revision, about: &impl Fn(&str) -> String) -> Report {
    let mut needed = vec![REVISION_HEALTHY];
    needed.extend((kind != PackageKind::Configuration).then_some(RUNTIME_HEALTHY));
    let bad = needed.iter().chain([&READY]).find_map(|r#type| current(revision, r#type).filter(|it| it.is_false()));
    match (failure(revision, about), bad) {
        (Some(report), Some(_)) => report.unusable(),
        // The pass failed, and what it would have looked at may be well.
        (Some(mut report), None) => {
            report.conditions.retain(|condition| condition.r#type != HEALTHY || !holds(said, HEALTHY));
            report
        }
        (None, Some(bad)) => waiting(&about(bad.explanation())),
        (None, None) if !needed.iter().all(|r#type| current(revision, r#type).is_some_and(Condition::is_true)) => {
            under_way(said, &about("it is being installed"))
        }
        (None, None) => match current(revision, UP_TO_DATE).filter(|it| it.is_false()) {
            Some(lag) => under_way(said, &about(lag.explanation())),
            None => Report::ready().with(healthy(HEALTHY)),
        },
    }
}

/// The revision's error, as the package's.
fn failure(revision: &Revision, about: &impl Fn(&str) -> String) -> Option<Report> {
    let synced = current(revision, SYNCED).filter(|synced| synced.reason == reasons::RECONCILE_ERROR)?;
    let why = about(&synced.message);
    let report = match current(revision, STALLED) {
        Some(stalled) => Report::stalled(&stalled.reason, &why),
        None => Report::failed(&why),
    };
    Some(report.with(unhealthy(HEALTHY, &why)))
}

fn under_way(said: &[Condition], why: &str) -> Report {
    if holds(said, HEALTHY) { catching_up(said, why) } else { catching_up(said, why).with(unhealthy(HEALTHY, why)) }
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
        (current.metadata.generation, current.spec.desired_state) = (2, DesiredState::Active);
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
