//! Makes an Object's `status.atProvider`, and keeps the Secret that has the values which it does not show.

use std::time::Duration;

use plumb_api::SecretRef;
use plumb_api::names::label::HIDDEN_VALUES;
use plumb_api::names::manager;
use plumb_client::{Key, Propagation};
use plumb_managed::hidden::{self, Hidden, REDACTED};
use plumb_managed::{Failure, Stage};
use plumb_object::redact::{SecretFields, redact_fields, redacted_fields};
use plumb_object::{ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use serde_json::{Map, Value, json};

use super::accessors::{observed_target, spec_of};
use super::references;
use crate::Context;
use crate::api::object::Spec;
use crate::api::{Family, OBJECT};
use crate::settings::SecretValues;

const SECRETS: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };
/// How long values that are no longer hidden are kept for readers that still have the previous status.
const OVERLAP: Duration = Duration::from_secs(5);

/// The status field for a target, and why its hidden values could not be stored, if so. They are hidden all the same.
pub(super) async fn build(
    context: &Context,
    ctx: &ReconcileContext,
    target: &Value,
    secrets: &SecretFields,
) -> Result<(Value, Option<Failure>), Failure> {
    let (mut at_provider, fields) = redacted(context, target, secrets);
    let object = ctx.object().content()?;
    if fields.is_empty() && Hidden::of(&object).is_none() {
        return Ok((at_provider, None));
    }
    let secret_ref = hidden::secret_of(&object, &context.namespace);
    let (secret_version, failure) = match store(ctx, &object, &secret_ref, hidden::entries(target, &fields)).await {
        Ok(Some(version)) => (version, None),
        Ok(None) => return Ok((at_provider, None)),
        Err(failure) => {
            let action = format!("keep its hidden values in Secret {}/{}", secret_ref.namespace, secret_ref.name);
            (String::new(), Some(failure.at(Stage::Publish).while_trying_to(action)))
        }
    };
    at_provider["hidden"] = json!(Hidden { secret_ref, secret_version, fields });
    Ok((at_provider, failure))
}

/// The status field without `hidden`, and the pointers to the values that readers are to get back.
fn redacted(context: &Context, target: &Value, secrets: &SecretFields) -> (Value, Vec<String>) {
    let mode = context.settings.secret_values();
    let is_hiding = mode != SecretValues::Shown;
    let fields = if is_hiding { secrets.fields(target) } else { Vec::new() };
    let mut manifest = target.clone();
    redact_fields(&mut manifest, &fields);
    if mode == SecretValues::Dropped && manifest.is_secret() {
        manifest["data"] = json!({REDACTED: null});
    }
    if context.settings.remove_managed_fields || (is_hiding && secrets.are_in_managed_fields(target)) {
        manifest.remove_metadata("managedFields");
    }
    let at_provider = Value::Object(Map::from_iter([("manifest".to_owned(), manifest)]));
    (at_provider, if mode == SecretValues::Hidden { fields } else { Vec::new() })
}

/// The stored status field with its Secret values hidden, if the real provider or other flags have left any in it.
///
/// It does not need the target, which may have gone or be out of reach for good.
pub(super) async fn hide_in_stored(
    context: &Context,
    ctx: &ReconcileContext,
    spec: &Spec,
) -> Result<Option<Value>, Failure> {
    let object = ctx.object().content()?;
    let Some(secrets) = exposed_in_stored(context, &object, spec) else { return Ok(None) };
    Ok(Some(build(context, ctx, observed_target(&object), &secrets).await?.0))
}

/// The stored status field of an Object that is being deleted, without the Secret values that were left in it.
///
/// A new Secret for them could outlive the Object, so its readers go without the values.
pub(super) fn drop_from_stored(context: &Context, object: &Value) -> Option<Value> {
    let secrets = exposed_in_stored(context, object, &spec_of(object).ok()?)?;
    let (mut at_provider, fields) = redacted(context, observed_target(object), &secrets);
    if !fields.is_empty() {
        // This keeps the placeholders from being taken for values.
        let secret_ref = hidden::secret_of(object, &context.namespace);
        at_provider["hidden"] = json!(Hidden { secret_ref, secret_version: String::new(), fields });
    }
    Some(at_provider)
}

/// What is secret about the target in the stored status, if that shows some of it.
fn exposed_in_stored(context: &Context, object: &Value, spec: &Spec) -> Option<SecretFields> {
    let target = observed_target(object);
    let patched: Vec<_> = spec.references.iter().filter_map(references::secret_destination).collect();
    let may_show_values = (target.is_secret() || !patched.is_empty()) && Hidden::of(object).is_none();
    // Placeholders without a Secret are those of --sanitize-secrets. They must not be stored as values.
    if context.settings.secret_values() == SecretValues::Shown
        || !may_show_values
        || !redacted_fields(target).is_empty()
    {
        return None;
    }
    let secrets = SecretFields::new(target, target, &patched, Vec::new());
    (!secrets.fields(target).is_empty()).then_some(secrets)
}

/// Writes the hidden values. Returns the Secret's resourceVersion, or nothing if there is no Secret any more.
async fn store(
    ctx: &ReconcileContext,
    object: &Value,
    secret_ref: &SecretRef,
    mut data: Map<String, Value>,
) -> Result<Option<String>, Failure> {
    let api = ctx.cluster().api(&TypeRef::new("v1", "Secret")).await?;
    let key = Key::new(Some(&secret_ref.namespace), &secret_ref.name);
    let live = ctx.get(&api, &key, SECRETS).await?;
    if let (Some(live), Some(stored)) = (&live, Hidden::of(object)) {
        let live = live.content()?;
        for field in &stored.fields {
            let entry = hidden::key(observed_target(object), field);
            if !data.contains_key(&entry)
                && let Some(value) = live["data"].get(&entry)
            {
                data.insert(entry, value.clone());
                ctx.run_again_within(OVERLAP);
            }
        }
    }
    if data.is_empty() {
        if let Some(live) = live {
            api.delete(&live, Propagation::Background).await?;
        }
        return Ok(None);
    }

    let owner = OwnerReference::controlled_by(Family::of(ctx).kind(OBJECT), &ctx.object().metadata());
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": key.name(),
            "namespace": key.namespace(),
            "labels": {HIDDEN_VALUES: "true"},
            "ownerReferences": [owner],
        },
        "data": data,
    });
    if let Some(live) = live
        && !ctx.would_change(&api, manager::CROSSPLANE, &secret, &live).await?
    {
        return Ok(Some(live.resource_version().to_owned()));
    }
    let written = ctx.apply(&api, manager::CROSSPLANE, &secret).await?;
    // Read back, so that the write does not start another reconcile.
    ctx.get(&api, &key, SECRETS).await?;
    Ok(Some(written.resource_version().to_owned()))
}
