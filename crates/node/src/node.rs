//! Keeps one pod for each Deployment of a package.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use plumb_local::{Cluster, User};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::pod::Pod;
use crate::routes::Routes;
use crate::shared::{Settings, Shared};
use crate::status::State;
use crate::workload::Workload;
use crate::{Layout, files, gateway};

/// Changes come in bursts, and one list serves a whole burst.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// Runs packages. Dropping it kills them; [`Node::stop`] lets them finish.
pub struct Node {
    stop: CancellationToken,
    supervisor: AbortOnDropHandle<()>,
    _gateway: AbortOnDropHandle<()>,
}

impl Node {
    /// Returns once no Deployment claims to be available on the strength of an earlier run. `client` is an administrator.
    pub async fn start(
        cluster: &Cluster,
        client: plumb_client::Cluster,
        layout: Layout,
        settings: Settings,
    ) -> Result<Self> {
        let routes = Arc::new(Routes::new(layout.address_book()));
        let listener = gateway::listen(&layout.socket());
        let listener = listener.with_context(|| format!("cannot listen on {}", layout.socket().display()))?;
        let _gateway = AbortOnDropHandle::new(tokio::spawn(gateway::serve(listener, routes.clone())));
        let shared = Arc::new(Shared {
            images: plumb_xpkg::Client::new(plumb_xpkg::Options::new(layout.cache()))?,
            api: Api(client),
            url: cluster.url(),
            api_port: cluster.port(),
            authority: std::fs::read(cluster.credentials(User::Admin).authority()).context("cannot read ca.crt")?,
            settings,
            layout,
            routes,
        });
        for workload in workloads(&shared.api.deployments().await?.0).into_values() {
            Pod::new(shared.clone(), workload).report(State::Absent("it is being started")).await;
        }
        let stop = CancellationToken::new();
        let supervisor = Supervisor { shared, desired: HashMap::new(), pods: JoinSet::new() };
        Ok(Self { supervisor: AbortOnDropHandle::new(tokio::spawn(supervisor.run(stop.clone()))), stop, _gateway })
    }

    /// Stops every package, and says so in its Deployment.
    pub async fn stop(self) {
        self.stop.cancel();
        drop(self.supervisor.await);
    }
}

struct Supervisor {
    shared: Arc<Shared>,
    /// By UID. A pod ends when its sender is dropped.
    desired: HashMap<String, watch::Sender<Workload>>,
    pods: JoinSet<()>,
}

impl Supervisor {
    async fn run(mut self, stop: CancellationToken) {
        // An API server that does not answer is either back soon, or ends `plumb up`.
        while stop.run_until_cancelled(self.reconcile()).await.is_some() {
            tokio::time::sleep(DEBOUNCE).await;
        }
        self.desired.clear();
        while self.pods.join_next().await.is_some() {}
    }

    /// Acts on the Deployments as they are, and returns when there may be more to do.
    async fn reconcile(&mut self) -> Result<()> {
        let (list, version) = self.shared.api.deployments().await?;
        let workloads = workloads(&list);
        self.desired.retain(|uid, _| workloads.contains_key(uid));
        for workload in workloads.into_values() {
            self.ensure_pod(workload);
        }
        // Until those that are going have ended, their files are in use.
        if self.pods.len() == self.desired.len() {
            files::clear(&self.shared.layout.pods(), |uid| self.desired.contains_key(uid));
        }
        tokio::select! {
            outdated = self.shared.api.deployments_changed(&version) => outdated,
            Some(_) = self.pods.join_next() => Ok(()),
        }
    }

    fn ensure_pod(&mut self, workload: Workload) {
        match self.desired.get(workload.uid()).filter(|pod| !pod.is_closed()) {
            Some(pod) if pod.borrow().generation() == workload.generation() => {}
            Some(pod) => {
                pod.send_replace(workload);
            }
            None => {
                let (sender, receiver) = watch::channel(workload.clone());
                self.desired.insert(workload.uid().to_owned(), sender);
                self.pods.spawn(Pod::new(self.shared.clone(), workload).run(receiver));
            }
        }
    }
}

fn workloads(list: &[Value]) -> HashMap<String, Workload> {
    list.iter().filter_map(Workload::of).map(|workload| (workload.uid().to_owned(), workload)).collect()
}
