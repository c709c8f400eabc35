//! The controller for the three kinds of Usage.
//!
//! It labels what a Usage protects, which sends that resource's deletions to the webhook, and takes the label off when
//! the last Usage goes.

mod admission;
mod composed;
mod release;
mod resolve;

use plumb_api::names::{annotation, finalizer, label};
use plumb_api::usage::{ClusterUsage, LegacyUsage, Party, Usage, UsageStatus};
use plumb_client::{ApiError, Key};
use plumb_object::{Kind, ObjectExt, ObjectRef, TypeRef};
use plumb_runtime::webhook::{Validator, configuration_type};
use plumb_runtime::{Controller, Predicate, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime, WatchSpec};
use plumb_status::{Event, Report};
use serde_json::{Value, json};

pub use self::admission::UsageGuard;
use self::resolve::{Resolution, Resource, resolve_party};

const WEBHOOK: WatchSpec = WatchSpec { role: "ValidatingWebhookConfiguration", predicate: Predicate::Existence };

fn kinds() -> [TypeRef; 3] {
    [TypeRef::of::<Usage>(), TypeRef::of::<ClusterUsage>(), TypeRef::of::<LegacyUsage>()]
}

pub(crate) async fn start(runtime: &Runtime) -> Result<Vec<Controller>, ApiError> {
    let mut controllers = Vec::new();
    for kind in kinds() {
        let name = format!("usage/{}.{}", kind.kind.to_lowercase(), kind.group());
        let profile = Profile::new(name, Usage::KIND, "ConfigureUsage");
        controllers.push(runtime.start(profile, runtime.cluster().api(&kind).await?, Usages));
    }
    Ok(controllers)
}

/// Whether a reference names this object. For a cluster-scoped object its namespace is ignored, since that is only the
/// Usage's own, filled in as a default.
fn refers_to(reference: Option<ObjectRef>, object: &ObjectRef) -> bool {
    let Some(mut reference) = reference else { return false };
    if object.namespace.is_none() {
        reference.namespace = None;
    }
    reference.is_same_as(object)
}

fn is_in_another_namespace(usage: &Usage, used: &ObjectRef) -> bool {
    used.namespace.is_some() && used.namespace != usage.metadata.namespace
}

/// Whether a Usage protects this object. In another namespace it does so only once its user has become its owner.
fn protects(usage: &Usage, used: &ObjectRef) -> bool {
    let owns = |user: ObjectRef| {
        usage.metadata.owner_references.iter().any(|owner| owner.kind == user.r#type.kind && owner.name == user.name)
            || lost_owner(usage).is_some()
    };
    refers_to(usage.used(), used) && (!is_in_another_namespace(usage, used) || usage.user().is_some_and(owns))
}

/// The user and its UID, if it was an owner of the Usage until `kubectl replace` took that away.
fn lost_owner(usage: &Usage) -> Option<(ObjectRef, &str)> {
    let user = usage.user()?;
    let saved = usage.status.by.as_ref()?;
    let is_the_same = saved.kind == user.r#type.kind && saved.resolved()?.name == user.name;
    if !is_the_same || !usage.was_replaced() {
        return None;
    }
    Some((user, usage.status.user_uid.as_deref()?))
}

struct Usages;

impl Reconciler for Usages {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let stored = ctx.object().view::<Usage>()?;
        if ctx.object().is_deleting() {
            return release::finalize(ctx, &stored).await;
        }
        let mut usage = stored.with_saved_choices();
        composed::follow_replacements(ctx, &mut usage).await?;
        let used = resolve_party(ctx, &usage, "spec.of", &usage.spec.of).await?;
        let user = match &usage.spec.by {
            Some(by) => Some(resolve_party(ctx, &usage, "spec.by", by).await?),
            None => None,
        };
        let found_user = user.as_ref().and_then(|user| user.as_ref().ok());
        let is_in_reach =
            |used: &&Resource| found_user.is_some() || !is_in_another_namespace(&usage, &used.reference());
        let found_used = used.as_ref().ok().filter(is_in_reach);
        let usage = with_resolved_selectors(&usage, found_used, found_user);
        save(ctx, &stored, &usage, found_user).await?;

        let mut protected = found_used.map(Resource::reference);
        if let Some(earlier) = &usage.status.used {
            if used.is_err() && refers_to(usage.used(), earlier) {
                // It may exist and only be unreadable, as while its kind is not served.
                protected = Some(earlier.clone());
            } else if !refers_to(protected.clone(), earlier) {
                release::release(ctx, earlier).await?;
            }
        }
        if let Some(used) = found_used
            && let Err(error) = protect(ctx, used).await
        {
            return Ok(Report::failed(&error.to_string()).unusable());
        }
        let user_uid = found_user.map(|user| user.object.uid().to_owned());
        let resolved = |party: &Party| party.resolved().is_some().then(|| party.clone());
        let of = resolved(&usage.spec.of);
        let by = usage.spec.by.as_ref().and_then(resolved);
        let status = UsageStatus { used: protected, user_uid, of, by, ..UsageStatus::default() };
        Ok(Report { fields: json!(status).as_object().cloned(), ..report_on(ctx, used, user).await? })
    }
}

/// The Usage with a reference to whatever its selectors have just found.
fn with_resolved_selectors(usage: &Usage, used: Option<&Resource>, user: Option<&Resource>) -> Usage {
    let mut resolved = usage.clone();
    for (party, found) in [(Some(&mut resolved.spec.of), used), (resolved.spec.by.as_mut(), user)] {
        if let (Some(party), Some(found)) = (party, found)
            && party.resolved().is_none()
        {
            party.resource_ref = Some(found.reference_from(usage));
        }
    }
    resolved
}

/// Saves the finalizer, the choices of the selectors, the details and the owner in one patch.
async fn save(
    ctx: &ReconcileContext,
    stored: &Usage,
    usage: &Usage,
    user: Option<&Resource>,
) -> Result<(), ReconcileError> {
    let mut patch = json!({});
    let of = ("of", Some(&stored.spec.of), Some(&usage.spec.of));
    let by = ("by", stored.spec.by.as_ref(), usage.spec.by.as_ref());
    for (field, before, after) in [of, by] {
        if let Some(chosen) = after.and_then(Party::resolved)
            && before.and_then(Party::resolved) != Some(chosen)
        {
            patch["spec"][field]["resourceRef"] = json!({"name": chosen.name, "namespace": chosen.namespace});
        }
    }
    let metadata = &usage.metadata;
    if !metadata.has_finalizer(finalizer::USAGE) {
        let mut finalizers = metadata.finalizers.clone();
        finalizers.push(finalizer::USAGE.to_owned());
        patch.set_metadata("finalizers", finalizers);
    }
    let details = details(usage);
    if metadata.annotations.get(annotation::USAGE_DETAILS) != details.as_ref() {
        patch["metadata"]["annotations"][annotation::USAGE_DETAILS] = details.into();
    }
    if let Some(owners) = owners(&*ctx.object().content()?, usage, user) {
        patch.set_metadata("ownerReferences", owners);
    }
    if patch != json!({}) {
        ctx.patch_object(patch).await?;
    }
    Ok(())
}

/// The line that `kubectl get` shows.
fn details(usage: &Usage) -> Option<String> {
    if let Some(reason) = &usage.spec.reason
        && !reason.is_empty()
    {
        return Some(reason.clone());
    }
    let user = usage.user()?;
    let used = usage.used()?;
    let namespace = usage.spec.of.resolved()?.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    Some(format!("{}/{} uses {}/{}{place}", user.r#type.kind, user.name, used.r#type.kind, used.name))
}

/// The Usage's owners, if they must change: it is deleted with its user, and not with one that an edit has replaced.
fn owners(stored: &Value, usage: &Usage, user: Option<&Resource>) -> Option<Value> {
    let before: Vec<Value> = stored.owners().map(|owner| owner.entry.clone()).collect();
    let is_replaced = |owner: &Value| {
        let is_named =
            usage.user().is_some_and(|named| owner["kind"] == named.r#type.kind && owner["name"] == named.name);
        owner["uid"].as_str() == usage.status.user_uid.as_deref() && owner["controller"] != true && !is_named
    };
    let mut after: Vec<Value> = before.iter().filter(|owner| !is_replaced(owner)).cloned().collect();
    // A user that went while the reference was lost takes the Usage with it, once Kubernetes sees the reference again.
    let owner = user.map(|user| (user.reference(), user.object.uid())).or_else(|| lost_owner(usage));
    if let Some((ObjectRef { r#type: TypeRef { api_version, kind }, name, .. }, uid)) = owner {
        match after.iter_mut().find(|owner| owner["uid"] == uid) {
            None => after.push(json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid})),
            // That reference is its composite's to keep.
            Some(present) if present["controller"] == true => {}
            // Kubernetes cannot look an owner up under a version that has been retired.
            Some(present) => present["apiVersion"] = api_version.into(),
        }
    }
    (after != before).then(|| after.into())
}

async fn protect(ctx: &ReconcileContext, used: &Resource) -> Result<(), ReconcileError> {
    if used.object.metadata().labels.get(label::IN_USE).is_none_or(|value| value != "true") {
        let labelled = used.patch(json!({"labels": {label::IN_USE: "true"}})).await;
        labelled.map_err(|error| error.while_trying_to(format_args!("label {}", used.reference())))?;
        ctx.record(Event::normal("UsageConfigured", format!("Marked {} as in use", used.reference())));
    }
    Ok(())
}

/// Ready is True only while a deletion would be refused.
async fn report_on(
    ctx: &ReconcileContext,
    used: Resolution,
    user: Option<Resolution>,
) -> Result<Report, ReconcileError> {
    let used = match (used, user) {
        (Err(report), _) | (_, Some(Err(report))) => return Ok(report),
        (Ok(used), _) => used,
    };
    if used.object.is_deleting() {
        return Ok(Report::waiting(&format!("spec.of: the deletion of {} has already begun", used.reference())));
    }
    let configurations = ctx.cluster().api(&configuration_type()).await?;
    if ctx.get_or_fetch(&configurations, &Key::named(UsageGuard::CONFIGURATION), WEBHOOK).await?.is_some() {
        return Ok(Report::ready());
    }
    let why = format!(
        "nothing would refuse a deletion, because ValidatingWebhookConfiguration {} does not exist: \
         check --enable-webhooks and Plumbline's log",
        UsageGuard::CONFIGURATION
    );
    Ok(Report::stalled("WebhookMissing", &why).unusable())
}
