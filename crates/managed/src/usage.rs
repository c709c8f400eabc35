//! Which objects use a ProviderConfig, and keeping it for as long as one does.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use plumb_api::names::{label, manager};
use plumb_client::{Object, Propagation, Selector};
use plumb_object::{MAX_LABEL_VALUE, ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::conventions::FINALIZER;
use crate::{Failure, hidden};

const USAGES: WatchSpec = WatchSpec { role: "ProviderConfigUsage", predicate: Predicate::SpecOrMetadata };
const USERS: WatchSpec = WatchSpec { role: "ManagedResource", predicate: Predicate::SpecOrMetadata };
const IN_USE: &str = "in-use.crossplane.io";
/// A count that has changed is taken again after this long, so that a fleet's arrival costs few writes.
const RECOUNT_DELAY: Duration = Duration::from_secs(1);

/// How a managed object names its config. Only namespaced ones give a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigName {
    /// `ProviderConfig` or `ClusterProviderConfig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The config's name.
    pub name: String,
}

impl ConfigName {
    /// The config's kind, whether or not it was given.
    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("ProviderConfig")
    }

    /// Whether both name one config, though only one of them may give the default kind.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.name == other.name
    }

    /// The labels that the config's ProviderConfigUsages have.
    fn labels(&self) -> BTreeMap<String, String> {
        let mut labels = BTreeMap::from([(label::PROVIDER_CONFIG.to_owned(), self.label_value())]);
        if let Some(kind) = &self.kind {
            labels.insert(label::PROVIDER_CONFIG_KIND.to_owned(), kind.clone());
        }
        labels
    }

    /// The name, shortened with a digest if it is too long for a label.
    fn label_value(&self) -> String {
        if self.name.len() <= MAX_LABEL_VALUE {
            return self.name.clone();
        }
        let digest = hidden::digest(&self.name);
        let start: String = self.name.chars().take(MAX_LABEL_VALUE - digest.len() - 1).collect();
        format!("{start}-{digest}")
    }
}

impl fmt::Display for ConfigName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name)
    }
}

/// The ProviderConfigUsages of one API group.
#[derive(Clone, Debug)]
pub struct Usages {
    /// Their kind.
    pub r#type: TypeRef,
    /// The managed kind whose use of configs they record.
    pub users: TypeRef,
}

impl Usages {
    /// Records that the object uses a config. The record is collected with the object.
    pub async fn track(&self, ctx: &ReconcileContext, config: &ConfigName) -> Result<(), Failure> {
        let api = ctx.cluster().api(&self.r#type).await?;
        let object = ctx.object();
        let key = api.key(object.key().namespace(), object.uid());
        let labels = config.labels();
        let has_labels = |usage: &Object| labels.iter().all(|(name, value)| usage.has_label(name, value));
        if ctx.get(&api, &key, USAGES).await?.is_some_and(|usage| has_labels(&usage)) {
            return Ok(());
        }
        let user = object.content()?.type_ref();
        let usage = json!({
            "apiVersion": self.r#type.api_version,
            "kind": self.r#type.kind,
            "metadata": {
                "name": key.name(),
                "namespace": key.namespace(),
                "labels": labels,
                "ownerReferences": [OwnerReference::controlled_by(user.clone(), &object.metadata())],
            },
            "providerConfigRef": config,
            "resourceRef": {"apiVersion": user.api_version, "kind": user.kind, "name": object.key().name()},
        });
        let applied = ctx.apply(&api, manager::CROSSPLANE, &usage).await;
        applied.map_err(|error| Failure::from(error).while_trying_to(format_args!("record its use of {config}")))?;
        // Read back, so that the write does not start another reconcile.
        ctx.get(&api, &key, USAGES).await?;
        Ok(())
    }

    /// Puts the in-use finalizer on `config`, which is the object being reconciled, and returns how many objects use it.
    pub async fn count(&self, ctx: &ReconcileContext, config: &ConfigName) -> Result<usize, ReconcileError> {
        ctx.add_finalizer(IN_USE).await?;
        let users = self.count_now(ctx, config).await?;
        if ctx.object().content()?["status"]["users"].as_u64().is_none_or(|shown| shown == users as u64) {
            return Ok(users);
        }
        tokio::time::sleep(RECOUNT_DELAY).await;
        ctx.start_over();
        self.count_now(ctx, config).await
    }

    /// Awaits `cleanup` and removes the in-use finalizer, once no object needs `config`. That is the object being
    /// reconciled, and it is being deleted.
    ///
    /// The objects are asked, not their usages, which a foreground deletion removes while they are still needed.
    pub async fn release(
        &self,
        ctx: &ReconcileContext,
        config: &ConfigName,
        cleanup: impl Future<Output = Result<(), ReconcileError>>,
    ) -> Result<Report, ReconcileError> {
        let api = ctx.cluster().api(&self.users).await?;
        let everyone = Selector { namespace: ctx.object().key().namespace().map(Into::into), ..Selector::default() };
        let mut users = ctx.select(&api, everyone, USERS).await?;
        users.retain(|user| needs(user, config));
        let message = match users.as_slice() {
            [] => {
                cleanup.await?;
                ctx.remove_finalizer(IN_USE).await?;
                return Ok(Report::deleting("waiting for other finalizers"));
            }
            [only] => format!("it is still used by {} {}", self.users.kind, only.key()),
            [first, rest @ ..] => {
                format!("it is still used by {} {} and {} more", self.users.kind, first.key(), rest.len())
            }
        };
        ctx.record(Event::warning("UsageAccounting", "Its deletion waits until nothing uses it"));
        let report = Report::deleting(&message).with(Condition::new("Terminating", true, "InUse").because(&message));
        Ok(Report { fields: Some([("users".to_owned(), users.len().into())].into_iter().collect()), ..report })
    }

    async fn count_now(&self, ctx: &ReconcileContext, config: &ConfigName) -> Result<usize, ReconcileError> {
        let api = ctx.cluster().api(&self.r#type).await?;
        let selector = Selector { namespace: ctx.object().key().namespace().map(Into::into), labels: config.labels() };
        let usages = ctx.select(&api, selector, USAGES).await?;
        // A restored backup has usages without owners, which nothing else would ever collect.
        let (ownerless, owned): (Vec<_>, Vec<_>) = usages.iter().partition(|usage| is_ownerless(usage));
        for usage in ownerless {
            api.delete(usage, Propagation::Background).await?;
        }
        Ok(owned.len())
    }
}

/// Whether no owner controls a usage. Each cached usage keeps the parsed view, so only the fields needed are parsed.
fn is_ownerless(usage: &Object) -> bool {
    #[derive(Deserialize)]
    struct Usage {
        metadata: Owners,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Owners {
        #[serde(default)]
        owner_references: Vec<Owner>,
    }
    #[derive(Deserialize)]
    struct Owner {
        #[serde(default)]
        controller: bool,
    }
    usage.view::<Usage>().is_ok_and(|usage| !usage.metadata.owner_references.iter().any(|owner| owner.controller))
}

/// Whether a managed object could not clean up without this config.
fn needs(user: &Object, config: &ConfigName) -> bool {
    #[derive(Deserialize)]
    struct User {
        spec: Spec,
        #[serde(default)]
        status: Status,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        at_provider: Option<serde::de::IgnoredAny>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        provider_config_ref: ConfigName,
    }
    let Ok(view) = user.view::<User>() else { return false };
    // After a `kubectl replace` an object still has its status, and is about to get its finalizer back.
    let was_replaced = !user.is_deleting() && view.status.at_provider.is_some();
    view.spec.provider_config_ref == *config
        && (was_replaced || user.metadata().finalizers.iter().any(|finalizer| finalizer == FINALIZER))
}
