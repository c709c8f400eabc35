//! A stand-in for a provider that is built on upjet, which a test moves on step by step.
//!
//! It writes what upjet v2.5.1 and crossplane-runtime v2.4.3 were seen to write, in front of a slow cloud. This cloud
//! refuses a `size` of 99 or more.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::manifests::With;
use crate::{Client, Object};

const RESOLVER: &str = "managed.crossplane.io/api-simple-reference-resolver";
const LAST_OPERATION: &str = "LastAsyncOperation";
const OPERATION: &str = "AsyncOperation";

/// How upjet calls the Terraform provider. The plugin SDK and the plugin framework write the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpjetClient {
    /// The Terraform CLI, in the background.
    Cli,
    /// In the same process, in the background.
    Async,
    /// In the same process, within the reconcile.
    Sync,
}

/// The provider of one managed resource.
pub struct Upjet {
    cluster: Client,
    resource: Value,
    client: UpjetClient,
    cloud: Value,
    /// What `status.atProvider` shows, which is the cloud as last observed.
    shown: Value,
    /// The settings that an operation is sending to the cloud.
    running: Option<Value>,
    conditions: BTreeMap<&'static str, Value>,
    /// Each step takes a second, so that no two transitions have the same time.
    clock: Timestamp,
}

impl Upjet {
    /// Creates the external resource, and reports that it is Ready.
    #[track_caller]
    pub fn create(cluster: &Client, resource: &Value, client: UpjetClient) -> Self {
        let mut provider = Self {
            cluster: cluster.clone(),
            resource: resource.clone(),
            client,
            cloud: cluster.get(resource)["spec"]["forProvider"].take(),
            shown: Value::Null,
            running: None,
            conditions: BTreeMap::new(),
            clock: Timestamp::now(),
        };
        provider.set("Ready", Ok("Available"), None);
        if client == UpjetClient::Cli {
            provider.set(LAST_OPERATION, Ok("Success"), None);
            provider.set(OPERATION, Ok("Finished"), None);
        }
        provider.reconcile();
        provider
    }

    /// Observes the cloud, and starts an update if the spec differs. While one runs, it observes nothing.
    #[track_caller]
    pub fn reconcile(&mut self) {
        let live = self.cluster.get(&self.resource);
        let wanted = &live["spec"]["forProvider"];
        let mut outcome = Ok(());
        if self.running.is_none() {
            match self.client {
                UpjetClient::Sync => outcome = self.update(wanted.clone()),
                _ if *wanted != self.cloud => self.running = Some(wanted.clone()),
                UpjetClient::Async => self.set(LAST_OPERATION, Ok("Success"), None),
                // With nothing to do, it leaves the last operation's failure as it is.
                UpjetClient::Cli => {}
            }
            self.shown = self.cloud.clone();
        }
        self.set_synced(outcome, Some(live.generation()));
        self.write();
    }

    /// Ends the operation that is running, if any is. The cloud's new state shows only after the next reconcile.
    #[track_caller]
    pub fn finish(&mut self) {
        let Some(settings) = self.running.take() else { return };
        let outcome = self.update(settings);
        let reason = if self.client == UpjetClient::Cli { "ApplyFailure" } else { "AsyncUpdateFailure" };
        self.set(LAST_OPERATION, outcome.map(|()| "Success").map_err(|message| (reason, message)), None);
        self.set_synced(outcome, None);
        self.write();
    }

    /// Resolves each `keySelector` in `spec.forProvider.rule` to the key that its label `for` names, as
    /// crossplane-runtime does: by applying the whole list, and only if that changes it. Returns whether it did.
    #[track_caller]
    pub fn resolve(cluster: &Client, resource: &Value) -> bool {
        let stated = cluster.get(resource)["spec"]["forProvider"]["rule"].take();
        let mut rules = stated.clone();
        for rule in rules.as_array_mut().into_iter().flatten().filter(|rule| rule["key"].is_null()) {
            if let Some(name) = rule["keySelector"]["matchLabels"]["for"].as_str().map(str::to_owned) {
                rule["keyRef"] = json!({"name": name});
                rule["key"] = json!(format!("arn:{name}"));
            }
        }
        let has_resolved = rules != stated;
        if has_resolved {
            Self::apply_resolved(cluster, resource, json!({"rule": rules}));
        }
        has_resolved
    }

    /// Applies settings as the resolver, which thereby gives up all that it applied before.
    #[track_caller]
    pub fn apply_resolved(cluster: &Client, resource: &Value, settings: Value) {
        let metadata = json!({"name": resource.name(), "namespace": resource["metadata"]["namespace"]});
        let identity = json!({"apiVersion": resource["apiVersion"], "kind": resource["kind"], "metadata": metadata});
        cluster.apply_as(RESOLVER, &identity.with(json!({"spec": {"forProvider": settings}})));
    }

    fn update(&mut self, settings: Value) -> Result<(), &'static str> {
        if settings["size"].as_i64() >= Some(99) {
            return Err("too large");
        }
        self.cloud = settings;
        Ok(())
    }

    fn set_synced(&mut self, outcome: Result<(), &str>, generation: Option<i64>) {
        let outcome = outcome.map(|()| "ReconcileSuccess").map_err(|message| ("ReconcileError", message));
        self.set("Synced", outcome, generation);
    }

    /// A condition that says the same is left alone, with its time. Generations count only if both have one.
    fn set(&mut self, kind: &'static str, outcome: Result<&str, (&str, &str)>, generation: Option<i64>) {
        let mut new = match outcome {
            Ok(reason) => json!({"type": kind, "status": "True", "reason": reason}),
            Err((reason, message)) => json!({"type": kind, "status": "False", "reason": reason, "message": message}),
        };
        let is_same = self.conditions.get(kind).is_some_and(|old| {
            ["status", "reason", "message"].iter().all(|field| old[field] == new[field])
                && old["observedGeneration"].as_i64().zip(generation).is_none_or(|(old, new)| old == new)
        });
        if !is_same {
            new["lastTransitionTime"] = json!(format!("{:.0}", self.clock));
            if let Some(generation) = generation {
                new["observedGeneration"] = json!(generation);
            }
            self.conditions.insert(kind, new);
        }
    }

    #[track_caller]
    fn write(&mut self) {
        self.clock += SignedDuration::from_secs(1);
        let conditions: Vec<&Value> = self.conditions.values().collect();
        self.cluster.set_status(&self.resource, json!({"atProvider": self.shown, "conditions": conditions}));
    }
}
