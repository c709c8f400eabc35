//! One call of a test function, with shorthands for what functions usually do.

use std::time::Duration;

use plumb_function::protocol::{
    Condition, ConditionStatus, Match, Ready, Request, Resource, ResourceSelector, Response, Severity,
};
use serde_json::{Value, json};

use crate::Object;
use crate::object::text;

/// A request, and the response under construction.
#[derive(Debug)]
pub struct Call {
    /// What the engine sent.
    pub request: Request,
    /// What it will get. It starts as the answer that changes nothing.
    pub response: Response,
}

impl Call {
    /// The observed composite.
    pub fn composite(&self) -> &Value {
        &self.request.observed.composite.resource
    }

    /// A field of the composite's spec, or null.
    pub fn spec(&self, field: &str) -> Value {
        self.composite()["spec"][field].clone()
    }

    /// A field of the step's input, or null.
    pub fn input(&self, field: &str) -> Value {
        self.request.input.as_ref().map_or(Value::Null, |input| input[field].clone())
    }

    /// An observed child, or null.
    pub fn observed(&self, key: &str) -> &Value {
        self.request.observed.resources.get(key).map_or(&Value::Null, |child| &child.resource)
    }

    /// Desires a child, and calls it ready.
    pub fn compose(&mut self, key: &str, child: Value) {
        self.desire(key, child, Ready::True);
    }

    /// Desires a child, and calls it ready if its `Ready` condition is True, for whatever generation.
    pub fn compose_and_await(&mut self, key: &str, child: Value) {
        let is_ready = self.observed(key).condition("Ready")["status"] == "True";
        self.desire(key, child, if is_ready { Ready::True } else { Ready::False });
    }

    fn desire(&mut self, key: &str, child: Value, ready: Ready) {
        self.response.desired.resources.insert(key.to_owned(), Resource { ready: ready.into(), ..child.into() });
    }

    /// Desires a field of the composite's status.
    pub fn set_status(&mut self, field: &str, value: impl Into<Value>) {
        self.response.desired.composite.resource.make_mut()["status"][field] = value.into();
    }

    /// Sets a condition of the function's own to True.
    pub fn set_condition(&mut self, kind: &str, reason: &str) {
        let (r#type, reason, status) = (kind.to_owned(), reason.to_owned(), ConditionStatus::True.into());
        self.response.conditions.push(Condition { r#type, status, reason, message: None, target: None });
    }

    /// Sets how long the response holds.
    pub fn set_ttl(&mut self, seconds: u64) {
        self.response.meta.ttl = Some(Duration::from_secs(seconds).into());
    }

    /// Returns a fatal result.
    pub fn fatal(&mut self, message: &str) {
        self.response.add_result(Severity::Fatal, message);
    }

    /// Requires objects of `like`'s kind in the composite's namespace, and returns those that the request holds.
    pub fn require(&mut self, key: &str, like: &Value, matching: Match) -> Vec<Value> {
        let selector = ResourceSelector {
            api_version: text(&like["apiVersion"]).to_owned(),
            kind: text(&like["kind"]).to_owned(),
            matching: Some(matching),
            namespace: self.composite()["metadata"]["namespace"].as_str().map(str::to_owned),
        };
        self.response.requirements.resources.insert(key.to_owned(), selector);
        let found = self.request.required_resources.get(key).into_iter().flat_map(|found| &found.items);
        found.map(|item| json!(*item.resource)).collect()
    }
}
