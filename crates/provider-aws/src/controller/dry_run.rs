//! `--dry-run`: says what starting would change in AWS. It only reads, both there and in the cluster, so it can run
//! beside ACK.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plumb_client::{ApiError, Key, Object, Selector};
use plumb_managed::{External, Failure, Provider};
use plumb_object::ObjectExt;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler, Runtime};
use plumb_status::Report;
use tokio::sync::{Semaphore, mpsc};

use super::{AckProvider, Memory, Shared, profile};
use crate::model::Kind;

/// After this long without a result, the objects that are awaited are listed again, as some may have been deleted.
const RELIST_AFTER: Duration = Duration::from_secs(5);

/// What would happen to each object of a kind. An error is something that the real run would report too.
pub(crate) async fn dry_run(
    runtime: &Runtime,
    kind: &'static Kind,
    shared: &Arc<Shared>,
) -> Result<BTreeMap<Key, Result<String, String>>, ApiError> {
    let mut results = BTreeMap::new();
    let api = match runtime.cluster().api(&kind.r#type()).await {
        Err(ApiError::UnknownKind { .. }) => return Ok(results),
        api => api?,
    };
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let permits = Semaphore::new(shared.settings.concurrency.of(kind) as usize);
    let reconciler = DryRun { provider: AckProvider::new(kind, shared.clone()), permits, results: sender };
    let _controller = runtime.start(profile(kind.name, &kind.group()), api.clone(), reconciler);
    loop {
        let mut awaited = api.list(&Selector::default()).await?;
        awaited.retain(|object| shared.settings.scope.contains(object) && !results.contains_key(object.key()));
        while !awaited.is_empty() {
            let Ok(Some((key, result))) = tokio::time::timeout(RELIST_AFTER, receiver.recv()).await else { break };
            awaited.retain(|object| *object.key() != key);
            results.insert(key, result);
        }
        if awaited.is_empty() {
            return Ok(results);
        }
    }
}

struct DryRun {
    provider: AckProvider,
    permits: Semaphore,
    results: mpsc::UnboundedSender<(Key, Result<String, String>)>,
}

impl Reconciler for DryRun {
    type Memory = ();

    /// The runtime would record an event for a pause.
    const PAUSABLE: bool = false;
    const KEEPS_STATUS: bool = false;

    fn attends(&self, object: &Object) -> bool {
        self.provider.attends(object)
    }

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let _permit = self.permits.acquire().await;
        let result = Box::pin(self.describe(ctx)).await.map_err(|failure| failure.message);
        // Nobody listens once every object has a result.
        drop(self.results.send((ctx.object().key().clone(), result)));
        Ok(Report::synced())
    }
}

impl DryRun {
    async fn describe(&self, ctx: &ReconcileContext) -> Result<String, Failure> {
        let object = ctx.object();
        if object.content()?.is_paused() {
            return Ok("paused".into());
        }
        if object.is_deleting() {
            return Ok("its deletion would go on".into());
        }
        let policy = self.provider.policy(ctx).await?;
        let mut memory = Memory::default();
        let mut external = self.provider.connect(ctx, policy, &mut memory).await?;
        let Some(observed) = external.observe(ctx).await? else {
            return if policy.create {
                Ok("would be created".into())
            } else {
                Err(Failure::retryable("it does not exist"))
            };
        };
        if let Some(fixed) = observed.differences.iter().find(|difference| difference.create_only && policy.update) {
            return Err(Failure::retryable(format!(
                "it differs in {}, which can be set only at creation",
                fixed.field
            )));
        }
        let mut description = if observed.differences.is_empty() || !policy.update {
            "no change".to_owned()
        } else {
            format!("would update {}", external.changed_paths(&observed)?.join(", "))
        };
        let kept: Vec<_> = memory.history.lock().unstated.iter().map(|path| format!("spec.{path}")).collect();
        if !kept.is_empty() {
            description = format!("{description}; keeps {}", kept.join(", "));
        }
        Ok(description)
    }
}
