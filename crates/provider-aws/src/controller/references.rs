//! Fills fields from the objects that a spec refers to. The values are never saved, and a change to one starts a
//! reconcile.

use std::sync::Arc;

use plumb_client::{ApiError, Key};
use plumb_managed::{ErrorClass, Failure, secret_entry};
use plumb_object::TypeRef;
use plumb_object::json::items;
use plumb_object::redact::KnownValues;
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus, Dialect};
use serde_json::{Value, json};

use super::conditions::{self, REFERENCES_RESOLVED, TERMINAL};
use crate::model::{CORE_GROUP, Kind, Reference, Referent, VERSION};
use crate::patterns::set;
use crate::settings::Settings;

/// A spec, with values in place of its references.
pub(super) struct Resolved {
    pub(super) value: Value,
    /// The values that came from Secrets.
    secrets: KnownValues,
}

impl Resolved {
    pub(super) fn new(object: &Value) -> Self {
        Self { value: object.get("spec").cloned().unwrap_or_else(|| json!({})), secrets: KnownValues::default() }
    }

    pub(super) async fn resolve(
        &mut self,
        ctx: &ReconcileContext,
        kind: &Kind,
        settings: &Settings,
        extra_conditions: &mut Vec<Condition>,
    ) -> Result<(), Failure> {
        let mut resolver = Resolver { ctx, settings, extra_conditions, has_resolved: false };
        for reference in &kind.references {
            if let Err(failure) = self.fill(reference, &mut resolver).await {
                let (status, reason) = match &failure.class {
                    ErrorClass::Terminal(reason) => (ConditionStatus::False, reason.as_str()),
                    _ => (ConditionStatus::Unknown, "Waiting"),
                };
                extra_conditions.push(Condition::new(REFERENCES_RESOLVED, status, reason).because(&failure.message));
                return Err(failure);
            }
        }
        if resolver.has_resolved {
            extra_conditions.push(Condition::new(REFERENCES_RESOLVED, true, "Resolved"));
        }
        Ok(())
    }

    /// Takes the values of Secrets out of a message, since AWS may quote a value that it refuses.
    pub(super) fn redact(&self, message: String) -> String {
        self.secrets.replace_in(&message, "(redacted)")
    }

    async fn fill(&mut self, reference: &Reference, resolver: &mut Resolver<'_>) -> Result<(), Failure> {
        let (parent, at) = match reference.at.rsplit_once('.') {
            Some((parent, at)) => (format!("/{parent}"), at),
            None => (String::new(), reference.at.as_str()),
        };
        let fills = reference.fills.rsplit('.').next().unwrap_or_default();
        let Some(holder) = self.value.pointer_mut(&parent) else { return Ok(()) };
        let Some(stated) = holder.as_object_mut().and_then(|fields| fields.remove(at)) else { return Ok(()) };
        let field = format!("spec.{}", reference.at);
        let value = if reference.is_list() {
            let mut values = items(&holder[fills]).to_vec();
            for (index, each) in items(&stated).iter().enumerate() {
                values.push(resolver.value(reference.referent, each, &format!("{field}[{index}]")).await?.into());
            }
            values.into()
        } else if holder[fills].is_null() {
            let value = resolver.value(reference.referent, &stated, &field).await?;
            if matches!(reference.referent, Referent::Secret) {
                self.secrets.insert(&value);
            }
            value.into()
        } else {
            return Err(Failure::terminal(
                "InvalidSpec",
                format!("{field} and spec.{} exclude each other", reference.fills),
            ));
        };
        set(holder, fills, value);
        Ok(())
    }
}

struct Resolver<'a> {
    ctx: &'a ReconcileContext,
    settings: &'a Settings,
    extra_conditions: &'a mut Vec<Condition>,
    has_resolved: bool,
}

impl Resolver<'_> {
    async fn value(&mut self, referent: Referent, stated: &Value, field: &str) -> Result<String, Failure> {
        self.has_resolved = true;
        let (r#type, key) = match referent {
            // Never of another namespace, since whoever can read the resource can read the value.
            Referent::Secret => (TypeRef::new("v1", "Secret"), self.key(&json!({"name": stated["name"]}), field)?),
            Referent::Resource { service, kind, .. } => (
                TypeRef::new(format!("{service}.{CORE_GROUP}/{VERSION}"), kind),
                self.key(&stated["from"], &format!("{field}.from"))?,
            ),
        };
        let value = read(self.ctx, &r#type, &key).await.and_then(|found| match referent {
            Referent::Secret => of_secret(found.as_deref(), stated["key"].as_str().unwrap_or_default()),
            Referent::Resource { value, .. } => of_resource(found.as_deref(), value),
        });
        value.map_err(|failure| Failure {
            message: format!("{field}: {} {key} {}", r#type.kind, failure.message),
            ..failure
        })
    }

    fn key(&mut self, named: &Value, field: &str) -> Result<Key, Failure> {
        let object = self.ctx.object();
        let text = |name: &str| named[name].as_str().filter(|text| !text.is_empty());
        let name = text("name").ok_or_else(|| Failure::terminal("InvalidSpec", format!("{field}.name is required")))?;
        let other = text("namespace").filter(|namespace| Some(*namespace) != object.key().namespace());
        if let Some(other) = other {
            self.extra_conditions.push(conditions::cross_namespace_advisory(
                self.settings.crosses_namespaces,
                field,
                other,
            )?);
        }
        Ok(Key::new(other.or(object.key().namespace()), name))
    }
}

/// Reads an object of a kind that may be installed only later. An error's message reads on from the object's name.
pub(crate) async fn read(ctx: &ReconcileContext, r#type: &TypeRef, key: &Key) -> Result<Option<Arc<Value>>, Failure> {
    let watch = WatchSpec { role: "Referent", predicate: Predicate::Everything };
    let found = async { ctx.get_or_fetch(&ctx.cluster().api(r#type).await?, key, watch).await }.await;
    if let Err(ApiError::UnknownKind { .. }) = found {
        ctx.wake_on_crd_changes().await;
    }
    let found = found.map_err(|error| Failure::retryable(format!("cannot be read: {error}")))?;
    Ok(found.map(|found| found.json()).transpose()?)
}

/// A referent that is usable serves even while it is being updated, or its users would fail along with each edit.
fn of_resource(object: Option<&Value>, pointer: &str) -> Result<String, Failure> {
    let object = object.ok_or_else(|| Failure::retryable("does not exist"))?;
    let holds = |r#type| Condition::of(object, r#type).is_some_and(|condition| condition.is_true());
    // After a refused edit the resource still serves, but its spec does not.
    if holds(TERMINAL) && !(holds(READY) && pointer.starts_with("/status/")) {
        return Err(Failure::terminal("ReferentTerminal", "has a terminal error"));
    }
    if !(holds(Dialect::ACK.synced) || holds(READY)) {
        return Err(Failure::retryable("is not ready"));
    }
    let value = object.pointer(pointer).and_then(Value::as_str);
    value.map(Into::into).ok_or_else(|| Failure::retryable(format!("has no {}", pointer[1..].replace('/', "."))))
}

fn of_secret(secret: Option<&Value>, key: &str) -> Result<String, Failure> {
    let text = |secret| secret_entry(secret, key).and_then(|bytes| String::from_utf8(bytes).ok());
    let value = match secret {
        None => Err("does not exist".into()),
        Some(secret) if secret["type"] != "Opaque" => Err("is not of type Opaque".into()),
        Some(secret) => {
            text(secret).filter(|text| !text.is_empty()).ok_or(format!("has no text under the key {key:?}"))
        }
    };
    value.map_err(|why: String| Failure::terminal("SecretUnusable", why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ready_referent_with_a_refused_edit_gives_its_status_but_not_its_spec() {
        let referent = |ready| {
            let conditions = json!([{"type": TERMINAL, "status": "True"}, {"type": READY, "status": ready}]);
            json!({"spec": {"policyDocument": "{"}, "status": {"keyID": "k", "conditions": conditions}})
        };
        assert_eq!(of_resource(Some(&referent("True")), "/status/keyID").unwrap(), "k");
        assert!(of_resource(Some(&referent("True")), "/spec/policyDocument").unwrap_err().is_terminal());
        assert!(of_resource(Some(&referent("False")), "/status/keyID").unwrap_err().is_terminal());
    }
}
