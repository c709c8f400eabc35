//! Creates and updates ClusterRoles and ClusterRoleBindings. Those that are up to date are not written.

use std::sync::Arc;

use plumb_client::{Api, ApiError, Key, Object, Propagation};
use plumb_object::json::items;
use plumb_object::{ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::Event;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::APPLY_ROLES;
use super::roles::{LABEL_PREFIX, Role, Rule};

const GROUP: &str = "rbac.authorization.k8s.io";
const ROLE: &str = "ClusterRole";
const BINDING: &str = "ClusterRoleBinding";

/// A role or a binding as it is now, or its absence.
pub(super) struct RbacObject {
    api: Api,
    name: String,
    pub(super) live: Option<Arc<Object>>,
}

impl RbacObject {
    pub(super) async fn read_role(ctx: &ReconcileContext, name: &str) -> Result<Self, ReconcileError> {
        Self::read(ctx, ROLE, name).await
    }

    async fn read(ctx: &ReconcileContext, kind: &'static str, name: &str) -> Result<Self, ReconcileError> {
        let api = ctx.cluster().api(&TypeRef::new(format!("{GROUP}/v1"), kind)).await?;
        let live = ctx.get(&api, &Key::named(name), WatchSpec { role: kind, predicate: Predicate::Everything }).await?;
        Ok(Self { api, name: name.to_owned(), live })
    }

    /// Whether `owner` controls it. What an earlier object of the owner's name has left may be taken; nothing else may.
    fn is_controlled_by(&self, owner: &OwnerReference) -> Result<bool, ReconcileError> {
        let metadata = self.live.as_ref().map(|live| live.metadata()).unwrap_or_default();
        match metadata.controller() {
            Some(OwnerReference { kind, name, .. }) if (kind, name) != (&owner.kind, &owner.name) => {
                Err(ReconcileError::Failed(format!(
                    "{} {} is controlled by {kind} {name}",
                    self.api.r#type().kind,
                    self.name
                )))
            }
            controller => Ok(controller.is_some_and(|controller| controller.uid == owner.uid)),
        }
    }

    /// Creates it with these fields, or merges them into it.
    pub(super) async fn write(&self, mut fields: Value) -> Result<(), ReconcileError> {
        let written = match &self.live {
            Some(live) => self.api.merge(live, fields).await,
            None => {
                let TypeRef { api_version, kind } = self.api.r#type();
                fields["apiVersion"] = json!(api_version);
                fields["kind"] = json!(kind);
                fields.set_metadata("name", self.name.as_str());
                self.api.create(&fields).await
            }
        };
        written.map_err(|error| self.write_error(error))?;
        Ok(())
    }

    fn write_error(&self, error: ApiError) -> ReconcileError {
        if error.is_conflict() {
            return ReconcileError::Stale;
        }
        ReconcileError::from(error).while_trying_to(format!("write {} {}", self.api.r#type().kind, self.name))
    }
}

/// The fields of a new role.
pub(super) fn role_fields(role: &Role, owner: &OwnerReference) -> Value {
    json!({"metadata": {"labels": role.labels, "ownerReferences": [owner]}, "rules": role.rules})
}

pub(super) async fn roles(
    ctx: &ReconcileContext,
    roles: &[Role],
    owner: &OwnerReference,
) -> Result<(), ReconcileError> {
    let mut written = Vec::new();
    for role in roles {
        let object = RbacObject::read_role(ctx, &role.name).await?;
        let is_controlled = object.is_controlled_by(owner)?;
        let fields = match &object.live {
            Some(live) if is_controlled && is_up_to_date(live, role)? => continue,
            Some(live) => update_patch(live, role, owner),
            None => role_fields(role, owner),
        };
        object.write(fields).await?;
        written.push(role.name.as_str());
    }
    if !written.is_empty() {
        ctx.record(Event::normal(APPLY_ROLES, format!("Applied ClusterRoles {}", written.join(", "))));
    }
    Ok(())
}

fn is_up_to_date(live: &Object, role: &Role) -> Result<bool, ReconcileError> {
    #[derive(Deserialize)]
    struct Rules {
        rules: Option<Vec<Rule>>,
    }
    let metadata = live.metadata();
    let labels = metadata.labels.iter().filter(|(key, _)| key.starts_with(LABEL_PREFIX));
    Ok(labels.eq(&role.labels) && role.grants_the_same_as(live.view::<Rules>()?.rules.as_deref().unwrap_or_default()))
}

/// The merge patch that makes `live` equal to `role`. Labels that do not bear on aggregation are others', and stay.
fn update_patch(live: &Object, role: &Role, owner: &OwnerReference) -> Value {
    let metadata = live.metadata();
    let present = metadata.labels.keys().filter(|key| key.starts_with(LABEL_PREFIX));
    let labels: Map<_, _> =
        present.chain(role.labels.keys()).map(|key| (key.clone(), json!(role.labels.get(key)))).collect();
    json!({"metadata": {"labels": labels, "ownerReferences": [owner]}, "rules": role.rules, "aggregationRule": null})
}

/// Binds the role of this name, under the same name, to some service accounts and nobody else.
pub(super) async fn binding(
    ctx: &ReconcileContext,
    name: &str,
    accounts: &[Key],
    owner: &OwnerReference,
) -> Result<(), ReconcileError> {
    let to_subject = |key: &Key| json!({"kind": "ServiceAccount", "namespace": key.namespace(), "name": key.name()});
    let subjects: Vec<Value> = accounts.iter().map(to_subject).collect();
    let role = json!({"apiGroup": GROUP, "kind": ROLE, "name": name});

    let mut object = RbacObject::read(ctx, BINDING, name).await?;
    let is_controlled = object.is_controlled_by(owner)?;
    if let Some(live) = object.live.clone() {
        let json = live.json()?;
        let bound = items(&json["subjects"]);
        let is_same = bound.iter().all(|subject| subjects.contains(subject))
            && subjects.iter().all(|subject| bound.contains(subject));
        if json["roleRef"] != role {
            // A binding's role cannot be changed.
            object.api.delete(&live, Propagation::Background).await.map_err(|error| object.write_error(error))?;
            object.live = None;
        } else if is_controlled && is_same {
            return Ok(());
        }
    }
    object.write(json!({"metadata": {"ownerReferences": [owner]}, "roleRef": role, "subjects": subjects})).await?;
    for account in accounts {
        ctx.record(Event::normal("BindClusterRole", format!("Bound ClusterRole {name} to ServiceAccount {account}")));
    }
    Ok(())
}
