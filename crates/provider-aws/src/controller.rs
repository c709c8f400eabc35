//! Runs any [`Kind`] on the managed lifecycle, by ACK's conventions.

mod access;
mod adoption;
mod claim;
pub(crate) mod conditions;
mod counterpart;
mod default_tags;
mod directives;
mod dry_run;
mod ignored;
mod lost_id;
mod record;
mod recovery;
pub(crate) mod references;
mod resync;
mod rivals;
mod role_selector;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plumb_managed::{Conventions, Creation, Failure, Managed, ManagedMetrics, Policy, Provider, Stage};
use plumb_runtime::{ApiError, Controller, Object, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime};
use plumb_status::{Condition, Dialect, Report};
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::sync::Semaphore;

use self::claim::Claim;
use self::counterpart::{Counterpart, History, SETTLES_WITHIN, Setup};
use self::directives::Directives;
pub(crate) use self::dry_run::dry_run;
use self::recovery::Backup;
use self::resync::Load;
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
    /// By service.
    loads: BTreeMap<String, Arc<Load>>,
}

impl Shared {
    pub(crate) async fn new(settings: Settings, runtime: &Runtime, registry: &mut Registry) -> Arc<Self> {
        let sessions = Sessions::new(&settings, runtime.cluster().clone(), registry).await;
        let loads = settings.rate_limits.iter().map(|(service, rate)| (service.clone(), Arc::new(Load::new(*rate))));
        Arc::new(Self { loads: loads.collect(), settings, sessions, metrics: ManagedMetrics::new(registry) })
    }
}

pub(crate) async fn start(runtime: &Runtime, kind: &'static Kind, shared: Arc<Shared>) -> Result<Controller, ApiError> {
    let conventions = Conventions {
        finalizer: kind.finalizer(),
        creation: Creation::FoundWithin(kind.identity.lag()),
        defaults_external_name: false,
        echoes_requests: false,
        deletes_last: true,
        // Without a flag the period depends on the size of the fleet, so each pass asks for its own.
        poll: shared.settings.fixed_resync(kind).unwrap_or(NEVER),
        poll_while_waiting: Some(Duration::from_secs(30)),
        settles_within: Some(SETTLES_WITHIN),
        ..Conventions::crossplane()
    };
    let turns = Semaphore::new(shared.settings.concurrency.of(kind) as usize);
    let managed = Managed::new(Ack::new(kind, shared.clone()), conventions, &kind.r#type(), &shared.metrics);
    let api = runtime.cluster().api(&kind.r#type()).await?;
    Ok(runtime.start(profile(kind.name, &kind.group()), api, InTurns { kind, managed, turns }))
}

pub(crate) fn profile(kind: &'static str, group: &str) -> Profile {
    let name = format!("{}.{group}", kind.to_lowercase());
    Profile { manager: MANAGER, dialect: Dialect::ACK, ..Profile::new(name, kind, "ReconcileError") }
}

/// The runtime lets other passes go ahead of one that waits for a slow call. Behind a rate limit every call is slow,
/// so after a restart all objects would be in memory at once, and miss their deadlines in the same queue.
struct InTurns {
    kind: &'static Kind,
    managed: Managed<Ack>,
    turns: Semaphore,
}

impl Reconciler for InTurns {
    type Memory = <Managed<Ack> as Reconciler>::Memory;

    fn attends(&self, object: &Object) -> bool {
        self.managed.attends(object)
    }

    async fn reconcile(&self, ctx: &ReconcileContext, memory: &mut Self::Memory) -> Result<Report, ReconcileError> {
        // Without its finalizer the object could be deleted while it waits for its turn.
        recovery::repair(ctx, self.kind).await?;
        let _turn = self.turns.acquire().await;
        Box::pin(self.managed.reconcile(ctx, memory)).await
    }

    fn reported(&self, ctx: &ReconcileContext, report: &Report, memory: &mut Self::Memory) {
        self.managed.reported(ctx, report, memory);
    }
}

/// The provider for one kind.
struct Ack {
    kind: &'static Kind,
    shared: Arc<Shared>,
    load: Arc<Load>,
    adopting: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Memory {
    /// The conditions that connecting has to state.
    notes: Vec<Condition>,
    history: Arc<Mutex<History>>,
}

impl Ack {
    fn new(kind: &'static Kind, shared: Arc<Shared>) -> Self {
        let load = shared.loads.get(kind.service).cloned().unwrap_or_else(|| Arc::new(Load::new(u32::MAX)));
        Self { kind, shared, load, adopting: Arc::default() }
    }

    fn read(&self, ctx: &ReconcileContext) -> Result<(Claim, Directives), Failure> {
        let (metadata, object) = (ctx.object().metadata(), ctx.object().content()?);
        let claim = Claim::read(self.kind, &metadata, &object["status"]);
        let directives = Directives::read(self.kind, &metadata, self.shared.settings.gates, claim.is_held())?;
        Ok((claim, directives))
    }
}

impl Provider for Ack {
    type Memory = Memory;
    type External = Counterpart;

    fn attends(&self, object: &Object) -> bool {
        self.shared.settings.scope.contains(object)
    }

    async fn policy(&self, ctx: &ReconcileContext) -> Result<Policy, Failure> {
        let (claim, directives) = self.read(ctx)?;
        let is_changeable = !directives.is_read_only;
        let is_doomed = is_changeable
            && ctx.object().is_deleting()
            && !rivals::was_refused(&*ctx.object().content()?)
            && !directives::retains(ctx, self.kind, self.shared.settings.retains).await?;
        Ok(Policy { create: directives.may_create(&claim), update: is_changeable, delete: is_doomed, ..Policy::FULL })
    }

    async fn connect(&self, ctx: &ReconcileContext, _: Policy, memory: &mut Memory) -> Result<Counterpart, Failure> {
        let (kind, settings, (claim, directives)) = (self.kind, &self.shared.settings, self.read(ctx)?);
        let (is_deleting, notes) = (ctx.object().is_deleting(), &mut memory.notes);
        let mut spec = references::Resolved::new(&*ctx.object().content()?);
        if is_deleting {
            // What it refers to may have gone first, and a bad spec is no reason to keep a resource.
            drop(spec.resolve(ctx, kind, settings, &mut Vec::new()).await);
        } else if !directives.fills_spec() {
            spec.resolve(ctx, kind, settings, notes).await.map_err(|failure| failure.at(Stage::References))?;
        }
        let stated = record::stated_paths(kind, &spec.value);
        let unknown = kind.prune_unknown(&mut spec.value);
        if !is_deleting && !directives.fills_spec() {
            kind.prepare(&mut spec.value).map_err(|error| Failure::from(error).at(Stage::Initialize))?;
        }
        let setup = Setup {
            kind,
            aws: access::open(ctx, kind, &claim, &self.shared, notes).await?,
            spec,
            stated,
            unknown,
            default_tags: default_tags::expand(&settings.default_tags, kind, &ctx.object().metadata()),
            claim,
            directives,
            history: memory.history.clone(),
            load: self.load.clone(),
            adopting: self.adopting.clone(),
        };
        Counterpart::new(ctx, setup)
    }

    fn finish(&self, ctx: &ReconcileContext, memory: &mut Memory, failure: Option<&Failure>, report: Report) -> Report {
        if self.shared.settings.fixed_resync(self.kind).is_none() {
            ctx.run_again_within(plumb_managed::poll_interval(ctx, self.load.interval()));
        }
        let (metadata, object) = (ctx.object().metadata(), ctx.object().content().unwrap_or_default());
        let mut stated = std::mem::take(&mut memory.notes);
        if claim::is_adopted(&metadata) {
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
