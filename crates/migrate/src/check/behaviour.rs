//! What Plumbline would do to the composites, found by running their pipelines.

use anyhow::Result;
use plumb_api::names::annotation::{PACKAGE_ON_DEMAND, RUNTIME};
use plumb_api::names::label;
use plumb_api::package::{DesiredState, Function, FunctionRevision, ImageConfig};
use plumb_api::wording::count;
use plumb_builtins::Serving;
use plumb_client::KubeContext;
use plumb_preview::{Action, FunctionOptions, PlannedChange, ReadinessWarning, TakeoverDryRun, dry_run_takeover};

use crate::read::{self, Stored};
use crate::{Findings, Level};

const PARTLY: &str = "BuiltInPartly";

pub(super) async fn check(
    session: &KubeContext,
    function_options: &FunctionOptions,
    findings: &mut Findings,
) -> Result<()> {
    let baseline = dry_run_takeover(session, function_options.clone(), None).await?;
    for change in &baseline.changes {
        report_change(change, findings);
    }
    for warning in &baseline.readiness_warnings {
        report_held_back(warning, findings);
    }
    let message = format!("Plumbline's first reconcile was tried on {}", count(baseline.planned, "object"));
    findings.add(Level::Note.finding("Tried", message + ", composites and claims"));

    let revisions = read::all::<FunctionRevision>(session.cluster()).await?;
    let image_configs = read::all::<ImageConfig>(session.cluster()).await?;
    let image_configs = image_configs.iter().map(|config| config.object.view()).collect::<Result<Vec<_>, _>>()?;
    for stored in read::all::<Function>(session.cluster()).await? {
        let function = stored.object.view::<Function>()?;
        let active =
            revisions.iter().filter_map(|revision| revision.object.view::<FunctionRevision>().ok()).find(|revision| {
                revision.spec.desired_state == DesiredState::Active
                    && revision.metadata.labels.get(label::PACKAGE) == Some(&function.metadata.name)
            });
        let (level, reason, message) = match Serving::of(&function, active.as_deref(), &image_configs) {
            Ok(Serving::BuiltinFirst { .. }) if baseline.package_steps.contains_key(stored.name()) => {
                (Level::Note, PARTLY, "these would run built in, but for some steps that need the package".to_owned())
            }
            Ok(Serving::Builtin(_) | Serving::BuiltinFirst { .. }) => {
                (Level::Note, "BuiltIn", "these would run built in".to_owned())
            }
            Err(why) => (Level::Warning, "NotRunning", format!("the Function {why}")),
            Ok(Serving::Remote(_)) if plumb_builtins::for_package(&function.spec.package).is_some() => {
                let with_built_in = dry_run_takeover(session, function_options.clone(), Some(stored.name())).await?;
                compare(&stored, &baseline, &with_built_in, findings);
                continue;
            }
            Ok(Serving::Remote(_)) => (Level::Note, "Packaged", "these have no built-in, and run on as they do".into()),
        };
        findings.about(stored.object_ref(), level.finding(reason, message).with(package_steps(&baseline, &stored)));
    }
    Ok(())
}

fn package_steps(dry_run: &TakeoverDryRun, function: &Stored) -> Vec<String> {
    dry_run.package_steps.get(function.name()).into_iter().flatten().cloned().collect()
}

fn report_change(PlannedChange { action, resource, details, .. }: &PlannedChange, findings: &mut Findings) {
    let is_our_finalizer =
        |detail: &String| detail.contains("metadata.finalizers") && detail.contains("\"plumbline.dev/");
    let (level, reason, message) = match action {
        Action::Update if !details.is_empty() && details.iter().all(is_our_finalizer) => {
            (Level::Note, "Finalizer", "these would get the finalizer that keeps their order of deletion")
        }
        Action::Create => (Level::Blocker, "Change", "these would be created"),
        Action::Update | Action::Move => (Level::Blocker, "Change", "these would be changed"),
        Action::Delete => (Level::Blocker, "Change", "these would be deleted"),
        Action::Hold | Action::Release => (Level::Blocker, "Change", "the pipeline would no longer return these"),
        Action::Refuse => (Level::Blocker, "Refused", "applying these would fail"),
        Action::Fail => (Level::Warning, "Unchecked", "their pipeline did not finish, so these are unchecked"),
        Action::Skip => (Level::Note, "Skipped", "these were not run"),
        Action::Warn => return,
    };
    findings.about(resource.clone(), level.finding(reason, message).with(details.iter().cloned()));
}

fn report_held_back(ReadinessWarning { composite, is_immediate, cause }: &ReadinessWarning, findings: &mut Findings) {
    let message = if *is_immediate {
        "Ready today, and would not be under the status contract"
    } else {
        "stays Ready, with UpToDate=False. A new one, or an edit that reaches this resource, would be held back"
    };
    findings.about(composite.clone(), Level::Warning.finding("HeldBack", message).with([cause.clone()]));
}

/// Compares a run with a Function's built-in against the baseline.
///
/// A package that runs keeps running, so a built-in that differs is no obstacle.
fn compare(function: &Stored, baseline: &TakeoverDryRun, with_built_in: &TakeoverDryRun, findings: &mut Findings) {
    let counts = |change: &&PlannedChange| !matches!(change.action, Action::Warn | Action::Skip);
    let (expected, new): (Vec<_>, Vec<_>) =
        with_built_in.changes.iter().filter(counts).partition(|change| baseline.changes.contains(change));
    let untried = |action| with_built_in.changes.iter().filter(|change| change.action == action).count();
    let tried = with_built_in.planned.saturating_sub(untried(Action::Fail) + untried(Action::Skip));
    let name = function.name();
    for PlannedChange { resource, action, details, .. } in &new {
        let what = if *action == Action::Fail { "fail" } else { "differ" };
        let message = format!("Function {name} keeps its pod. Do not switch it to its built-in, or these would {what}");
        findings
            .about(resource.clone(), Level::Warning.finding("BuiltInDiffers", message).with(details.iter().cloned()));
    }
    if new.is_empty() {
        let failed = expected.iter().filter(|change| change.action == Action::Fail).count();
        let unknown = if failed > 0 { format!(", and {failed} could not be tried") } else { String::new() };
        let steps = package_steps(with_built_in, function);
        let agrees = format!("Its built-in gives the same children for {}{unknown}", count(tried, "composite"));
        let (reason, verdict) = match tried {
            0 => ("BuiltInUntried", format!("No composite has tried its built-in{unknown}")),
            _ if steps.is_empty() => ("BuiltInAgrees", agrees),
            _ => {
                let advice = format!("to use it, annotate with {PACKAGE_ON_DEMAND}=true, and not {RUNTIME}=builtin");
                (PARTLY, format!("{agrees}, but some steps need the package: {advice}"))
            }
        };
        findings
            .about(function.object_ref(), Level::Note.finding(reason, format!("keeps its pod. {verdict}")).with(steps));
    }
}
