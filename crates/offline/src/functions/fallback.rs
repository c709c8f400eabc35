//! A built-in whose package is started for the first run that meets something which it lacks.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_builtins::lack_in;
use plumb_function::protocol::{Request, Response};
use plumb_function::{CallError, Function};

use super::Containers;
use super::container::ContainerSpec;

pub(super) struct BuiltinFirst {
    pub(super) builtin: Arc<dyn Function>,
    pub(super) containers: Containers,
    /// The Function's name and package.
    pub(super) identity: (String, String),
    pub(super) spec: ContainerSpec,
}

#[async_trait]
impl Function for BuiltinFirst {
    async fn run(&self, request: &Request) -> Result<Response, CallError> {
        let mut response = self.builtin.run(request).await?;
        let Some(lack) = lack_in(&response).map(str::to_owned) else { return Ok(response) };
        match self.containers.serving(self.identity.clone(), self.spec.clone()).await {
            Ok(package) => package.run(request).await,
            Err(why) => {
                for result in &mut response.results {
                    result.message = format!("{lack}; so the step needs a container, and {why}");
                }
                Ok(response)
            }
        }
    }
}
