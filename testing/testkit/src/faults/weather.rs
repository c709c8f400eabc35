//! Faults that hit every lane of a round. Each returns when it is over.

use std::mem::replace;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::engines::{Engines, leaders, retire, signal};
use super::kinds::{KINDS, revision};
use super::lab::Lab;
use super::sky::{Flow, Relist};
use crate::block_on;
use crate::manifests::{crd, part_crd};
use crate::wait::poll;

const SPELL: Duration = Duration::from_secs(3);

/// Those that name a kind do so by its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weather {
    /// Events arrive late.
    Lag(&'static str),
    /// The open watches go silent for good.
    Stall(&'static str),
    /// All watches break.
    Disconnect,
    /// Events are lost, deletions and passing states among them, and the watch cannot be resumed.
    Gap(&'static str, Relist),
    RestartApiServer,
    /// The Widgets' CRD is deleted, with all of them, and installed again.
    ReinstallCrd,
    RestartFunction,
    Kill,
    /// The leaders stand still until others have taken over, and then go on.
    Freeze,
    /// New replicas start beside the old, which are then asked to stop.
    Upgrade,
}

impl Weather {
    /// Whether the processes live through it.
    pub(super) fn is_survived(self) -> bool {
        !matches!(self, Self::Kill | Self::Freeze | Self::Upgrade)
    }

    pub(super) fn strike(self, lab: &Lab, engines: &mut Engines) {
        let sky = &lab.relay.sky;
        match self {
            Self::Lag(plural) => {
                sky.direct(Some(plural), Flow::Held);
                sleep(SPELL);
                sky.direct(Some(plural), Flow::Open);
            }
            Self::Stall(plural) => stall(lab, plural),
            Self::Disconnect => drop(sky.direct(None, Flow::Cut)),
            Self::Gap(plural, relist) => gap(lab, plural, relist),
            Self::RestartApiServer => restart_api_server(lab),
            Self::ReinstallCrd => reinstall_crd(lab),
            Self::RestartFunction => {
                lab.function.stop();
                sleep(SPELL);
                lab.function.start();
            }
            Self::Kill => engines.restart(lab, || {}),
            Self::Freeze => freeze(lab, engines),
            Self::Upgrade => {
                engines.mode.is_outdated = false;
                let new = engines.launch(lab);
                sleep(SPELL);
                retire(replace(&mut engines.running, new));
                lab.new_process();
            }
        }
    }
}

/// It is over when the engine has given those watches up. If it never does, the lanes get stuck.
fn stall(lab: &Lab, plural: &str) {
    let stalled = lab.relay.sky.direct(Some(plural), Flow::Held);
    let given_up = || poll(|| stalled.iter().all(|watch| watch.is_closed()).then_some(()));
    // The engine bears silence for as long as one poll lasts.
    given_up().or_else(given_up);
}

fn gap(lab: &Lab, plural: &str, relist: Relist) {
    let (sky, kind) = (&lab.relay.sky, KINDS.iter().find(|kind| kind.plural == plural).unwrap());
    sky.direct(Some(plural), Flow::Held);
    sleep(SPELL);
    let now = block_on(lab.relay.admin.read(&format!("{}?limit=1", kind.everywhere()))).unwrap_or_default();
    sky.compact(plural, revision(&now));
    sky.relists.lock().insert(plural.to_owned(), relist);
    sky.direct(Some(plural), Flow::Cut);
}

/// The engine is shut out a little before and after, so that the direct watch misses none of its writes.
fn restart_api_server(lab: &Lab) {
    let relay = &lab.relay;
    relay.is_down.store(true, Ordering::SeqCst);
    poll(|| relay.lanes.all().iter().all(|lane| lane.update(|state| state.is_current())).then_some(()));
    lab.restart_cluster();
    relay.is_down.store(false, Ordering::SeqCst);
}

fn reinstall_crd(lab: &Lab) {
    let (client, widgets) = (&lab.relay.admin.0, crd("widgets.parts.example.org"));
    lab.relay.lanes.all().iter().for_each(|lane| lane.update(|state| state.is_robbed = true));
    client.delete(&widgets);
    // A Widget that others depend on has a finalizer, which a paused or dead engine does not remove.
    crate::until("the Widgets' CRD has gone", || {
        let left = block_on(lab.relay.admin.read("/apis/parts.example.org/v1/widgets")).unwrap_or_default();
        crate::object::items(&left["items"]).iter().for_each(|widget| block_on(lab.relay.admin.wipe(widget)));
        client.find(&widgets).is_none()
    });
    sleep(SPELL);
    client.create(&part_crd("parts.example.org", "Widget"));
}

fn freeze(lab: &Lab, engines: &mut Engines) {
    let before = leaders(lab);
    signal(&engines.running, Signal::STOP);
    let new = engines.launch(lab);
    poll(|| leaders(lab).iter().all(|leader| !before.contains(leader)).then_some(()));
    sleep(SPELL);
    signal(&engines.running, Signal::CONT);
    sleep(SPELL);
    retire(replace(&mut engines.running, new));
    lab.new_process();
}
