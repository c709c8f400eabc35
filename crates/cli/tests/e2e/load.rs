//! What users keep doing while a test disturbs the control plane.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::prelude::*;

const COMPOSITES: usize = 8;
const BETWEEN_EDITS: Duration = Duration::from_millis(200);

/// Takes a step over and over for as long as `work` runs.
pub(crate) fn repeating(pause: Duration, mut step: impl FnMut() + Send, work: impl FnOnce()) {
    /// Also ends the steps when the work panics, or the scope would wait for ever.
    struct Stop<'a>(&'a AtomicBool);

    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let is_done = AtomicBool::new(false);
    scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                step();
                sleep(pause);
            }
        });
        let _stop = Stop(&is_done);
        work();
    });
}

/// Composites of [`Platform::of_function`] that are Ready, each with its ConfigMap.
pub(crate) struct Fleet<'a> {
    site: &'a Site,
    platform: &'a Platform<'a>,
    /// As they were when they first became Ready.
    apps: Vec<Value>,
    map_uids: Vec<String>,
}

impl<'a> Fleet<'a> {
    #[track_caller]
    pub(crate) fn start(site: &'a Site, platform: &'a Platform<'a>) -> Self {
        let apps = Vec::from_iter((0..COMPOSITES).map(|n| platform.apply(&format!("app-{n}"), json!({"text": "new"}))));
        let apps = apps.iter().map(|app| platform.ready(app)).collect();
        let fleet = Self { site, platform, apps, map_uids: Vec::new() };
        Self { map_uids: fleet.maps().iter().map(|map| map.uid().to_owned()).collect(), ..fleet }
    }

    /// Edits one composite after another for as long as `disturbance` runs. Every last edit must then arrive, with no
    /// child made twice and no composite unready in between.
    #[track_caller]
    pub(crate) fn edit_during(&self, disturbance: impl FnOnce()) {
        let mut apps = self.apps.iter().cycle();
        let edit = || {
            let app = self.site.get(apps.next().unwrap());
            let text = format!("{} after generation {}", app.name(), app.generation());
            self.site.patch(&app, json!({"spec": {"text": text}}));
        };
        repeating(BETWEEN_EDITS, edit, disturbance);

        let apps = Vec::from_iter(self.apps.iter().map(|app| self.platform.ready(app)));
        let maps = self.maps();
        assert_eq!(Vec::from_iter(maps.iter().map(Object::uid)), self.map_uids);
        for (app, map) in apps.iter().zip(&maps) {
            assert_eq!(map["data"]["value"], app["spec"]["text"]);
        }
        self.assert_stayed_true("Ready");
    }

    /// Waits until every child has been written again. It is for use during [`Self::edit_during`].
    #[track_caller]
    pub(crate) fn await_progress(&self) {
        for before in self.maps() {
            self.site.until(&before, "updated", |map| map["data"] != before["data"]);
        }
    }

    #[track_caller]
    pub(crate) fn assert_stayed_true(&self, condition: &str) {
        for app in &self.apps {
            self.platform.assert_stayed_true(app, condition);
        }
    }

    /// In the order of their composites, whose names theirs begin with.
    fn maps(&self) -> Vec<Value> {
        let mut maps = self.site.list(&self.site.here(config_map("")));
        maps.retain(|map| map["metadata"]["labels"]["crossplane.io/composite"].is_string());
        assert_eq!(maps.len(), COMPOSITES);
        maps
    }
}
