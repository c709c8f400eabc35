//! Stops one control plane, prepares the cluster for the other, and starts that.

use std::time::Duration;

use anyhow::Result;
use plumb_client::{Cluster, KubeContext};

use crate::edit::Edit;
use crate::executor::{Executor, Progress};
use crate::installation::{ControlPlane, Installation, Workload};
use crate::step::Stage;
use crate::wait::Waiter;
use crate::{CheckOptions, Findings, check, hand_back, read};

const USAGE_WEBHOOK: &str = "crossplane-no-usages";

/// What is left to do of a move from one control plane to the other.
pub struct Switch {
    /// What the user should know before the switch is performed.
    pub findings: Findings,
    cluster: Cluster,
    namespace: String,
    to: ControlPlane,
    /// A Crossplane that stands by would lead too early, and only a new pod of it puts its CRDs and webhook back.
    standby: Stage,
    stop: Stage,
    /// The edits between stopping and starting, as of now. They are worked out again once nothing else writes.
    prepare: Vec<Stage>,
    start: Stage,
}

/// How to carry a switch out.
#[derive(Clone, Copy, Debug)]
pub struct SwitchOptions {
    /// How many objects are written at once.
    pub concurrency: usize,
    /// How long each side may take to stop or to start.
    pub timeout: Duration,
    /// Whether to wait for the one that starts.
    pub awaits_start: bool,
}

impl Switch {
    /// From Crossplane to Plumbline. The cluster is checked, unless Crossplane has been stopped already.
    pub async fn take_over(session: &KubeContext, options: &CheckOptions) -> Result<Self> {
        let installation = Installation::read(session.cluster(), &options.namespace).await?;
        let is_under_way = installation.core(ControlPlane::Crossplane).is_some_and(Workload::is_stopped);
        let findings = if is_under_way { Findings::default() } else { check(session, options).await? };
        Self::new(session.cluster(), &installation, ControlPlane::Plumbline, findings, Vec::new()).await
    }

    /// From Plumbline to Crossplane.
    pub async fn hand_back(session: &KubeContext, namespace: &str) -> Result<Self> {
        let cluster = session.cluster();
        let installation = Installation::read(cluster, namespace).await?;
        let inventory = hand_back::Inventory::read(cluster).await?;
        let findings = hand_back::incompatibilities(cluster, &inventory, &installation).await?;
        Self::new(cluster, &installation, ControlPlane::Crossplane, findings, inventory.stages()).await
    }

    async fn new(
        cluster: &Cluster,
        installation: &Installation,
        to: ControlPlane,
        mut findings: Findings,
        mut prepare: Vec<Stage>,
    ) -> Result<Self> {
        installation.check_switch(to, &mut findings);
        let stop = stop_stage("Stop {}", installation, to.other());
        let start = start_stage(installation, to);
        let mut standby = stop_stage("Stop {}, to start afresh at the end", installation, to);
        if to == ControlPlane::Plumbline || installation.core(to.other()).is_none_or(Workload::is_stopped) {
            standby.steps.clear();
        }
        prepare.push(webhook(cluster, installation, to).await?);
        let namespace = installation.namespace.clone();
        Ok(Self { findings, cluster: cluster.clone(), namespace, to, standby, stop, prepare, start })
    }

    /// What the switch would do, in order.
    pub fn actions(&self) -> Vec<String> {
        let stages = [&self.standby, &self.stop].into_iter().chain(&self.prepare).chain([&self.start]);
        stages.filter(|stage| !stage.steps.is_empty()).map(Stage::describe).collect()
    }

    /// Performs the switch. Dropping the future, or any error, leaves a cluster from which either switch can go on.
    pub async fn perform(&self, options: SwitchOptions, report: &dyn Fn(Progress<'_>)) -> Result<()> {
        let Self { cluster, namespace, to, .. } = self;
        let waiter =
            Waiter { cluster, namespace, timeout: options.timeout, report: &|what| report(Progress::Waiting(what)) };
        let mut executor = Executor::new(options.concurrency, report);
        if !self.standby.steps.is_empty() {
            executor.run_stage(&self.standby).await?;
            executor.fail_if_refused()?;
            waiter.until_stopped(*to).await?;
        }
        executor.run_stage(&self.stop).await?;
        executor.fail_if_refused()?;
        waiter.until_stopped(to.other()).await?;
        if *to == ControlPlane::Crossplane {
            executor.clean(|| hand_back::Inventory::read(cluster)).await?;
        }
        let installation = Installation::read(cluster, namespace).await?;
        executor.run_stage(&webhook(cluster, &installation, *to).await?).await?;
        executor.run_stage(&start_stage(&installation, *to)).await?;
        executor.fail_if_refused()?;
        if options.awaits_start { waiter.until_started(*to).await } else { Ok(()) }
    }
}

fn stop_stage(action: &'static str, installation: &Installation, side: ControlPlane) -> Stage {
    let mut stage = Stage::new(action, "Deployment");
    for workload in installation.of(side) {
        stage.add(&workload.deployment, Edit::Stop);
    }
    stage
}

fn start_stage(installation: &Installation, side: ControlPlane) -> Stage {
    let mut stage = Stage::new("Start {}", "Deployment");
    for workload in installation.of(side) {
        stage.add(&workload.deployment, Edit::Start);
    }
    stage
}

/// Either side points the webhook at itself as it starts. One that serves none would leave it refusing every deletion
/// of a resource in use.
async fn webhook(cluster: &Cluster, installation: &Installation, to: ControlPlane) -> Result<Stage> {
    let mut stage = Stage::new("Delete {}, which nothing would serve", "webhook configuration");
    if installation.core(to).is_some_and(|core| !core.program.serves_webhook())
        && let Some(configuration) = read::webhook_configuration(cluster, USAGE_WEBHOOK).await?
    {
        stage.add(&configuration, Edit::Delete);
    }
    Ok(stage)
}
