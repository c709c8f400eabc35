//! Plays the user of a fleet, and follows every composite through a watch.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use plumb_testkit::{Client, Following, Object};
use serde_json::{Value, json};

use crate::platform::{self, APP, Design, composite};
use crate::provider::{self, Provider};
use crate::stage::PATIENCE;
use crate::table::{Cells, spread};

/// How many requests the user has in flight, and how many the provider has.
pub(crate) const CLIENTS: usize = 8;
const BETWEEN_EDITS: Duration = Duration::from_millis(100);
/// Spreads edits over the queue of a rollout.
const EDIT_STRIDE: usize = 37;

/// What a watch has shown, for threads that wait on it.
#[derive(Default)]
pub(crate) struct Board<T>(Mutex<T>, Condvar);

impl<T> Board<T> {
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let outcome = change(&mut self.0.lock());
        self.1.notify_all();
        outcome
    }

    pub(crate) fn wait(&self, what: &str, holds: impl Fn(&T) -> bool) {
        let waited = self.1.wait_while_for(&mut self.0.lock(), |state| !holds(state), PATIENCE);
        assert!(!waited.timed_out(), "gave up waiting until {what}");
    }
}

pub(crate) struct Fleet {
    client: Client,
    pub(crate) provider: Provider,
    /// The `status.text` of each composite that is Ready and up to date, by name.
    settled: Arc<Board<HashMap<String, Value>>>,
    /// Makes each value that a sample waits for a new one.
    serial: AtomicUsize,
    _watch: Following,
}

impl Fleet {
    /// Installs the platform, with no Composition yet.
    pub(crate) fn new(client: &Client) -> Self {
        platform::install(client);
        let settled = Arc::new(Board::<HashMap<_, _>>::default());
        let board = settled.clone();
        let _watch = client.follow(&composite(APP, ""), move |app| {
            board.change(|settled| match app.holds("Ready") && app.holds("UpToDate") {
                true => settled.insert(app.name().to_owned(), app["status"]["text"].clone()),
                false => settled.remove(app.name()),
            });
        });
        Self { client: client.clone(), provider: Provider::start(client), settled, serial: 1.into(), _watch }
    }

    /// With a Composition of this design.
    pub(crate) fn of(client: &Client, design: Design) -> Self {
        let fleet = Self::new(client);
        platform::publish(client, APP, design.templates());
        fleet
    }

    /// Creates the composites with these numbers, which follow those that exist, and waits for them.
    pub(crate) fn grow(&self, numbers: Range<usize>, design: Design) {
        in_parallel(numbers.clone(), |number| drop(self.client.create(&app(number))));
        self.await_release(numbers.end, design);
    }

    /// Publishes a revision, and waits until it has reached a fleet of this size.
    pub(crate) fn roll_out(&self, size: usize, design: Design) {
        platform::publish(&self.client, APP, design.templates());
        self.await_release(size, design);
    }

    /// The composites' word is not taken for their children.
    pub(crate) fn await_release(&self, size: usize, design @ Design { release, .. }: Design) {
        self.provider.widgets.wait("every child runs the release", |widgets| widgets.run(design, size));
        self.settled.wait("every composite shows the release", |settled| {
            settled.len() >= size && settled.values().all(|text| text == release)
        });
    }

    /// From a child's status write to its composite showing it, over some composites in turn.
    pub(crate) fn reactions(&self, size: usize, samples: usize) -> Cells {
        spread((0..samples).map(|sample| {
            let (app, lead) = (app(sample % size), self.lead(sample % size));
            let show = |text: &str| {
                let started = Instant::now();
                provider::report(&self.client, &lead, text);
                self.settled.wait("the change shows", |settled| settled.get(app.name()).is_some_and(|it| it == text));
                started.elapsed()
            };
            let wait = show("moved");
            show(lead["spec"]["release"].as_str().unwrap());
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
        let (app, size, started) = (app(number), self.serial.fetch_add(1, Ordering::Relaxed), Instant::now());
        self.client.patch(&app, json!({"spec": {"size": size}}));
        self.provider.widgets.wait("the edit arrives", |widgets| widgets.leads[app.name()]["spec"]["size"] == size);
        started.elapsed()
    }

    /// The first child of a composite.
    pub(crate) fn lead(&self, number: usize) -> Value {
        self.provider.widgets.change(|widgets| widgets.leads[app(number).name()].clone())
    }
}

pub(crate) fn app(number: usize) -> Value {
    composite(APP, &format!("app-{number}"))
}

pub(crate) fn in_parallel(numbers: Range<usize>, work: impl Fn(usize) + Sync) {
    let numbers = Mutex::new(numbers);
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| std::iter::from_fn(|| numbers.lock().next()).for_each(&work));
        }
    });
}
