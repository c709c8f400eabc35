//! Reading and pruning connection Secrets, which composites and claims both do.

use plumb_api::SecretRef;
use plumb_function::protocol::SecretData;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::{Map, Value, json};

use crate::backend::{Backend, Error, Get, Reader, Result, StoredObject, Watch};
use crate::secret_data;

/// A Secret, as far as the cache knows.
pub(super) async fn get<R: Reader>(reader: &R, secret: &SecretRef) -> Result<Option<R::Object>> {
    reader.get(&ObjectRef::from(secret), Get::Cache(Watch::Secret)).await
}

/// The data of a Secret, if it exists.
pub(super) async fn data(reader: &impl Reader, secret: &SecretRef) -> Result<Option<SecretData>> {
    let Some(found) = get(reader, secret).await? else { return Ok(None) };
    Ok(Some(secret_data(&*found.content()?)))
}

/// Removes those of some keys that a Secret has. An apply leaves a key that another manager owns too, as Crossplane or
/// a restore may.
pub(super) async fn remove_keys<B: Backend>(backend: &B, secret: &B::Object, keys: &[String]) -> Result<()> {
    let content = secret.content()?;
    let present = keys.iter().filter(|key| !content["data"][key].is_null());
    let nulls: Map<String, Value> = present.map(|key| (key.clone(), Value::Null)).collect();
    if !nulls.is_empty() && backend.patch(secret, json!({"data": nulls})).await?.is_none() {
        return Err(Error::Failed(format!("Secret {} has changed in the meantime", secret.name())));
    }
    Ok(())
}

/// When a manager last changed a Secret by an apply. The Secret's own record outlasts a reconcile that ends between
/// writing it and writing the status.
pub(super) fn applied_at(secret: &Value, manager: &str) -> Option<String> {
    let is_its_apply =
        |entry: &&Value| entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null();
    secret.managed_fields().iter().find(is_its_apply)?["time"].as_str().map(str::to_owned)
}
