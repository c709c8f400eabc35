//! Which objects use a ProviderConfig, and keeping it for as long as one does.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use plumb_api::names::{label, manager};
use plumb_object::{OwnerReference, TypeRef};
use plumb_runtime::{Object, Predicate, Propagation, ReconcileContext, ReconcileError, Selector, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::connection::type_of;
use crate::conventions::FINALIZER;
use crate::{Failure, hidden};

const USAGES: WatchSpec = WatchSpec { role: "ProviderConfigUsage", predicate: Predicate::SpecOrMetadata };
const USERS: WatchSpec = WatchSpec { role: "ManagedResource", predicate: Predicate::SpecOrMetadata };
const MAX_LABEL: usize = 63;
const IN_USE: &str = "in-use.crossplane.io";
/// A count that has changed is taken again after this long, so that a fleet's arrival costs few writes.
const SETTLING: Duration = Duration::from_secs(1);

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

    fn labels(&self) -> BTreeMap<String, String> {
        let kind = self.kind.clone().map(|kind| (label::PROVIDER_CONFIG_KIND.to_owned(), kind));
        kind.into_iter().chain([(label::PROVIDER_CONFIG.to_owned(), self.label_value())]).collect()
    }

    /// A name may be four times as long as a label.
    fn label_value(&self) -> String {
        if self.name.len() <= MAX_LABEL {
            return self.name.clone();
        }
        let digest = hidden::digest(&self.name);
        let start: String = self.name.chars().take(MAX_LABEL - digest.len() - 1).collect();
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
    /// Records that the pass's subject uses a config. The record is collected with the subject.
    pub async fn track(&self, ctx: &ReconcileContext, config: &ConfigName) -> Result<(), Failure> {
        let (api, subject) = (ctx.cluster().api(&self.r#type).await?, ctx.object());
        let (key, labels) = (api.key(subject.key().namespace(), subject.uid()), config.labels());
        let has_labels = |usage: &Object| labels.iter().all(|(k, v)| usage.has_label(k, v));
        if ctx.get(&api, &key, USAGES).await?.is_some_and(|usage| has_labels(&usage)) {
            return Ok(());
        }
        let user = type_of(&*subject.content()?);
        let usage = json!({
            "apiVersion": self.r#type.api_version,
            "kind": self.r#type.kind,
            "metadata": {
                "name": key.name(),
                "namespace": key.namespace(),
                "labels": labels,
                "ownerReferences": [OwnerReference::controlled_by(user.clone(), &subject.metadata())],
            },
            "providerConfigRef": config,
            "resourceRef": {"apiVersion": user.api_version, "kind": user.kind, "name": subject.key().name()},
        });
        let applied = ctx.apply(&api, manager::CROSSPLANE, &usage).await;
        applied.map_err(|error| Failure::from(error).while_trying_to(format_args!("record its use of {config}")))?;
        // Read back, so that the write does not start another pass.
        Ok(ctx.get(&api, &key, USAGES).await.map(drop)?)
    }

    /// For a pass whose subject is `config`: holds it, and returns how many objects use it.
    pub async fn count(&self, ctx: &ReconcileContext, config: &ConfigName) -> Result<usize, ReconcileError> {
        ctx.add_finalizer(IN_USE).await?;
        let users = self.count_now(ctx, config).await?;
        if ctx.object().content()?["status"]["users"].as_u64().is_none_or(|shown| shown == users as u64) {
            return Ok(users);
        }
        tokio::time::sleep(SETTLING).await;
        ctx.start_over();
        self.count_now(ctx, config).await
    }

    /// For a pass whose subject is `config` and is being deleted: awaits `cleanup` and lets it go, once no object
    /// needs it.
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
        let (stray, owned): (Vec<_>, Vec<_>) = usages.iter().partition(|usage| is_stray(usage));
        for usage in stray {
            api.delete(usage, Propagation::Background).await?;
        }
        Ok(owned.len())
    }
}

/// Whether no owner controls a usage. Each of them keeps this view, so it is not the whole metadata.
fn is_stray(usage: &Object) -> bool {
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
    // One that was replaced has its status, and is about to get its finalizer back.
    let was_replaced = !user.is_deleting() && view.status.at_provider.is_some();
    view.spec.provider_config_ref == *config
        && (was_replaced || user.metadata().finalizers.iter().any(|finalizer| finalizer == FINALIZER))
}
