//! Several processes on one cluster. Who wrote when is read from the API server's audit log, never from a clock.

mod beside_crossplane;
mod leading;
mod shards;

use std::sync::atomic::{AtomicBool, Ordering};

use crate::prelude::*;

const MAIN_LEASE: &str = "crossplane-leader-election-core";
/// For a replica whose Lease a test waits out.
const BRIEF: &str = "--leader-election-lease-duration=6s";

/// A cluster with no engine running and no Lease, whose `App`s compose a ConfigMap.
struct Fleet {
    w: World,
    /// The first call for the text `slow` waits here.
    slow_call: Gate,
}

impl Fleet {
    fn new() -> Self {
        let (w, slow_call) = (World::private(PLUMB, &[]), Gate::default());
        let (gate, has_waited) = (slow_call.clone(), AtomicBool::new(false));
        w.platform(move |call| {
            if call.spec("text") == "slow" && !has_waited.swap(true, Ordering::SeqCst) {
                gate.pass();
            }
            one_config_map(call);
        });
        assert!(w.engine().terminate().success());
        let fleet = Self { w, slow_call };
        fleet.delete_leases();
        fleet
    }

    #[track_caller]
    fn replica(&self, name: &str, flags: &[&str]) -> Replica {
        Replica::start(&self.w, name, |command| command.args(flags))
    }

    fn holder(&self, name: &str) -> Value {
        self.w.get(&lease(name))["spec"]["holderIdentity"].clone()
    }

    /// Edits the composite, and waits until it and its child have followed.
    #[track_caller]
    fn say(&self, app: &Value, text: &str) {
        self.w.edit(app, json!({"text": text}));
        self.has_said(app, text);
    }

    #[track_caller]
    fn has_said(&self, app: &Value, text: &str) {
        self.w.child("map", &config_map(text));
        self.w.ready(app);
    }

    /// Holds the next write to a child on its way to the API server, and edits the composite so that there is one.
    fn hold_a_write(&self, app: &Value, text: &str) -> (Gate, Fault) {
        let (gate, path) = (Gate::default(), format!("/namespaces/{}/configmaps", self.w.id));
        let fault = self.w.proxy().inject(Requests::writes(&path).next(1), Effect::Hold(gate.clone()));
        self.w.edit(app, json!({"text": text}));
        gate.await_arrivals(1);
        (gate, fault)
    }

    /// Who has written to composites and their children, in order, with each unbroken run named once.
    fn writers(&self) -> Vec<String> {
        let writes =
            self.w.writes().into_iter().filter(|it| it.resource.starts_with("apps") || it.resource == "configmaps");
        let mut writers: Vec<String> = writes.map(|write| write.agent).collect();
        writers.dedup();
        writers
    }

    fn delete_leases(&self) {
        self.w.list(&lease("")).iter().for_each(|lease| self.w.delete(lease));
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.slow_call.open();
        self.delete_leases();
    }
}

fn lease(name: &str) -> Value {
    object("coordination.k8s.io/v1", "Lease", name).with(json!({"metadata": {"namespace": "crossplane-system"}}))
}
