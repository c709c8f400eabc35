//! The controllers for ManagedResourceDefinitions and the policies that activate them.

mod definition;
mod policy;

use plumb_api::managed::{ActivationPolicy, Mrd, MrdStatus, State};
use plumb_client::ApiError;
use plumb_object::Kind;
use plumb_runtime::{Controller, Profile, Runtime};
use serde::Deserialize;

const ESTABLISHED: &str = "Established";

pub(crate) async fn start(runtime: &Runtime) -> Result<[Controller; 2], ApiError> {
    let cluster = runtime.cluster();
    Ok([
        runtime.start(
            Profile::new("mrd/managedresourcedefinition.apiextensions.crossplane.io", Mrd::KIND, "ApplyCRD"),
            cluster.api_of::<Mrd>().await?,
            definition::Definitions,
        ),
        runtime.start(
            Profile::new(
                "mrap/managedresourceactivationpolicy.apiextensions.crossplane.io",
                ActivationPolicy::KIND,
                "ActivateManagedResourceDefinition",
            ),
            cluster.api_of::<ActivationPolicy>().await?,
            policy::Policies,
        ),
    ])
}

/// A definition without its schemas. A provider brings hundreds, and they are not worth keeping parsed.
#[derive(Deserialize)]
struct MrdSummary {
    spec: SummarySpec,
    #[serde(default)]
    status: MrdStatus,
}

#[derive(Deserialize)]
struct SummarySpec {
    #[serde(default)]
    state: State,
}

impl MrdSummary {
    fn is_active(&self) -> bool {
        self.spec.state == State::Active
    }
}
