//! Plays the provider: reports each generation of each widget as ready, with its release as its address.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use plumb_testkit::manifests::With;
use plumb_testkit::{Client, Following, Object};
use serde_json::{Value, json};

use crate::platform::{Design, ROOT, widget};
use crate::threads::{CLIENTS, Watched};

const IDENTIFIER_CHARS: usize = 24;

#[derive(Default)]
pub(crate) struct Widgets {
    /// The generation last seen of each, by name.
    pub(crate) generations: HashMap<String, i64>,
    /// The first child of each composite, by the composite's name.
    pub(crate) first_children: HashMap<String, Value>,
    /// The names of the widgets that were reported on, by release.
    pub(crate) reported: HashMap<String, HashSet<String>>,
}

pub(crate) struct Provider {
    pub(crate) widgets: Arc<Watched<Widgets>>,
    watch: Option<Following>,
    workers: Vec<JoinHandle<()>>,
}

impl Provider {
    pub(crate) fn start(client: &Client) -> Self {
        let widgets = Arc::new(Watched::<Widgets>::default());
        let (arrivals, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        let worker = |_| {
            let (client, queue, widgets) = (client.clone(), queue.clone(), widgets.clone());
            thread::spawn(move || {
                let next = || queue.lock().recv();
                while let Ok(child) = next() {
                    provide(&client, child, &widgets);
                }
            })
        };
        let workers = (0..CLIENTS).map(worker).collect();
        let shared = widgets.clone();
        let watch = client.follow(&widget(""), move |mut child| {
            child["metadata"]["managedFields"].take();
            if shared.change(|widgets| widgets.note(&child)) {
                arrivals.send(child).unwrap();
            }
        });
        Self { widgets, watch: Some(watch), workers }
    }
}

impl Widgets {
    /// Whether all the children of so many composites were reported on in this design.
    pub(crate) fn run(&self, design: Design, composites: usize) -> bool {
        self.reported.get(design.release).is_some_and(|names| names.len() >= composites * design.children)
    }

    /// Returns whether the generation is new.
    fn note(&mut self, child: &Value) -> bool {
        let is_new = self.generations.insert(child.name().to_owned(), child.generation()) != Some(child.generation());
        if is_new && child["spec"]["index"] == 0 {
            self.first_children.insert(child["metadata"]["labels"][ROOT].as_str().unwrap().to_owned(), child.clone());
        }
        is_new
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // That closes the queue, and the workers must finish before the cluster stops.
        self.watch = None;
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}

fn provide(client: &Client, child: Value, widgets: &Watched<Widgets>) {
    let release = child["spec"]["release"].as_str().unwrap();
    report(client, &child, release);
    widgets.change(|widgets| widgets.reported.entry(release.to_owned()).or_default().insert(child.name().to_owned()));
}

pub(crate) fn report(client: &Client, child: &Value, address: &str) {
    let condition = |kind, reason| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let synced = condition("Synced", "ReconcileSuccess").with(json!({"observedGeneration": child.generation()}));
    let mut status = json!({"address": address, "conditions": [condition("Ready", "Available"), synced]});
    if let Some(settings) = child["spec"]["forProvider"].as_object() {
        status["atProvider"] = settings.keys().map(|setting| (setting, identifier())).collect();
    }
    client.set_status(child, status);
}

/// Like a cloud's IDs, it is in no other child, so the cache cannot compress it.
fn identifier() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(IDENTIFIER_CHARS).collect()
}
