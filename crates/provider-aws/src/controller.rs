//! Runs any [`Kind`] on the managed lifecycle, by ACK's conventions.

mod access;
mod adoption;
mod claim;
pub(crate) mod conditions;
mod counterpart;
mod default_tags;
mod directives;
pub(crate) mod references;
mod role_selector;

use std::sync::Arc;
use std::time::Duration;

use plumb_managed::{Conventions, Creation, Failure, Managed, ManagedMetrics, Policy, Provider, Stage};
use plumb_runtime::{ApiError, Controller, Halt, Object, Pass, Profile, Reconciler, Runtime};
use plumb_status::{Condition, Dialect, Report};
use tokio::sync::Semaphore;

use self::claim::Claim;
use self::counterpart::Counterpart;
use self::directives::Directives;
pub(crate) use self::role_selector::crd as role_selector_crd;
use crate::aws::Sessions;
use crate::model::Kind;
use crate::settings::Settings;

/// The field manager of statuses.
const MANAGER: &str = "plumb-aws";

/// What the controllers of all kinds use.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) sessions: Sessions,
    pub(crate) metrics: ManagedMetrics,
}

pub(crate) async fn start(runtime: &Runtime, kind: &'static Kind, shared: Arc<Shared>) -> Result<Controller, ApiError> {
    let conventions = Conventions {
        finalizer: kind.finalizer(),
        creation: Creation::FoundWithin(kind.identity.lag()),
        defaults_external_name: false,
        echoes_requests: false,
        deletes_last: false,
        poll: Duration::from_secs(shared.settings.resync_seconds.of(kind).into()),
        poll_while_waiting: Some(Duration::from_secs(30)),
        // SQS's attributes take up to a minute.
        settles_within: Some(Duration::from_secs(70)),
        ..Conventions::crossplane()
    };
    let turns = Semaphore::new(shared.settings.concurrency.of(kind) as usize);
    let managed = Managed::new(Ack { kind, shared: shared.clone() }, conventions, &kind.r#type(), &shared.metrics);
    let api = runtime.cluster().api(&kind.r#type()).await?;
    Ok(runtime.start(profile(kind.name, &kind.group()), api, InTurns { managed, turns }))
}

pub(crate) fn profile(kind: &'static str, group: &str) -> Profile {
    let name = format!("{}.{group}", kind.to_lowercase());
    Profile { manager: MANAGER, dialect: Dialect::ACK, ..Profile::new(name, kind, "ReconcileError") }
}

/// The runtime lets other passes go ahead of one that waits for a slow call. Behind a rate limit every call is slow,
/// so after a restart all objects would be in memory at once, and miss their deadlines in the same queue.
struct InTurns {
    managed: Managed<Ack>,
    turns: Semaphore,
}

impl Reconciler for InTurns {
    type Memory = <Managed<Ack> as Reconciler>::Memory;

    fn attends(&self, object: &Object) -> bool {
        self.managed.attends(object)
    }

    async fn reconcile(&self, pass: &Pass, memory: &mut Self::Memory) -> Result<Report, Halt> {
        let _turn = self.turns.acquire().await;
        Box::pin(self.managed.reconcile(pass, memory)).await
    }

    fn reported(&self, pass: &Pass, report: &Report, memory: &mut Self::Memory) {
        self.managed.reported(pass, report, memory);
    }
}

/// The provider for one kind.
struct Ack {
    kind: &'static Kind,
    shared: Arc<Shared>,
}

impl Ack {
    fn read(&self, pass: &Pass) -> Result<(Claim, Directives), Failure> {
        let (metadata, object) = (pass.subject().metadata(), pass.subject().content()?);
        let claim = Claim::read(self.kind, &metadata, &object["status"]);
        let directives = Directives::read(self.kind, &metadata, self.shared.settings.gates, claim.is_held())?;
        Ok((claim, directives))
    }
}

impl Provider for Ack {
    /// The conditions that connecting has to state.
    type Memory = Vec<Condition>;
    type External = Counterpart;

    fn attends(&self, object: &Object) -> bool {
        self.shared.settings.scope.contains(object)
    }

    async fn policy(&self, pass: &Pass) -> Result<Policy, Failure> {
        let (claim, directives) = self.read(pass)?;
        let is_changeable = !directives.is_read_only;
        let is_doomed = is_changeable
            && pass.subject().is_deleting()
            && !directives::retains(pass, self.kind, self.shared.settings.retains).await?;
        Ok(Policy { create: directives.may_create(&claim), update: is_changeable, delete: is_doomed, ..Policy::FULL })
    }

    async fn connect(&self, pass: &Pass, _: Policy, notes: &mut Vec<Condition>) -> Result<Counterpart, Failure> {
        let (kind, settings, (claim, directives)) = (self.kind, &self.shared.settings, self.read(pass)?);
        let mut spec = references::Resolved::new(&*pass.subject().content()?);
        if pass.subject().is_deleting() {
            // What it refers to may have gone first, and a bad spec is no reason to keep a resource.
            drop(spec.resolve(pass, kind, settings, &mut Vec::new()).await);
        } else if !directives.fills_spec() {
            spec.resolve(pass, kind, settings, notes).await.map_err(|failure| failure.at(Stage::References))?;
            kind.prepare(&mut spec.value).map_err(|error| Failure::from(error).at(Stage::Initialize))?;
        }
        let aws = access::open(pass, kind, &claim, &self.shared, notes).await?;
        let default_tags = default_tags::expand(&settings.default_tags, kind, &pass.subject().metadata());
        Ok(Counterpart::new(kind, aws, spec, default_tags, claim, directives, pass.subject().content()?))
    }

    fn finish(&self, pass: &Pass, notes: &mut Vec<Condition>, failure: Option<&Failure>, report: Report) -> Report {
        let mut stated = std::mem::take(notes);
        if claim::is_adopted(&pass.subject().metadata()) {
            stated.push(Condition::new(conditions::ADOPTED, true, "Adopted"));
        }
        let report = stated.into_iter().fold(report, Report::with);
        conditions::complete(report, failure, &pass.subject().content().unwrap_or_default())
    }
}
