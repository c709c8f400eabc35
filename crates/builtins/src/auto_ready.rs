//! function-auto-ready: calls a child ready when the readiness rules say that it is usable.

use std::time::Duration;

use plumb_function::protocol::{Ready, Request, Response, Ttl};
use plumb_status::readiness;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::input::{self, InvalidInput, Program};
use crate::run_env::RunEnv;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Input {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: IgnoredAny,
    ttl: Option<String>,
    // The package ignores these unless its runtime config turns on a feature gate, and then it is not built in.
    cel_health_check_customization: IgnoredAny,
    cel_health_check_customization_from: IgnoredAny,
}

pub(crate) struct Settings {
    ttl: Option<Duration>,
}

impl Program for Settings {
    fn compile(input: &Value) -> Result<Self, InvalidInput> {
        Ok(Self { ttl: input::ttl(input::decode::<Input>(input)?.ttl)? })
    }

    fn run(&self, request: &Request, response: &mut Response, _: &RunEnv) -> Result<(), String> {
        response.meta.ttl = self.ttl.map(Ttl::from);
        for (key, desired) in &mut response.desired.resources {
            // A child that is catching up counts: the engine holds the composite back until the rollout ends.
            let usable = || {
                let observed = request.observed.resources.get(key);
                observed.is_some_and(|observed| readiness::derive(&observed.resource).is_usable())
            };
            if desired.ready() == Ready::Unspecified && usable() {
                desired.set_ready(Ready::True);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::ProgramCache;
    use crate::testing::request;

    fn answer(input: Value) -> Response {
        ProgramCache::<Settings>::default().answer(&request(input, json!({})))
    }

    #[test]
    fn usable_children_become_ready_unless_an_earlier_step_has_judged_them() {
        let holds = |r#type: &str| json!([{"type": r#type, "status": "True"}]);
        let rolling = json!({"replicas": 2, "availableReplicas": 1, "conditions": holds("Available")});
        let children = json!({
            "custom": {"status": {"conditions": holds("Ready")}},
            "judged": {"apiVersion": "v1", "kind": "Secret"},
            "plain": {"apiVersion": "v1", "kind": "ConfigMap"},
            "rolling": {"apiVersion": "apps/v1", "kind": "Deployment", "status": rolling},
            "running": {"apiVersion": "batch/v1", "kind": "Job"},
        });
        let mut request = request(json!({}), children);
        request.desired = request.observed.clone();
        request.desired.resources.get_mut("judged").unwrap().set_ready(Ready::False);
        request.desired.resources.insert("unborn".into(), json!({"apiVersion": "v1", "kind": "Secret"}).into());
        let response = ProgramCache::<Settings>::default().answer(&request);
        let verdicts: Vec<_> = response.desired.resources.values().map(|child| child.ready()).collect();
        assert_eq!(
            verdicts,
            [Ready::True, Ready::False, Ready::True, Ready::True, Ready::Unspecified, Ready::Unspecified]
        );
    }

    #[test]
    fn there_is_no_ttl_unless_the_input_sets_one() {
        assert_eq!(answer(json!({})).ttl(), None);
        assert_eq!(answer(json!({"ttl": "1m30s"})).ttl(), Some(Duration::from_secs(90)));
        assert!(answer(json!({"ttl": "soon"})).fatal().unwrap().message.starts_with("invalid input: ttl: "));
    }

    #[test]
    fn an_unknown_field_is_fatal_and_says_how_to_run_the_package() {
        let message = answer(json!({"tll": "1m"})).fatal().unwrap().message.clone();
        assert!(message.contains("`tll`") && message.contains("plumbline.dev/runtime: package"), "{message}");
    }
}
