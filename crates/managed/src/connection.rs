//! The Secret that a managed object publishes its connection details in.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::names::{CONNECTION_SECRET_TYPE, manager};
use plumb_client::Key;
use plumb_object::{Metadata, ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use serde_json::{Map, Value, json};

use crate::Failure;

const SECRETS: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };

/// The entries of a connection Secret.
pub type ConnectionDetails = BTreeMap<String, Vec<u8>>;

/// One decoded entry of a Secret.
pub fn secret_entry(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()
}

/// The Secret that an object asks for. A namespaced object cannot name another namespace.
pub(crate) fn destination(object: &Value) -> Option<Key> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    let namespace = object.namespace().or(reference["namespace"].as_str());
    Some(Key::new(namespace, reference["name"].as_str()?))
}

/// Makes the Secret hold just these details, unless it does or is somebody else's.
pub(crate) async fn publish(ctx: &ReconcileContext, key: &Key, details: ConnectionDetails) -> Result<(), Failure> {
    let api = ctx.cluster().api(&TypeRef::new("v1", "Secret")).await?;
    let object = ctx.object();
    let live = ctx.get_or_fetch(&api, key, SECRETS).await?;
    let owner = OwnerReference::controlled_by(object.content()?.type_ref(), &object.metadata());
    let data: Map<String, Value> =
        details.into_iter().map(|(name, value)| (name, BASE64_STANDARD.encode(value).into())).collect();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": key.name(), "namespace": key.namespace(), "ownerReferences": [owner]},
        "type": CONNECTION_SECRET_TYPE,
        "data": data,
    });
    if let Some(live) = live {
        check_available(&live.metadata(), &live.json()?["type"], object.uid())?;
        if !ctx.would_change(&api, manager::CROSSPLANE, &secret, &live).await? {
            return Ok(());
        }
    }
    ctx.apply(&api, manager::CROSSPLANE, &secret).await?;
    // Read back, so that the write does not start another reconcile.
    ctx.get(&api, key, SECRETS).await?;
    Ok(())
}

/// Fails unless the object with this UID may write to an existing Secret.
fn check_available(secret: &Metadata, r#type: &Value, uid: &str) -> Result<(), Failure> {
    if let Some(controller) = secret.controller()
        && controller.uid != uid
    {
        return Err(Failure::retryable(format!("it is controlled by {} {}", controller.kind, controller.name)));
    }
    if r#type != CONNECTION_SECRET_TYPE {
        return Err(Failure::retryable(format!("it exists and is not of type {CONNECTION_SECRET_TYPE}")));
    }
    Ok(())
}
