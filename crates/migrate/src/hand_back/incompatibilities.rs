//! What has no way back, because Crossplane has nothing like it.

use std::collections::HashSet;

use anyhow::Result;
use futures::StreamExt;
use plumb_api::crd::{WOULD_DROP_VALUES, storage_version, unaccepted};
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::package::{Function, FunctionRevision, Provider, ProviderRevision};
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::{Cluster, loss_of};
use plumb_managed::hidden::Hidden;
use plumb_object::json::items;
use plumb_object::{Metadata, ObjectExt};
use plumb_provider_kubernetes::{TENANCY_VIOLATION, observed_target};
use plumb_status::types::{STALLED, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, reasons};
use serde_json::Value;

use super::{Inventory, OWN_ANNOTATIONS, objects, restarts};
use crate::installation::{ControlPlane, Installation};
use crate::read::{self, Stored};
use crate::{Finding, Findings, Level};

const TRIED_AT_ONCE: usize = 16;
const NAMED_REFUSALS: usize = 3;
/// What is at stake when Objects refuse their translation.
pub(crate) const UNTRANSLATED: &str = "the edit that puts an Object into the real provider's terms is refused, and without \
                                       it the target could be changed or deleted against its policy: allow that edit";

pub(crate) async fn incompatibilities(
    cluster: &Cluster,
    inventory: &Inventory,
    installation: &Installation,
) -> Result<Findings> {
    let mut findings = Findings::default();
    let revisions = [read::all::<FunctionRevision>(cluster).await?, read::all::<ProviderRevision>(cluster).await?];
    let packages = [read::all::<Function>(cluster).await?, read::all::<Provider>(cluster).await?].concat();
    for package in &packages {
        unpackaged(package, revisions.iter().flatten(), &mut findings);
    }
    restarts::check(cluster, installation, &packages, &revisions.concat(), &mut findings).await?;
    for composite in objects(&inventory.composites) {
        deletions(composite, &mut findings);
    }
    for definition in objects(&inventory.core) {
        dropped_values(definition, &mut findings);
    }
    for xrd in read::all::<Xrd>(cluster).await? {
        regenerated(cluster, &xrd, &mut findings).await?;
    }
    ignored_annotations(inventory, &mut findings);
    inventory.check_objects(&mut findings).await?;
    if installation
        .core(ControlPlane::Crossplane)
        .is_some_and(|core| core.program.switch("enable-operations") != Some(true))
    {
        for operation in objects(&inventory.core).filter(|stored| stored.api.r#type().group() == "ops.crossplane.io") {
            let message = "Crossplane runs without --enable-operations, and ignores these";
            findings.about(operation.object_ref(), Level::Warning.finding("Operations", message));
        }
    }
    Ok(findings)
}

impl Inventory {
    /// What would go differently for the built-in's Objects under the real provider.
    pub(crate) async fn check_objects(&self, findings: &mut Findings) -> Result<()> {
        self.secrets.check(self, findings);
        for object in self.objects().filter(|stored| stored.object.json().is_err()) {
            let message = "these nest too deeply to be checked or put into the real provider's terms: make their \
                           manifests shallower";
            findings.about(object.object_ref(), Level::Blocker.finding(reasons::UNREADABLE, message));
        }
        for object in self.objects().filter(|object| would_lose_orphan_target(&object.json())) {
            let message = "the real provider ignores plumbline.dev/prune: orphan, and deletes the targets of these with them: \
                       take Delete out of their managementPolicies";
            findings.about(object.object_ref(), Level::Blocker.finding("OrphanIgnored", message));
        }
        for object in self.objects().filter(|object| object.json()["spec"].get("managementPolicy").is_some()) {
            let message = "the real provider would drop managementPolicy, so it is rewritten as managementPolicies";
            findings.about(object.object_ref(), Level::Warning.finding("OlderPolicy", message));
        }
        self.try_translations(findings).await
    }

    /// Finds the first Objects that would refuse their translation. One policy may well refuse all.
    async fn try_translations(&self, findings: &mut Findings) -> Result<()> {
        let steps = &self.translations().steps;
        // By index, since a closure that takes a reference would keep the future from being `Send`.
        let tries = (0..steps.len()).map(|index| async move { (index, steps[index].try_out().await) });
        let mut outcomes = futures::stream::iter(tries).buffered(TRIED_AT_ONCE);
        let mut refused = 0;
        while refused < NAMED_REFUSALS
            && let Some((index, outcome)) = outcomes.next().await
        {
            let Some(why) = outcome? else { continue };
            let finding = Level::Blocker.finding("TranslationRefused", format!("{UNTRANSLATED} ({why})"));
            findings.about(steps[index].target.object_ref(), finding);
            refused += 1;
        }
        Ok(())
    }

    /// What the built-in keeps from tenants and from readers of statuses, and the real provider would not.
    pub(crate) fn check_protections(&self, findings: &mut Findings) {
        for stored in objects(&self.built_in) {
            let json = stored.json();
            if Condition::of(&json, STALLED).is_some_and(|stalled| stalled.reason == TENANCY_VIOLATION) {
                let message = "the real provider knows no tenancy, and would do what these are refused";
                findings.about(stored.object_ref(), Level::Blocker.finding(TENANCY_VIOLATION, message));
            }
            if Hidden::of(&json).is_some_and(|hidden| !hidden.fields.is_empty()) {
                let message = "the Secret values that these hide would show in their status, to all who can read it";
                findings.about(stored.object_ref(), Level::Blocker.finding("HiddenValues", message));
            }
        }
    }
}

fn unpackaged<'a>(package: &Stored, mut revisions: impl Iterator<Item = &'a Stored>, findings: &mut Findings) {
    let kind = &package.api.r#type().kind;
    let metadata = package.object.metadata();
    let has_revision = revisions.any(|revision| {
        let json = revision.json();
        revision.api.r#type().kind.starts_with(kind)
            && json.label(label::PACKAGE) == Some(package.name())
            && json["spec"]["desiredState"] == "Active"
    });
    let message = if metadata.annotations.contains_key(annotation::ENDPOINT) {
        "Crossplane ignores plumbline.dev/endpoint. It runs the package, and pipelines fail unless that is healthy"
    } else if !has_revision || metadata.annotations.get(annotation::RUNTIME).is_some_and(|runtime| runtime == "builtin")
    {
        "no pod serves these, and Crossplane has no built-ins. What needs them waits until it has pulled and started them"
    } else {
        return;
    };
    findings.about(package.object_ref(), Level::Warning.finding("NotPackaged", message));
}

/// What Crossplane would delete, or do again, the moment it starts.
fn deletions(composite: &Stored, findings: &mut Findings) {
    if let Some(held) =
        Condition::of(&composite.json(), UP_TO_DATE).filter(|condition| condition.reason == reasons::PRUNE_HELD)
    {
        let message = "Crossplane would delete the resources that are held: decide about them first";
        findings.about(composite.object_ref(), Level::Blocker.finding("PruneHeld", message).with([held.message]));
    }
    if composite.object.metadata().annotations.contains_key(annotation::FINISHED_JOBS) {
        let message = "Crossplane would run the finished Jobs of these again each time that their TTL removes them: \
                       take those Jobs out of the pipeline first";
        findings.about(composite.object_ref(), Level::Blocker.finding("FinishedJobs", message));
    }
    let has_order = composite.object.metadata().finalizers.iter().any(|name| name == finalizer::ORDERED_TEARDOWN);
    if has_order && composite.object.is_deleting() {
        let message = "these are being deleted in order, and the rest of their resources would go at once: wait";
        findings.about(composite.object_ref(), Level::Blocker.finding("Teardown", message));
    }
}

/// Crossplane applies a definition, or activates a package, whatever that drops.
fn dropped_values(definition: &Stored, findings: &mut Findings) {
    if let Some(held) =
        Condition::of(&definition.json(), STALLED).filter(|condition| condition.reason == WOULD_DROP_VALUES)
    {
        let message = "Crossplane would apply these, and drop values that objects hold: decide about them first";
        findings
            .about(definition.object_ref(), Level::Blocker.finding(WOULD_DROP_VALUES, message).with([held.message]));
    }
}

/// What an XRD's objects would lose once Crossplane generates their CRDs. The XRD may have been edited while
/// Plumbline was down, so its conditions cannot tell.
async fn regenerated(cluster: &Cluster, stored: &Stored, findings: &mut Findings) -> Result<()> {
    let xrd = stored.object.view::<Xrd>()?;
    let Ok(composites) = composite_crd(&xrd, CrdStyle::Contract) else { return Ok(()) };
    let name_rules =
        |crd: &Value| storage_version(crd)["schema"]["openAPIV3Schema"]["x-kubernetes-validations"].clone();
    if composite_crd(&xrd, CrdStyle::Exact).is_ok_and(|exact| name_rules(&exact) != name_rules(&composites)) {
        let message = "Crossplane applies the rules of these on metadata.name to the generated names of claims' \
                       composites too, and could not write one that breaks them: take the rules out first";
        findings.about(stored.object_ref(), Level::Blocker.finding("NameRule", message));
    }
    for desired in [composites].into_iter().chain(claim_crd(&xrd, CrdStyle::Contract).ok()) {
        let Some(live) = read::crd(cluster, desired.name()).await? else { continue };
        let loss = loss_of(cluster, &live.json(), &desired).await?;
        if let Some(why) = loss.and_then(|loss| unaccepted(&[loss.approval_on("xrd", &xrd.metadata)])) {
            let message = "the CRDs that these would get drop values that objects hold";
            findings.about(stored.object_ref(), Level::Blocker.finding(WOULD_DROP_VALUES, message).with([why]));
        }
    }
    Ok(())
}

fn ignored_annotations(inventory: &Inventory, findings: &mut Findings) {
    let unsettled: HashSet<&str> = objects(&inventory.composites)
        .filter(|stored| !is_settled(&stored.json()))
        .map(|stored| stored.object.uid())
        .collect();
    for (reference, child) in &inventory.annotated {
        let is_unsettled = child.controller().is_some_and(|composite| unsettled.contains(composite.uid.as_str()));
        for (name, instead) in OWN_ANNOTATIONS {
            if let Some(finding) = ignored(child, name, instead, is_unsettled) {
                findings.about(reference.clone(), finding);
            }
        }
    }
}

/// What it means for a child that Crossplane ignores one annotation. `is_unsettled` is about its composite.
fn ignored(child: &Metadata, name: &str, instead: &str, is_unsettled: bool) -> Option<Finding> {
    let value = child.annotations.get(name)?.as_str();
    Some(match (name, value) {
        (annotation::PRUNE, "delete") => return None,
        (annotation::PRUNE, "orphan") => Level::Blocker.finding(
            "OrphanIgnored",
            "Crossplane ignores plumbline.dev/prune: orphan, and deletes these when the pipeline drops them or their \
             composite goes: take them out of the pipeline, which releases them, or take the annotation away",
        ),
        // Any other value counts as `hold`.
        (annotation::PRUNE, _) if is_unsettled => Level::Blocker.finding(
            "HoldUndecided",
            "Crossplane ignores plumbline.dev/prune: hold, and the pipeline may have dropped these already, since \
             their composite is paused, failing or behind: let it catch up first",
        ),
        _ => Level::Warning.finding("IgnoredAnnotation", format!("Crossplane ignores {name}, and {instead}")),
    })
}

/// Whether the pipeline has run on a composite's present spec, so that any prune that is held shows in its status.
fn is_settled(composite: &Value) -> bool {
    let generation = composite.generation();
    let synced = Condition::of(composite, SYNCED).filter(Condition::is_true);
    synced.is_some_and(|synced| synced.observed_generation.is_none() || synced.observed_generation == generation)
}

/// Whether only `prune: orphan`, in the manifest or put on the target by hand, keeps an Object from deleting its target.
fn would_lose_orphan_target(object: &Value) -> bool {
    let spec = &object["spec"];
    let policies =
        plumb_provider_kubernetes::newer_policies(spec).unwrap_or_else(|| spec["managementPolicies"].clone());
    let may_delete = policies.is_null() || items(&policies).iter().any(|action| action == "*" || action == "Delete");
    let targets = [&spec["forProvider"]["manifest"], observed_target(object)];
    let is_orphan = targets.iter().any(|target| target.annotation(annotation::PRUNE) == Some("orphan"));
    is_orphan && spec["deletionPolicy"] != "Orphan" && may_delete
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_orphan_blocks_and_a_hold_blocks_while_its_fate_is_unknown() {
        let level = |value: &str, is_unsettled| {
            let child =
                Metadata { annotations: [(annotation::PRUNE.into(), value.into())].into(), ..Metadata::default() };
            ignored(&child, annotation::PRUNE, "", is_unsettled).map(|finding| finding.level)
        };
        assert_eq!([level("orphan", false), level("hold", true), level("hld", true)], [Some(Level::Blocker); 3]);
        assert_eq!([level("hold", false), level("delete", true)], [Some(Level::Warning), None]);
    }

    #[test]
    fn an_orphan_target_blocks_unless_a_policy_keeps_it_too() {
        let orphan = json!({"manifest": {"metadata": {"annotations": {annotation::PRUNE: "orphan"}}}});
        let blocks = |mut spec: Value| {
            spec["forProvider"] = orphan.clone();
            would_lose_orphan_target(&json!({"spec": spec}))
        };
        assert!(would_lose_orphan_target(&json!({"status": {"atProvider": orphan}})));
        assert!(blocks(json!({})) && blocks(json!({"managementPolicies": ["*"]})));
        assert!(!blocks(json!({"deletionPolicy": "Orphan"})) && !blocks(json!({"managementPolicies": ["Observe"]})));
        assert!(!would_lose_orphan_target(&json!({})));
    }
}
