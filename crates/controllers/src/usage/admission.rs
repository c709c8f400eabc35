//! The webhook that refuses to let a resource in use be deleted.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use http::StatusCode;
use plumb_api::names::{annotation, label};
use plumb_api::usage::Usage;
use plumb_client::{ApiError, Cluster, Key, Object};
use plumb_object::{Metadata, ObjectRef, TypeRef};
use plumb_runtime::Watched;
use plumb_runtime::webhook::{Admission, Denial, Validator};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::{kinds, protects};

/// How long a refusal waits for the attempt to be recorded on the resource.
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a replica that has no CRDs yet looks for them.
const RETRY: Duration = Duration::from_secs(2);
const MAX_REASON_BYTES: usize = 1024;

/// Decides about deletions. It needs no controller, so any replica can serve it.
pub struct UsageGuard {
    usages: Arc<UsageCache>,
    _warm_up: AbortOnDropHandle<()>,
}

struct UsageCache {
    cluster: Cluster,
    watches: OnceCell<Vec<(TypeRef, Watched)>>,
}

impl UsageGuard {
    /// The guard records refused deletions on their resources, so `cluster` must be a client that no lease restrains.
    pub fn new(cluster: Cluster) -> Self {
        let usages = Arc::new(UsageCache { cluster, watches: OnceCell::new() });
        let cache = usages.clone();
        let warm_up = tokio::spawn(async move {
            while cache.watches().await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        });
        Self { usages, _warm_up: AbortOnDropHandle::new(warm_up) }
    }

    /// Records the propagation policy of a refused deletion on the resource, for `replayDeletion`.
    async fn record_attempt(&self, admission: &Admission, stored: &Metadata) -> Result<(), ApiError> {
        let policy = json!(admission.propagation());
        if admission.dry_run
            || stored.annotations.get(annotation::DELETION_ATTEMPT).is_some_and(|recorded| policy == **recorded)
        {
            return Ok(());
        }
        let api = self.usages.cluster.api(&admission.r#type()).await?;
        let patch = json!({"metadata": {"annotations": {annotation::DELETION_ATTEMPT: policy}}});
        api.merge_regardless(&Key::new(stored.namespace.as_deref(), &stored.name), &stored.uid, patch).await
    }
}

impl Validator for UsageGuard {
    const CONFIGURATION: &str = "crossplane-no-usages";
    const PATH: &str = "/validate-no-usages";

    fn registration() -> Value {
        let all = ["*"];
        json!({
            "name": "nousages.protection.crossplane.io",
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",
            "sideEffects": "NoneOnDryRun",
            "objectSelector": {"matchLabels": {label::IN_USE: "true"}},
            "rules": [{"operations": ["DELETE"], "apiGroups": all, "apiVersions": all, "resources": all, "scope": "*"}],
        })
    }

    async fn validate(&self, admission: &Admission) -> Result<(), Denial> {
        let Some(stored) = admission.stored() else { return Ok(()) };
        let used = ObjectRef::new(admission.r#type(), stored.namespace.as_deref(), &stored.name);
        let usages = self.usages.of(&used).await.map_err(|error| Denial {
            code: StatusCode::INTERNAL_SERVER_ERROR,
            message: format!("cannot tell whether {used} is in use: {error}"),
        })?;
        let Some(mut message) = refusal(&used, &usages) else { return Ok(()) };
        let recorded = tokio::time::timeout(RECORD_TIMEOUT, self.record_attempt(admission, stored)).await;
        let failure = match recorded {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(timeout) => Some(timeout.to_string()),
        };
        if let Some(why) = failure {
            message += &format!(". This attempt could not be noted, and will not be replayed: {why}");
        }
        Err(Denial { code: StatusCode::CONFLICT, message })
    }
}

impl UsageCache {
    async fn watches(&self) -> Result<&Vec<(TypeRef, Watched)>, ApiError> {
        let start = || async {
            let mut watches = Vec::new();
            for kind in kinds() {
                let api = self.cluster.api(&kind).await?;
                watches.push((kind, Watched::new(api)));
            }
            Ok(watches)
        };
        self.watches.get_or_try_init(start).await
    }

    /// The Usages of a resource, each with the name of its kind.
    ///
    /// Only a resource with the label gets here, and the label goes before its last Usage does. If the cache has none,
    /// it may well be lagging, so the server is asked before a deletion is allowed.
    async fn of(&self, used: &ObjectRef) -> Result<Vec<(&str, Arc<Usage>)>, ApiError> {
        let protecting = |objects: Vec<Arc<Object>>| {
            let usages = objects.into_iter().filter_map(|object| object.view::<Usage>().ok());
            usages.filter(|usage| protects(usage, used)).collect::<Vec<_>>()
        };
        let watches = self.watches().await?;
        let mut found = Vec::new();
        for (kind, watched) in watches {
            found.extend(protecting(watched.remembered()).into_iter().map(|usage| (&*kind.kind, usage)));
        }
        if found.is_empty() {
            let lists = try_join_all(watches.iter().map(|(_, watched)| watched.current())).await?;
            for ((kind, _), objects) in watches.iter().zip(lists) {
                found.extend(protecting(objects).into_iter().map(|usage| (&*kind.kind, usage)));
            }
        }
        Ok(found)
    }
}

fn refusal(used: &ObjectRef, usages: &[(&str, Arc<Usage>)]) -> Option<String> {
    let ((kind, usage), others) = usages.split_first()?;
    let key = Key::new(usage.metadata.namespace.as_deref(), &usage.metadata.name);
    let user = usage.user().map(|user| format!(" by {} {}", user.r#type.kind, user.name)).unwrap_or_default();
    let reason = usage.spec.reason.as_deref().filter(|reason| !reason.is_empty());
    let reason = reason.map(|reason| format!(": {:?}", &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!("{used} is in use{user}{} (see {kind} {key}{more})", reason.unwrap_or_default()))
}
