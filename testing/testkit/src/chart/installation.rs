//! The chart as every test's engine is run from it, so that a right that it lacks fails some test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use parking_lot::Mutex;
use plumb_local::Process;
use serde_json::json;

use super::{Release, Workload};
use crate::Client;

/// More than there are tests in one process.
const WORLDS: usize = 1000;

pub(crate) struct Installation {
    pub(crate) core: Workload,
    pub(crate) aws: Workload,
    rbac: Workload,
    rbac_manager: OnceLock<Mutex<Process>>,
    _release: Release,
}

impl Installation {
    /// Both kubeconfigs are administrators'. The engines' requests take the way of `proxied`.
    pub(crate) fn install(client: &Client, direct: &Path, proxied: &Path) -> Self {
        let release = Release::new(client.clone(), &std::fs::read_to_string(direct).unwrap());
        // An engine that is killed would make the next wait out its Lease, and tests choose what is activated.
        let values = json!({
            "leaderElection": false,
            "rbacManager": {"leaderElection": false, "skipAggregatedClusterRoles": true},
            "aws": {"enabled": true, "region": crate::aws::REGION, "args": ["--enable-leader-election=false"]},
            "provider": {"defaultActivations": []},
        });
        release.apply(&values).unwrap_or_else(|complaint| panic!("cannot install the chart: {complaint}"));
        // Tests compose kinds of their own that no XRD or provider defines.
        let own = (0..WORLDS).map(|world| format!("w{world:04}w.example.org"));
        client.allow_in(&own.chain(["parts.example.org".into()]).collect::<Vec<_>>(), &["*"]);
        Self {
            core: release.take("plumbline", proxied),
            aws: release.take("plumbline-aws", proxied),
            rbac: release.take("plumbline-rbac-manager", direct),
            rbac_manager: OnceLock::new(),
            _release: release,
        }
    }

    /// Starts the cluster's one RBAC manager, or fails if it has ended since. It waits for the engine's CRDs by itself.
    pub(crate) fn ensure_rbac_manager(&self, plumb: &Path, log: PathBuf) {
        let process = self.rbac_manager.get_or_init(|| {
            let mut command = Command::new(plumb);
            command.env_clear().env("KUBECONFIG", &self.rbac.kubeconfig).args(&self.rbac.arguments);
            command.args(["--bind-address=127.0.0.1", "--metrics-port=0", "--health-probe-port=0"]);
            Process::spawn("plumb rbac", &mut command, log).unwrap().into()
        });
        process.lock().check().unwrap_or_else(|error| panic!("{error}"));
    }
}
