//! Connection Secrets: those that children write, and the one that a legacy composite publishes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::SecretRef;
use plumb_api::names::{CONNECTION_SECRET_TYPE, manager};
use plumb_api::xrd::Scope;
use plumb_function::protocol::SecretData;
use plumb_object::ObjectExt;
use plumb_object::json::{fields, text};
use serde_json::{Map, Value, json};

use crate::Composite;
use crate::owner::is_controlled_by;

/// The Secret that an object writes its connection details to. A namespaced object cannot name another namespace.
pub fn connection_secret_of(object: &Value) -> Option<SecretRef> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    let stated = |field: &str| reference[field].as_str().filter(|text| !text.is_empty());
    let name = stated("name")?;
    let namespace = object.namespace().or_else(|| stated("namespace"))?;
    Some(SecretRef { name: name.to_owned(), namespace: namespace.to_owned() })
}

/// The decoded data of a Secret.
pub fn secret_data(secret: &Value) -> SecretData {
    let entries = fields(&secret["data"]);
    entries.filter_map(|(key, value)| Some((key.clone(), BASE64_STANDARD.decode(value.as_str()?).ok()?))).collect()
}

impl Composite<'_> {
    /// The Secret that it publishes. Only legacy composites have one.
    pub(crate) fn connection_secret(&self) -> Option<SecretRef> {
        connection_secret_of(&self.object).filter(|_| self.rules.scope == Scope::LegacyCluster)
    }
}

/// The keys of a connection Secret that the XRD does not allow, or no longer does. One that somebody else has put there
/// stays, unless `details` has it too. It needs the Secret's `managedFields`.
pub(crate) fn withdrawn_keys(secret: &Value, allowed: &[String], details: &SecretData) -> Vec<String> {
    const OURS: [&str; 3] = [manager::COMPOSITE, manager::CLAIM, manager::CROSSPLANE];
    let is_foreign = |key: &str| {
        let mut others = secret.managed_fields().iter().filter(|entry| !OURS.contains(&text(&entry["manager"])));
        others.any(|entry| !entry["fieldsV1"]["f:data"][format!("f:{key}")].is_null())
    };
    let keys = fields(&secret["data"]).map(|(key, _)| key).filter(|key| !allowed.is_empty() && !allowed.contains(key));
    keys.filter(|key| details.contains_key(*key) || !is_foreign(key)).cloned().collect()
}

/// The Secret to apply so that `live` holds the details, unless it does. A key that a run fails to return stays, as in
/// Crossplane: a provider may be slow to publish it. Only [`withdrawn_keys`] go.
pub(crate) fn connection_secret(
    composite: &Composite<'_>,
    details: &SecretData,
    live: Option<&Value>,
) -> Result<Option<Value>, String> {
    let Some(SecretRef { name, namespace }) = composite.connection_secret() else { return Ok(None) };
    if let Some(other) = live.and_then(|live| composite.other_controller_of(live)) {
        return Err(format!("Secret {namespace}/{name} is controlled by {other}"));
    }
    if live.is_some_and(|live| live["type"] != CONNECTION_SECRET_TYPE) {
        return Err(format!("Secret {namespace}/{name} exists and is not of type {CONNECTION_SECRET_TYPE}"));
    }
    let allowed = &composite.rules.connection_secret_keys;
    let old = live.and_then(|live| live["data"].as_object());
    let mut data = old.cloned().unwrap_or_default();
    if let Some(live) = live {
        for key in withdrawn_keys(live, allowed, details) {
            data.remove(&key);
        }
    }
    for (key, value) in details {
        if allowed.is_empty() || allowed.contains(key) {
            data.insert(key.clone(), BASE64_STANDARD.encode(value).into());
        }
    }
    if live.is_some_and(|live| is_controlled_by(live, &composite.object)) && data == *old.unwrap_or(&Map::new()) {
        return Ok(None);
    }
    Ok(Some(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace, "ownerReferences": [composite.owner_reference()]},
        "type": CONNECTION_SECRET_TYPE,
        "data": data,
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rules;

    fn publish(live: Option<&Value>) -> Result<Option<Value>, String> {
        let rules = Rules { connection_secret_keys: vec!["user".into()], ..Rules::new(Scope::LegacyCluster) };
        let object =
            json!({"metadata": {"uid": "u"}, "spec": {"writeConnectionSecretToRef": {"name": "s", "namespace": "n"}}});
        let details = [("user".into(), b"me".into()), ("private".into(), b"no".into())].into();
        connection_secret(&Composite::new(object, &rules), &details, live)
    }

    #[test]
    fn the_allowed_keys_are_published_once() {
        let secret = publish(None).unwrap().unwrap();
        assert_eq!(secret_data(&secret), [("user".into(), b"me".into())].into());
        assert_eq!(publish(Some(&secret)), Ok(None));
    }

    #[test]
    fn a_key_that_is_no_longer_allowed_goes_unless_it_is_somebody_elses() {
        let mut live = publish(None).unwrap().unwrap();
        for key in ["private", "forgotten", "theirs"] {
            live["data"][key] = "eA==".into();
        }
        let fields = json!({"f:data": {"f:theirs": {}, "f:private": {}}});
        live["metadata"]["managedFields"] = json!([{"manager": "kubectl-edit", "fieldsV1": fields}]);
        let secret = publish(Some(&live)).unwrap().unwrap();
        assert_eq!(Vec::from_iter(secret_data(&secret).keys()), ["theirs", "user"]);
    }

    #[test]
    fn an_owner_reference_follows_the_composites_version() {
        let mut live = publish(None).unwrap().unwrap();
        live["metadata"]["ownerReferences"][0]["apiVersion"] = "example.org/retired".into();
        assert_eq!(publish(Some(&live)), publish(None));
    }

    #[test]
    fn somebody_elses_secret_is_left_alone() {
        assert!(publish(Some(&json!({"type": "Opaque"}))).unwrap_err().contains("is not of type"));
        let owned = json!({"metadata": {"ownerReferences": [{"uid": "other", "controller": true}]}});
        assert!(publish(Some(&owned)).unwrap_err().contains("is controlled by"));
    }
}
