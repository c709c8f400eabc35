//! Says on each Function whether it can be called.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::package::Function;
use plumb_runtime::{Halt, Pass, Reconciler};
use plumb_status::{Condition, Report};

use crate::Context;
use crate::functions::{Server, active_revision};

/// Nothing announces that an endpoint has died or come back, so it is tried this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct FunctionPackages(pub(crate) Arc<Context>);

/// Closes a Function's connections when it is deleted.
pub(crate) struct Connected {
    context: Arc<Context>,
    name: String,
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.context.functions.remotes.forget(&self.name);
    }
}

impl Reconciler for FunctionPackages {
    type Memory = Option<Connected>;

    async fn reconcile(&self, pass: &Pass, connected: &mut Self::Memory) -> Result<Report, Halt> {
        let function = pass.subject().view::<Function>()?;
        let name = &function.metadata.name;
        connected.get_or_insert_with(|| Connected { context: self.0.clone(), name: name.clone() });

        let active = active_revision(pass, name).await?;
        let health = match self.0.functions.server(&function, active.as_deref()) {
            Ok(Server::Builtin(builtin)) => Ok(format!("served by the built-in {}", builtin.name())),
            Ok(Server::Remote(remote)) => {
                pass.run_again_within(PROBE_INTERVAL);
                let probed = pass.patiently(|| "its endpoint".into(), remote.probe()).await?;
                probed.map(|()| "its endpoint accepts connections".to_owned()).map_err(|error| error.to_string())
            }
            Err(unserved) => {
                let why = unserved.to_string();
                let installed = Condition::new("Installed", false, "InactivePackageRevision").because(&why);
                return Ok(unhealthy(&why).with(installed));
            }
        };
        let report = match health {
            Ok(how) => Report::ready().with(Condition::new("Healthy", true, "HealthyPackageRevision").because(how)),
            Err(why) => unhealthy(&why),
        };
        Ok(report.with(Condition::new("Installed", true, "ActivePackageRevision")))
    }
}

fn unhealthy(why: &str) -> Report {
    Report::waiting(why).with(Condition::new("Healthy", false, "UnhealthyPackageRevision").because(why))
}
