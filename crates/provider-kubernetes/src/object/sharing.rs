//! Everything that follows from other Objects having the same target as this one.
//!
//! | Before this Object | It asks | And if so |
//! |---|---|---|
//! | applies the target | [`check_name_conflict`] | gives way |
//! | puts the target into its status | [`secrets_patched_by_others`] | hides those values too |
//! | deletes any target | [`find_sharer`] | leaves it with [`leave_to`], or waits |
//! | deletes a former target | [`is_applied_by_another_object`] | leaves it |
//!
//! The evidence is the target's `managedFields`, which name whoever has written to it, and the other Objects' specs and
//! statuses, which also tell of those that have yet to write.

use std::sync::Arc;

use plumb_client::{Api, ApiError, Object};
use plumb_managed::hidden::Hidden;
use plumb_managed::{Failure, Policy};
use plumb_object::ObjectExt;
use plumb_object::redact::redacted_fields;
use plumb_runtime::ReconcileContext;
use serde::Deserialize;
use serde_json::{Value, json};

use super::accessors::{has_observed, is_status_current, observed_target, policy_of, spec_of};
use super::field_manager::{FieldManager, MANAGER_PREFIX, share_a_manager};
use super::record::RecordedTarget;
use super::{manifest, other_objects, references};
use crate::api::CLUSTER_CONFIG;
use crate::api::object::Spec;

/// Whether a target's `managedFields` have the field manager of some other Object.
pub(super) fn is_applied_by_another_object(target: &Value, ours: &FieldManager) -> bool {
    let mut managers = target.managed_fields().iter().filter_map(|entry| entry["manager"].as_str());
    managers.any(|manager| manager.starts_with(MANAGER_PREFIX) && manager != ours.name)
}

/// How sure it is that another Object keeps a target which this one would delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// It keeps that very target.
    Certain,
    /// It asks for the same name through another config, and has yet to show whether that is in the same cluster.
    Possible,
}

/// Another Object that keeps a target or, failing that, one that may. Those that only observe or are being deleted do
/// not count.
pub(super) async fn find_sharer(
    ctx: &ReconcileContext,
    recorded: &RecordedTarget,
    target: &Object,
) -> Result<Option<(Arc<Object>, Sharing)>, Failure> {
    let mut possible = None;
    for other in other_objects::cached(ctx).await? {
        if other.is_deleting() || !may_name(&other, target) {
            continue;
        }
        let in_same_namespace = other.key().namespace() == ctx.object().key().namespace();
        match sharing_with(&*other.content_to_limit()?, recorded, target.uid(), in_same_namespace) {
            Some(Sharing::Certain) => return Ok(Some((other, Sharing::Certain))),
            Some(Sharing::Possible) => possible = Some((other, Sharing::Possible)),
            None => {}
        }
    }
    Ok(possible)
}

fn sharing_with(
    other: &Value,
    recorded: &RecordedTarget,
    target_uid: &str,
    in_same_namespace: bool,
) -> Option<Sharing> {
    if policy_of(other).is_ok_and(|policy| !policy.create && !policy.update && !policy.paused) {
        return None;
    }
    if has_observed(other, target_uid) {
        return Some(Sharing::Certain);
    }
    let spec: Spec = spec_of(other).ok()?;
    let names_the_target = |body: &Value| manifest::names(body, other.name(), &recorded.target).unwrap_or(false);
    if !names_the_target(&spec.for_provider.manifest) {
        return None;
    }
    let shares_configs = in_same_namespace || recorded.config.kind() == CLUSTER_CONFIG;
    if shares_configs && recorded.uses_config(&spec.config_name()) {
        return Some(Sharing::Certain);
    }
    let has_found_another = is_status_current(other) && names_the_target(observed_target(other));
    if has_found_another { None } else { Some(Sharing::Possible) }
}

/// Leaves a target to the Object that keeps it, by taking this Object's entry out of its `managedFields`.
///
/// The values stay. Without this, a field that the keeper drops from its manifest would never leave the target.
pub(super) async fn leave_to(
    ctx: &ReconcileContext,
    keeper: &Object,
    api: &Api,
    target: &Object,
    ours: &FieldManager,
) -> Result<(), Failure> {
    if share_a_manager(keeper.key().name(), ctx.object().key().name()) {
        return Ok(());
    }
    // The entries of a target that nests too deeply cannot be read whole, and so cannot be written back.
    let Some(entries) = target.json().ok().and_then(|target| ours.others_entries(&target)) else { return Ok(()) };
    match api.merge(target, json!({"metadata": {"managedFields": entries}})).await {
        // A policy that refuses the target as it stands must not keep the Object from going.
        Ok(_) | Err(ApiError::Refused { code: 400 | 403 | 404 | 422, .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Fails if another Object of the same name had the target first or, where both have it, is the older.
///
/// Objects of one name in different namespaces have one field manager, so on one target each would undo the other.
pub(super) async fn check_name_conflict(ctx: &ReconcileContext, target: &Object) -> Result<(), Failure> {
    let ours = ctx.object().content()?;
    let we_have_it = has_observed(&ours, target.uid());
    // Only a target that is new to this Object, or has drifted, is worth a look at every Object. A plain edit is not.
    if we_have_it && !is_status_current(&ours) {
        return Ok(());
    }
    for other in other_objects::cached(ctx).await? {
        if !share_a_manager(other.key().name(), ours.name()) {
            continue;
        }
        let theirs = other.content_to_limit()?;
        let they_write_it = has_observed(&theirs, target.uid()) && policy_of(&theirs).is_ok_and(|policy| policy.update);
        let are_they_older = (theirs.creation_timestamp(), theirs.uid()) < (ours.creation_timestamp(), ours.uid());
        if they_write_it && (!we_have_it || are_they_older) {
            return Err(Failure::retryable("another Object of this name applies it already; rename one of them"));
        }
    }
    Ok(())
}

/// Where other Objects have patched Secret values into a target, as JSON pointers. `target` is the content of `live`.
pub(super) async fn secrets_patched_by_others(
    ctx: &ReconcileContext,
    live: &Object,
    target: &Value,
    ours: &FieldManager,
    policy: Policy,
) -> Result<Vec<String>, Failure> {
    // An Object that only observes finds its own field manager where the real provider has written, or another Object
    // of its name.
    let has_other_writers = is_applied_by_another_object(target, ours) || (!policy.update && ours.has_applied(target));
    if !has_other_writers {
        return Ok(Vec::new());
    }
    let others = other_objects::cached(ctx).await?;
    let this = ctx.object();
    let hides_values = |name: &str| {
        let mut named = others.iter().chain([&this]).filter(|object| object.key().name() == name);
        named.any(|object| object.content_to_limit().is_ok_and(|object| Hidden::of(&object).is_some()))
    };
    let mut pointers = Vec::new();
    for other in &others {
        if may_name(other, live) && FieldManager::new(other.key().name(), &[]).has_applied(target) {
            pointers.extend(secret_patches_of(&*other.content_to_limit()?, live.uid(), hides_values));
        }
    }
    Ok(pointers)
}

/// Where one Object has patched Secret values into a target, as JSON pointers.
///
/// An Object writes its target before its status. Until then, all that it takes from an Object which hides values counts
/// as secret.
fn secret_patches_of(writer: &Value, target_uid: &str, hides_values: impl Fn(&str) -> bool) -> Vec<String> {
    let Ok(spec) = spec_of::<Spec>(writer) else { return Vec::new() };
    let has_seen_it = has_observed(writer, target_uid);
    let is_settled = has_seen_it && is_status_current(writer);

    let mut pointers = Vec::new();
    for reference in &spec.references {
        if let Some(path) = references::secret_destination(reference) {
            pointers.push(path.to_pointer());
        } else if let Some((source, path)) = references::patch_from_object(reference)
            && !is_settled
            && hides_values(source)
        {
            pointers.push(path.to_pointer());
        }
    }
    if has_seen_it {
        pointers.extend(redacted_fields(observed_target(writer)));
    }
    pointers
}

/// Whether an Object's spec or status has the target's name. It spares each deletion the parsing of every Object.
fn may_name(object: &Object, target: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Names {
        spec: Part,
        status: Part,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Part {
        #[serde(rename = "forProvider", alias = "atProvider")]
        provider: Provider,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Provider {
        manifest: Manifest,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Manifest {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
    }
    // An Object whose manifest is malformed may still show the target.
    let Ok(names) = object.view::<Names>() else { return true };
    [&names.spec, &names.status].into_iter().any(|part| {
        let Metadata { name, namespace } = &part.provider.manifest.metadata;
        let name = name.as_deref().filter(|name| !name.is_empty()).unwrap_or(object.key().name());
        name == target.key().name()
            && target.key().namespace().is_none_or(|wanted| Some(wanted) == namespace.as_deref())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn namespace(name: &str, uid: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "uid": uid}})
    }

    fn sharing(config: &str, shown: Value, observed_generation: i64) -> Option<Sharing> {
        let recorded = json!({"apiVersion": "v1", "kind": "Namespace", "name": "shop", "config": {"name": "ours"}});
        let other = json!({
            "metadata": {"name": "other", "generation": 2},
            "spec": {"forProvider": {"manifest": namespace("shop", "")}, "providerConfigRef": {"name": config}},
            "status": {"observedGeneration": observed_generation, "atProvider": {"manifest": shown}},
        });
        sharing_with(&other, &serde_json::from_value(recorded).unwrap(), "1", true)
    }

    #[test]
    fn an_object_with_another_config_may_keep_the_target_until_it_shows_another_of_that_name() {
        assert_eq!(sharing("ours", Value::Null, -1), Some(Sharing::Certain));
        assert_eq!(sharing("theirs", namespace("shop", "1"), 2), Some(Sharing::Certain));
        assert_eq!(sharing("theirs", Value::Null, 2), Some(Sharing::Possible));
        assert_eq!(sharing("theirs", namespace("former", "2"), 2), Some(Sharing::Possible));
        assert_eq!(sharing("theirs", namespace("shop", "2"), 1), Some(Sharing::Possible));
        assert_eq!(sharing("theirs", namespace("shop", "2"), 2), None);
    }

    #[test]
    fn a_value_from_another_object_is_secret_until_its_writer_has_said() {
        let patch = |kind: &str, to: &str| json!({"patchesFrom": {"kind": kind, "name": "source", "fieldPath": "data.a"}, "toFieldPath": to});
        let references = [
            patch("Secret", "data.a"),
            patch("ConfigMap", "data.b"),
            patch("Object", "data.c"),
            patch("Object", "data.d"),
        ];
        let mut writer =
            json!({"metadata": {"generation": 1}, "spec": {"forProvider": {"manifest": {}}, "references": references}});
        assert_eq!(secret_patches_of(&writer, "1", |_| true), ["/data/a", "/data/c", "/data/d"]);
        assert_eq!(secret_patches_of(&writer, "1", |_| false), ["/data/a"]);

        let shown = json!({"metadata": {"uid": "1"}, "data": {"c": "plain", "d": "redacted"}});
        writer["status"] = json!({"observedGeneration": 1, "atProvider": {"manifest": shown}});
        assert_eq!(secret_patches_of(&writer, "1", |_| true), ["/data/a", "/data/d"]);
    }
}
