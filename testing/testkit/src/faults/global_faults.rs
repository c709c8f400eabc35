//! Injects the faults that hit every scenario of a round. Each function returns when its fault is over.

use std::mem::replace;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::engines::{Engines, leaders, retire, signal};
use super::harness::Harness;
use super::kinds::{KINDS, revision};
use super::schedule::GlobalFault;
use super::watch_faults::{Flow, Relist};
use crate::block_on;
use crate::manifests::{crd, part_crd};
use crate::wait::poll;

const OUTAGE: Duration = Duration::from_secs(3);

impl GlobalFault {
    pub(super) fn inject(self, harness: &Harness, engines: &mut Engines) {
        let watch_faults = &harness.relay.watch_faults;
        match self {
            Self::Lag(plural) => {
                watch_faults.set_flow(Some(plural), Flow::Held);
                sleep(OUTAGE);
                watch_faults.set_flow(Some(plural), Flow::Open);
            }
            Self::Stall(plural) => stall(harness, plural),
            Self::Disconnect => {
                watch_faults.set_flow(None, Flow::Cut);
            }
            Self::Gap(plural, relist) => gap(harness, plural, relist),
            Self::RestartApiServer => restart_api_server(harness),
            Self::ReinstallCrd => reinstall_crd(harness),
            Self::RestartFunction => {
                harness.function.stop();
                sleep(OUTAGE);
                harness.function.start();
            }
            Self::Kill => engines.restart(harness, || {}),
            Self::Freeze => freeze(harness, engines),
            Self::Upgrade => {
                engines.mode.runs_previous_release = false;
                let new = engines.launch(harness);
                sleep(OUTAGE);
                retire(replace(&mut engines.running, new));
                harness.new_process();
            }
        }
    }
}

/// It is over when the engine has given those watches up. If it never does, the scenarios get stuck.
fn stall(harness: &Harness, plural: &str) {
    let stalled = harness.relay.watch_faults.set_flow(Some(plural), Flow::Held);
    let given_up = || poll(|| stalled.iter().all(|watch| watch.is_closed()).then_some(()));
    // The engine bears silence for as long as one poll lasts.
    if given_up().is_none() {
        given_up();
    }
}

fn gap(harness: &Harness, plural: &str, relist: Relist) {
    let (watch_faults, kind) = (&harness.relay.watch_faults, KINDS.iter().find(|kind| kind.plural == plural).unwrap());
    watch_faults.set_flow(Some(plural), Flow::Held);
    sleep(OUTAGE);
    let now = block_on(harness.relay.admin.read(&format!("{}?limit=1", kind.everywhere()))).unwrap_or_default();
    watch_faults.compact(plural, revision(&now));
    watch_faults.relists.lock().insert(plural.to_owned(), relist);
    watch_faults.set_flow(Some(plural), Flow::Cut);
}

/// The engine is shut out a little before and after, so that the direct watch misses none of its writes.
fn restart_api_server(harness: &Harness) {
    let relay = &harness.relay;
    relay.is_down.store(true, Ordering::SeqCst);
    poll(|| relay.scenarios.all().iter().all(|scenario| scenario.update(|state| state.is_current())).then_some(()));
    harness.restart_cluster();
    relay.is_down.store(false, Ordering::SeqCst);
}

fn reinstall_crd(harness: &Harness) {
    let (client, widgets) = (&harness.relay.admin.0, crd("widgets.parts.example.org"));
    for scenario in harness.relay.scenarios.all() {
        scenario.update(|state| state.has_external_deletion = true);
    }
    client.delete(&widgets);
    // A Widget that others depend on has a finalizer, which a paused or dead engine does not remove.
    crate::until("the Widgets' CRD has gone", || {
        let left = block_on(harness.relay.admin.read("/apis/parts.example.org/v1/widgets")).unwrap_or_default();
        for widget in crate::object::items(&left["items"]) {
            block_on(harness.relay.admin.force_delete(widget));
        }
        client.find(&widgets).is_none()
    });
    sleep(OUTAGE);
    client.create(&part_crd("parts.example.org", "Widget"));
}

fn freeze(harness: &Harness, engines: &mut Engines) {
    let before = leaders(harness);
    signal(&engines.running, Signal::STOP);
    let new = engines.launch(harness);
    poll(|| leaders(harness).iter().all(|leader| !before.contains(leader)).then_some(()));
    sleep(OUTAGE);
    signal(&engines.running, Signal::CONT);
    sleep(OUTAGE);
    retire(replace(&mut engines.running, new));
    harness.new_process();
}
