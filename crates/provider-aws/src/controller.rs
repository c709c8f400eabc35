//! Runs any [`Kind`] on the managed lifecycle, by ACK's conventions.

mod access;
mod adoption;
pub(crate) mod conditions;
mod default_tags;
mod deletion_policy;
mod dry_run;
mod external;
mod ignored;
mod lost_id;
mod options;
mod other_owners;
mod ownership;
mod record;
mod recovery;
pub(crate) mod references;
mod resync;
mod role_selector;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plumb_client::{ApiError, Object};
use plumb_managed::{Conventions, Creation, Failure, Managed, ManagedMetrics, Policy, Provider, Stage};
use plumb_runtime::{Controller, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime};
use plumb_status::{Condition, Dialect, Report};
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::Semaphore;

pub(crate) use self::dry_run::dry_run;
use self::external::{ExternalResource, History, SETTLES_WITHIN, Setup};
use self::options::ResourceOptions;
use self::ownership::Ownership;
use self::recovery::Backup;
use self::resync::ResyncCost;
pub(crate) use self::role_selector::crd as role_selector_crd;
use crate::aws::Sessions;
use crate::model::{Kind, RECOVERY};
use crate::settings::{NEVER, Settings};

/// The field manager of statuses.
const MANAGER: &str = "plumb-aws";

/// What the controllers of all kinds use.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    sessions: Sessions,
    metrics: ManagedMetrics,
    /// What a resync costs, by service.
    resync_costs: BTreeMap<String, Arc<ResyncCost>>,
}

impl Shared {
    pub(crate) async fn new(settings: Settings, runtime: &Runtime, registry: &mut Registry) -> Arc<Self> {
        let sessions = Sessions::new(&settings, runtime.cluster().clone(), registry).await;
        let resync_costs =
            settings.rate_limits.iter().map(|(service, rate)| (service.clone(), Arc::new(ResyncCost::new(*rate))));
        Arc::new(Self {
            resync_costs: resync_costs.collect(),
            settings,
            sessions,
            metrics: ManagedMetrics::new(registry),
        })
    }
}

pub(crate) async fn start(runtime: &Runtime, kind: &'static Kind, shared: Arc<Shared>) -> Result<Controller, ApiError> {
    let conventions = Conventions {
        finalizer: kind.finalizer(),
        creation: Creation::FoundWithin(kind.identity.lag()),
        defaults_external_name: false,
        echoes_requests: false,
        deletes_last: true,
        // Without a flag the period depends on the size of the fleet, so each reconcile asks for its own.
        poll: shared.settings.fixed_resync(kind).unwrap_or(NEVER),
        poll_while_waiting: Some(Duration::from_secs(30)),
        settles_within: Some(SETTLES_WITHIN),
        ..Conventions::crossplane()
    };
    let permits = Semaphore::new(shared.settings.concurrency.of(kind) as usize);
    let managed = Managed::new(AckProvider::new(kind, shared.clone()), conventions, &kind.r#type(), &shared.metrics);
    let api = runtime.cluster().api(&kind.r#type()).await?;
    Ok(runtime.start(profile(kind.name, &kind.group()), api, ConcurrencyLimited { kind, managed, permits }))
}

pub(crate) fn profile(kind: &'static str, group: &str) -> Profile {
    let name = format!("{}.{group}", kind.to_lowercase());
    Profile { manager: MANAGER, dialect: Dialect::ACK, ..Profile::new(name, kind, "ReconcileError") }
}

/// Bounds how many objects of a kind are reconciled at once.
///
/// The runtime lets other reconciles go ahead of one that waits for a slow call. Behind a rate limit every call is
/// slow, so after a restart all objects would be in memory at once, and miss their deadlines in the same queue.
struct ConcurrencyLimited {
    kind: &'static Kind,
    managed: Managed<AckProvider>,
    permits: Semaphore,
}

impl Reconciler for ConcurrencyLimited {
    type Memory = <Managed<AckProvider> as Reconciler>::Memory;

    fn attends(&self, object: &Object) -> bool {
        self.managed.attends(object)
    }

    async fn reconcile(&self, ctx: &ReconcileContext, memory: &mut Self::Memory) -> Result<Report, ReconcileError> {
        // Without its finalizer the object could be deleted while it waits for a permit.
        recovery::repair(ctx, self.kind).await?;
        let _permit = self.permits.acquire().await;
        Box::pin(self.managed.reconcile(ctx, memory)).await
    }

    fn reported(&self, ctx: &ReconcileContext, report: &Report, memory: &mut Self::Memory) {
        self.managed.reported(ctx, report, memory);
    }
}

/// The provider for one kind.
struct AckProvider {
    kind: &'static Kind,
    shared: Arc<Shared>,
    resync_cost: Arc<ResyncCost>,
    adoption_lock: Arc<tokio::sync::Mutex<()>>,
}

/// What is remembered about one object between reconciles.
#[derive(Default)]
struct Memory {
    /// The conditions that `connect` has found, for `finish` to report.
    extra_conditions: Vec<Condition>,
    history: Arc<Mutex<History>>,
}

impl AckProvider {
    fn new(kind: &'static Kind, shared: Arc<Shared>) -> Self {
        let resync_cost =
            shared.resync_costs.get(kind.service).cloned().unwrap_or_else(|| Arc::new(ResyncCost::new(u32::MAX)));
        Self { kind, shared, resync_cost, adoption_lock: Arc::default() }
    }

    fn read_annotations(&self, ctx: &ReconcileContext) -> Result<(Ownership, ResourceOptions), Failure> {
        let metadata = ctx.object().metadata();
        let object = ctx.object().content()?;
        let ownership = Ownership::read(self.kind, &metadata, &object["status"]);
        let options =
            ResourceOptions::read(self.kind, &metadata, self.shared.settings.gates, ownership.has_resource())?;
        Ok((ownership, options))
    }
}

impl Provider for AckProvider {
    type Memory = Memory;
    type External = ExternalResource;

    fn attends(&self, object: &Object) -> bool {
        self.shared.settings.scope.contains(object)
    }

    async fn policy(&self, ctx: &ReconcileContext) -> Result<Policy, Failure> {
        let (ownership, options) = self.read_annotations(ctx)?;
        let may_update = !options.is_read_only;
        let may_delete = may_update
            && ctx.object().is_deleting()
            && !other_owners::was_refused(&*ctx.object().content()?)
            && !deletion_policy::retains(ctx, self.kind, self.shared.settings.retains).await?;
        Ok(Policy { create: options.may_create(&ownership), update: may_update, delete: may_delete, ..Policy::FULL })
    }

    async fn connect(
        &self,
        ctx: &ReconcileContext,
        _: Policy,
        memory: &mut Memory,
    ) -> Result<ExternalResource, Failure> {
        let kind = self.kind;
        let settings = &self.shared.settings;
        let (ownership, options) = self.read_annotations(ctx)?;
        let is_deleting = ctx.object().is_deleting();
        let extra_conditions = &mut memory.extra_conditions;
        let mut spec = references::Resolved::new(&*ctx.object().content()?);
        if is_deleting {
            // What it refers to may have gone first, and a bad spec is no reason to keep a resource.
            drop(spec.resolve(ctx, kind, settings, &mut Vec::new()).await);
        } else if !options.fills_spec() {
            spec.resolve(ctx, kind, settings, extra_conditions)
                .await
                .map_err(|failure| failure.at(Stage::References))?;
        }
        let stated = record::stated_paths(kind, &spec.value);
        let unknown = kind.prune_unknown(&mut spec.value);
        if !is_deleting && !options.fills_spec() {
            kind.prepare(&mut spec.value).map_err(|error| Failure::from(error).at(Stage::Initialize))?;
        }
        let setup = Setup {
            kind,
            aws: access::open(ctx, kind, &ownership, &self.shared, extra_conditions).await?,
            spec,
            stated,
            unknown,
            default_tags: default_tags::expand(&settings.default_tags, kind, &ctx.object().metadata()),
            ownership,
            options,
            history: memory.history.clone(),
            resync_cost: self.resync_cost.clone(),
            adoption_lock: self.adoption_lock.clone(),
        };
        ExternalResource::new(ctx, setup)
    }

    fn finish(&self, ctx: &ReconcileContext, memory: &mut Memory, failure: Option<&Failure>, report: Report) -> Report {
        if self.shared.settings.fixed_resync(self.kind).is_none() {
            ctx.run_again_within(plumb_managed::poll_interval(ctx, self.resync_cost.interval()));
        }
        let metadata = ctx.object().metadata();
        let object = ctx.object().content().unwrap_or_default();
        let mut stated = std::mem::take(&mut memory.extra_conditions);
        if ownership::is_adopted(&metadata) {
            stated.push(Condition::new(conditions::ADOPTED, true, "Adopted"));
        }
        conditions::advise_of_unstated(&mut stated, &memory.history.lock().unstated);
        let mut report = stated.into_iter().fold(report, Report::with);
        if let Some(backup) = Backup::of(self.kind, &metadata, &object) {
            report.amendments.insert(RECOVERY.into(), json!(backup));
        }
        conditions::complete(report, failure, &object)
    }
}
