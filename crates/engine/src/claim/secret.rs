//! A claim's copy of its composite's connection Secret.

use plumb_api::SecretRef;
use plumb_api::names::{CONNECTION_SECRET_TYPE, manager};
use plumb_object::ObjectExt;
use plumb_status::Condition;
use plumb_status::types::READY;
use serde_json::{Value, json};

use super::Claim;
use crate::composite::connection::{connection_secret_of, secret_data, withdrawn_keys};
use crate::owner::{as_controller, is_controlled_by, other_controller};

/// Where connection details are copied from, and to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Secrets {
    /// The composite's Secret, if it publishes one.
    pub(crate) source: Option<SecretRef>,
    /// The claim's.
    pub(crate) copy: SecretRef,
}

impl Claim<'_> {
    /// The Secrets, if the claim wants a copy and its composite is ready to be connected to.
    pub(crate) fn secrets(&self, composite: &Value) -> Option<Secrets> {
        Condition::of(composite, READY).filter(Condition::is_true)?;
        Some(Secrets { source: connection_secret_of(composite), copy: connection_secret_of(self.object)? })
    }

    /// The keys of its own copy that the XRD no longer allows, and that have left the composite's Secret.
    pub(crate) fn withdrawn_keys(&self, copy: &Value, source: &Value) -> Vec<String> {
        if copy.controller().is_none_or(|controller| controller.uid != self.object.uid()) {
            return Vec::new();
        }
        // What the claim has applied is known to be a copy, whoever else has come to own it.
        let mut entries = copy.managed_fields().iter();
        let applied =
            entries.find(|entry| entry["manager"] == manager::CLAIM).map_or(&Value::Null, |entry| &entry["fieldsV1"]);
        let mut copied = secret_data(copy);
        copied.retain(|key, _| !applied["f:data"][format!("f:{key}")].is_null());
        let mut keys = withdrawn_keys(copy, &self.xrd.connection_secret_keys, &copied);
        keys.retain(|key| source["data"][key].is_null());
        keys
    }

    /// The Secret to apply so that `live` is a copy of `source`, unless it is.
    pub(crate) fn copy_of(
        &self,
        composite: &Value,
        source: &Value,
        live: Option<&Value>,
    ) -> Result<Option<Value>, String> {
        // Otherwise, whoever can name a Secret in a composite could read it through a claim.
        if source.controller().is_none_or(|controller| controller.uid != composite.uid()) {
            return Err("the Secret that its composite names is not that composite's".into());
        }
        let Some(SecretRef { name, namespace }) = connection_secret_of(self.object) else { return Ok(None) };
        if let Some(live) = live {
            if let Some(other) = other_controller(live, self.object.uid()) {
                return Err(format!("Secret {namespace}/{name} is controlled by {other}"));
            }
            if live["type"] != CONNECTION_SECRET_TYPE {
                return Err(format!("Secret {namespace}/{name} exists and is not of type {CONNECTION_SECRET_TYPE}"));
            }
            if is_controlled_by(live, self.object) && live["data"] == source["data"] {
                return Ok(None);
            }
        }
        let mut copy = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace, "ownerReferences": [as_controller(self.object)]},
            "type": CONNECTION_SECRET_TYPE,
        });
        if source["data"].is_object() {
            copy["data"] = source["data"].clone();
        }
        Ok(Some(copy))
    }
}
