//! The controller for the three kinds of Usage.
//!
//! It labels what a Usage protects, which sends that resource's deletions to the webhook, and takes the label off when
//! the last Usage goes.

mod admission;
mod composed;
mod parties;
mod release;

use plumb_api::names::{annotation, finalizer, label};
use plumb_api::usage::{ClusterUsage, LegacyUsage, Party, Usage, UsageStatus};
use plumb_client::{ApiError, Key};
use plumb_object::{Kind, ObjectRef, TypeRef};
use plumb_runtime::webhook::{Validator, configuration_type};
use plumb_runtime::{Controller, Predicate, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime, WatchSpec};
use plumb_status::{Event, Report};
use serde_json::{Map, Value, json};

pub use self::admission::UsageGuard;
use self::parties::{Found, Search};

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

/// Whether a reference means this object. A cluster-scoped one is meant whatever namespace the Usage has lent it.
fn means(reference: Option<ObjectRef>, object: &ObjectRef) -> bool {
    reference.is_some_and(|mut reference| {
        reference.namespace.take_if(|_| object.namespace.is_none());
        reference.is_same_as(object)
    })
}

fn is_in_another_namespace(usage: &Usage, used: &ObjectRef) -> bool {
    used.namespace.is_some() && used.namespace != usage.metadata.namespace
}

/// Whether a Usage protects this object. In another namespace it does so only once its user has become its owner.
fn holds(usage: &Usage, used: &ObjectRef) -> bool {
    let owns = |user: ObjectRef| {
        usage.metadata.owner_references.iter().any(|owner| owner.kind == user.r#type.kind && owner.name == user.name)
            || lost_owner(usage).is_some()
    };
    means(usage.used(), used) && (!is_in_another_namespace(usage, used) || usage.user().is_some_and(owns))
}

/// The user and its UID, if it was an owner of the Usage until `kubectl replace` took that away.
fn lost_owner(usage: &Usage) -> Option<(ObjectRef, &str)> {
    let (user, saved) = (usage.user()?, usage.status.by.as_ref()?);
    let is_the_same = saved.kind == user.r#type.kind && saved.resolved()?.name == user.name;
    Some((user, usage.status.user_uid.as_deref()?)).filter(|_| is_the_same && usage.was_replaced())
}

struct Usages;

impl Reconciler for Usages {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let stored = ctx.object().view::<Usage>()?;
        if ctx.object().is_deleting() {
            return release::retire(ctx, &stored).await;
        }
        let mut usage = stored.with_saved_choices();
        composed::follow_replacements(ctx, &mut usage).await?;
        let used = parties::search(ctx, &usage, "spec.of", &usage.spec.of).await?;
        let user = match &usage.spec.by {
            Some(by) => Some(parties::search(ctx, &usage, "spec.by", by).await?),
            None => None,
        };
        let found_user = user.as_ref().and_then(|user| user.as_ref().ok());
        let is_in_reach = |used: &&Found| found_user.is_some() || !is_in_another_namespace(&usage, &used.reference());
        let found_used = used.as_ref().ok().filter(is_in_reach);
        let usage = with_choices(&usage, found_used, found_user);
        save(ctx, &stored, &usage, found_user).await?;

        let mut protected = found_used.map(Found::reference);
        if let Some(earlier) = &usage.status.used {
            if used.is_err() && means(usage.used(), earlier) {
                // It may only be out of sight, as while its kind is not served.
                protected = Some(earlier.clone());
            } else if !means(protected.clone(), earlier) {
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
        let (of, by) = (resolved(&usage.spec.of), usage.spec.by.as_ref().and_then(resolved));
        let status = UsageStatus { used: protected, user_uid, of, by, ..UsageStatus::default() };
        Ok(Report { fields: json!(status).as_object().cloned(), ..judge(ctx, used, user).await? })
    }
}

/// The Usage with a reference to whatever its selectors have just found.
fn with_choices(usage: &Usage, used: Option<&Found>, user: Option<&Found>) -> Usage {
    let mut resolved = usage.clone();
    for (party, found) in [(Some(&mut resolved.spec.of), used), (resolved.spec.by.as_mut(), user)] {
        if let Some((party, found)) = party.filter(|party| party.resolved().is_none()).zip(found) {
            party.resource_ref = Some(found.seen_from(usage));
        }
    }
    resolved
}

/// Saves the finalizer, the choices of the selectors, the details and the owner in one patch.
async fn save(
    ctx: &ReconcileContext,
    stored: &Usage,
    usage: &Usage,
    user: Option<&Found>,
) -> Result<(), ReconcileError> {
    let mut patch = json!({});
    let of = ("of", Some(&stored.spec.of), Some(&usage.spec.of));
    for (field, before, after) in [of, ("by", stored.spec.by.as_ref(), usage.spec.by.as_ref())] {
        if let Some(chosen) = after.and_then(Party::resolved)
            && before.and_then(Party::resolved) != Some(chosen)
        {
            patch["spec"][field]["resourceRef"] = json!({"name": chosen.name, "namespace": chosen.namespace});
        }
    }
    let (metadata, details) = (&usage.metadata, details(usage));
    if !metadata.finalizers.iter().any(|present| present == finalizer::USAGE) {
        patch["metadata"]["finalizers"] =
            metadata.finalizers.iter().map(|it| &**it).chain([finalizer::USAGE]).collect();
    }
    if metadata.annotations.get(annotation::USAGE_DETAILS) != details.as_ref() {
        patch["metadata"]["annotations"][annotation::USAGE_DETAILS] = details.into();
    }
    if let Some(owners) = owners(&*ctx.object().content()?, usage, user) {
        patch["metadata"]["ownerReferences"] = owners;
    }
    if patch.as_object().is_some_and(Map::is_empty) { Ok(()) } else { ctx.patch_object(patch).await.map(drop) }
}

/// The line that `kubectl get` shows.
fn details(usage: &Usage) -> Option<String> {
    usage.spec.reason.clone().filter(|reason| !reason.is_empty()).or_else(|| {
        let (user, used) = (usage.user()?, usage.used()?);
        let namespace = usage.spec.of.resolved()?.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        Some(format!("{}/{} uses {}/{}{place}", user.r#type.kind, user.name, used.r#type.kind, used.name))
    })
}

/// The Usage's owners, if they must change: it is deleted with its user, and not with one that an edit has replaced.
fn owners(stored: &Value, usage: &Usage, user: Option<&Found>) -> Option<Value> {
    let before = stored["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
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

async fn protect(ctx: &ReconcileContext, used: &Found) -> Result<(), ReconcileError> {
    if used.object.metadata().labels.get(label::IN_USE).is_none_or(|value| value != "true") {
        let labelled = used.patch(json!({"labels": {label::IN_USE: "true"}})).await;
        labelled.map_err(|error| error.while_trying_to(format_args!("label {}", used.reference())))?;
        ctx.record(Event::normal("UsageConfigured", format!("Marked {} as in use", used.reference())));
    }
    Ok(())
}

/// Ready is True only while a deletion would be refused.
async fn judge(ctx: &ReconcileContext, used: Search, user: Option<Search>) -> Result<Report, ReconcileError> {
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
