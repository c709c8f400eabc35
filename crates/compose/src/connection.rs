//! Connection Secrets: those that children write, and the one that a legacy composite publishes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::SecretRef;
use plumb_api::names::CONNECTION_SECRET_TYPE;
use plumb_api::xrd::Scope;
use plumb_function::protocol::SecretData;
use serde_json::{Map, Value, json};

use crate::Composite;

/// The Secret that an object writes its connection details to. A namespaced object cannot name another namespace.
pub fn connection_secret_of(object: &Value) -> Option<SecretRef> {
    let reference = &object["spec"]["writeConnectionSecretToRef"];
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let name = text(&reference["name"])?;
    Some(SecretRef {
        name,
        namespace: text(&object["metadata"]["namespace"]).or_else(|| text(&reference["namespace"]))?,
    })
}

/// The decoded data of a Secret.
pub fn secret_data(secret: &Value) -> SecretData {
    let entries = secret["data"].as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), BASE64_STANDARD.decode(value.as_str()?).ok()?))).collect()
}

impl Composite<'_> {
    /// The Secret that it publishes. Only legacy composites have one.
    pub fn connection_secret(&self) -> Option<SecretRef> {
        connection_secret_of(&self.object).filter(|_| self.rules.scope == Scope::LegacyCluster)
    }
}

/// The Secret to apply so that `live` holds the details, unless it does. As in Crossplane, no key is ever removed.
pub fn connection_secret(
    composite: &Composite<'_>,
    details: &SecretData,
    live: Option<&Value>,
) -> Result<Option<Value>, String> {
    let Some(SecretRef { name, namespace }) = composite.connection_secret() else { return Ok(None) };
    if let Some(rival) = live.and_then(|live| composite.rival_for(live)) {
        return Err(format!("Secret {namespace}/{name} is controlled by {rival}"));
    }
    if live.is_some_and(|live| live["type"] != CONNECTION_SECRET_TYPE) {
        return Err(format!("Secret {namespace}/{name} exists and is not of type {CONNECTION_SECRET_TYPE}"));
    }
    let allowed = &composite.rules.connection_secret_keys;
    let old = live.and_then(|live| live["data"].as_object());
    let mut data = old.cloned().unwrap_or_default();
    let published = details.iter().filter(|(key, _)| allowed.is_empty() || allowed.contains(key));
    data.extend(published.map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(value).into())));
    if live.is_some_and(|live| composite.controls(live)) && data == *old.unwrap_or(&Map::new()) {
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
    fn somebody_elses_secret_is_left_alone() {
        assert!(publish(Some(&json!({"type": "Opaque"}))).unwrap_err().contains("is not of type"));
        let owned = json!({"metadata": {"ownerReferences": [{"uid": "other", "controller": true}]}});
        assert!(publish(Some(&owned)).unwrap_err().contains("is controlled by"));
    }
}
