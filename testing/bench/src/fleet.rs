//! Plays the user of a fleet, and follows every composite through a watch.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use plumb_testkit::{Client, Following, Object};
use serde_json::{Value, json};

use crate::platform::{self, APP, Design, composite};
use crate::provider::{self, Provider};
use crate::table::{Cells, spread};
use crate::threads::{Watched, in_parallel};

const BETWEEN_EDITS: Duration = Duration::from_millis(100);
/// Spreads edits over the queue of a rollout.
const EDIT_STRIDE: usize = 37;

pub(crate) struct Fleet {
    client: Client,
    pub(crate) provider: Provider,
    /// The `status.text` of each composite that is Ready and up to date, by name.
    settled: Arc<Watched<HashMap<String, Value>>>,
    /// Makes each value that a sample waits for a new one.
    serial: AtomicUsize,
    _watch: Following,
}

impl Fleet {
    /// Installs the platform, with no Composition yet.
    pub(crate) fn new(client: &Client) -> Self {
        platform::install(client);
        let settled = Arc::new(Watched::<HashMap<_, _>>::default());
        let shared = settled.clone();
        let _watch = client.follow(&composite(APP, ""), move |app| {
            shared.change(|settled| match app.holds("Ready") && app.holds("UpToDate") {
                true => settled.insert(app.name().to_owned(), app["status"]["text"].clone()),
                false => settled.remove(app.name()),
            });
        });
        Self { client: client.clone(), provider: Provider::start(client), settled, serial: 1.into(), _watch }
    }

    /// Installs the platform with a Composition of this design.
    pub(crate) fn of(client: &Client, design: Design) -> Self {
        let fleet = Self::new(client);
        design.publish(client);
        fleet
    }

    /// Creates the composites with these numbers, which follow those that exist, and waits for them.
    pub(crate) fn grow(&self, numbers: Range<usize>, design: Design) {
        in_parallel(numbers.clone(), |number| self.client.create(&app(number)));
        self.await_release(numbers.end, design);
    }

    /// Publishes a revision, and waits until it has reached a fleet of this size.
    pub(crate) fn roll_out(&self, size: usize, design: Design) {
        design.publish(&self.client);
        self.await_release(size, design);
    }

    /// Waits until the composites show a release, and their children have it too.
    pub(crate) fn await_release(&self, size: usize, design @ Design { release, .. }: Design) {
        self.provider.widgets.wait("every child runs the release", |widgets| widgets.run(design, size));
        self.settled.wait("every composite shows the release", |settled| {
            settled.len() >= size && settled.values().all(|text| text == release)
        });
    }

    /// From a child's status write to its composite showing it, over some composites in turn.
    pub(crate) fn reactions(&self, size: usize, samples: usize) -> Cells {
        spread((0..samples).map(|sample| {
            let (app, first_child) = (app(sample % size), self.first_child(sample % size));
            let show = |text: &str| {
                let started = Instant::now();
                provider::report(&self.client, &first_child, text);
                self.settled.wait("the change shows", |settled| settled.get(app.name()).is_some_and(|it| it == text));
                started.elapsed()
            };
            let wait = show("moved");
            show(first_child["spec"]["release"].as_str().unwrap());
            wait
        }))
    }

    /// The times of edits, for as long as they are asked for. The first composite is left alone.
    pub(crate) fn edits(&self, size: usize) -> impl Iterator<Item = Duration> {
        (0..).map(move |sample| {
            thread::sleep(BETWEEN_EDITS);
            self.edit(1 + sample * EDIT_STRIDE % (size - 1))
        })
    }

    pub(crate) fn edits_during_rollout(&self, size: usize, design: Design) -> Cells {
        thread::scope(|scope| {
            scope.spawn(|| self.roll_out(size, design));
            // The fleet never settles while it is being edited, so the edits end with the children's.
            let is_over = || self.provider.widgets.change(|widgets| widgets.run(design, size));
            let mut edits = self.edits(size);
            spread(std::iter::successors(edits.next(), |_| if is_over() { None } else { edits.next() }))
        })
    }

    /// From an edit of a composite to the change in its first child.
    pub(crate) fn edit(&self, number: usize) -> Duration {
        let app = app(number);
        let size = self.serial.fetch_add(1, Ordering::Relaxed);
        let started = Instant::now();
        self.client.patch(&app, json!({"spec": {"size": size}}));
        self.provider
            .widgets
            .wait("the edit arrives", |widgets| widgets.first_children[app.name()]["spec"]["size"] == size);
        started.elapsed()
    }

    /// The first child of a composite.
    pub(crate) fn first_child(&self, number: usize) -> Value {
        self.provider.widgets.change(|widgets| widgets.first_children[app(number).name()].clone())
    }
}

pub(crate) fn app(number: usize) -> Value {
    composite(APP, &format!("app-{number}"))
}
