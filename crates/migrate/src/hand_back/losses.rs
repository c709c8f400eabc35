//! What has no way back, because Crossplane has nothing like it.

use anyhow::Result;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::package::{Function, FunctionRevision, Provider, ProviderRevision};
use plumb_runtime::Cluster;
use plumb_status::types::UP_TO_DATE;
use plumb_status::{Condition, reasons};

use super::{DIRECTIVES, Survey, objects};
use crate::installation::{Installation, Side};
use crate::read::{self, Stored};
use crate::{Findings, Level};

pub(crate) async fn losses(cluster: &Cluster, survey: &Survey, installation: &Installation) -> Result<Findings> {
    let mut findings = Findings::default();
    let revisions = [read::all::<FunctionRevision>(cluster).await?, read::all::<ProviderRevision>(cluster).await?];
    for package in [read::all::<Function>(cluster).await?, read::all::<Provider>(cluster).await?].iter().flatten() {
        unpackaged(package, revisions.iter().flatten(), &mut findings);
    }
    objects(&survey.composites).for_each(|composite| deletions(composite, &mut findings));
    ignored_annotations(survey, &mut findings);
    survey.secrets.judge(survey, &mut findings);
    for object in survey.objects().filter(|object| object.json()["spec"].get("managementPolicy").is_some()) {
        let message = "the real provider would drop managementPolicy, so it is rewritten as managementPolicies";
        findings.about(object.address(), Level::Warning.finding("OlderPolicy", message));
    }
    if installation.core(Side::Crossplane).is_some_and(|core| core.program.switch("enable-operations") != Some(true)) {
        for operation in objects(&survey.core).filter(|stored| stored.api.r#type().group() == "ops.crossplane.io") {
            let message = "Crossplane runs without --enable-operations, and ignores these";
            findings.about(operation.address(), Level::Warning.finding("Operations", message));
        }
    }
    Ok(findings)
}

fn unpackaged<'a>(package: &Stored, mut revisions: impl Iterator<Item = &'a Stored>, findings: &mut Findings) {
    let (kind, metadata) = (&package.api.r#type().kind, package.object.metadata());
    let has_revision = revisions.any(|revision| {
        let json = revision.json();
        revision.api.r#type().kind.starts_with(kind)
            && json["metadata"]["labels"][label::PACKAGE] == package.name()
            && json["spec"]["desiredState"] == "Active"
    });
    let message = if metadata.annotations.contains_key(annotation::ENDPOINT) {
        "Crossplane ignores plumbline.dev/endpoint. It runs the package, and pipelines fail unless that is healthy"
    } else if !has_revision || metadata.annotations.get(annotation::RUNTIME).is_some_and(|it| it == "builtin") {
        "no pod serves these, and Crossplane has no built-ins. What needs them waits until it has pulled and started them"
    } else {
        return;
    };
    findings.about(package.address(), Level::Warning.finding("NotPackaged", message));
}

/// What Crossplane would delete the moment it starts.
fn deletions(composite: &Stored, findings: &mut Findings) {
    if let Some(held) = Condition::of(&composite.json(), UP_TO_DATE).filter(|it| it.reason == reasons::PRUNE_HELD) {
        let message = "Crossplane would delete the resources that are held: decide about them first";
        findings.about(composite.address(), Level::Blocker.finding("PruneHeld", message).with([held.message]));
    }
    let has_order = composite.object.metadata().finalizers.iter().any(|name| name == finalizer::ORDERED_TEARDOWN);
    if has_order && composite.object.is_deleting() {
        let message = "these are being deleted in order, and the rest of their resources would go at once: wait";
        findings.about(composite.address(), Level::Blocker.finding("Teardown", message));
    }
}

fn ignored_annotations(survey: &Survey, findings: &mut Findings) {
    for (address, child) in &survey.directed {
        for (name, instead) in DIRECTIVES {
            if child.annotations.get(name).is_some_and(|value| (name, value.as_str()) != (annotation::PRUNE, "delete"))
            {
                let message = format!("Crossplane ignores {name}, and {instead}");
                findings.about(address.clone(), Level::Warning.finding("IgnoredAnnotation", message));
            }
        }
    }
}
