//! Conducts one round: a thread for each lane's user, and this one for kills, weather and the pulse.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::engines::{Engines, Mode};
use super::function::{FATAL, HANGING, NOISY};
use super::invariants::Breach;
use super::kinds::path;
use super::lab::Lab;
use super::lane::Lane;
use super::schedule::Round;
use super::user::{Recording, User};
use super::weather::Weather;
use super::workload::app;
use crate::block_on;
use crate::manifests::With;

const GLANCE: Duration = Duration::from_millis(50);
const PULSE: Duration = Duration::from_secs(1);
/// More hang than the engine has slots.
const HOGS: [(&str, usize); 3] = [(HANGING, 24), (FATAL, 3), (NOISY, 1)];

/// The clean run of each workload, by its name.
pub(super) type Recordings = HashMap<&'static str, Recording>;

/// How one schedule went.
pub(super) struct Outcome {
    pub(super) name: String,
    pub(super) recording: Recording,
    /// The faults that hit it, weather included.
    pub(super) struck: Vec<String>,
    pub(super) breaches: Vec<Breach>,
}

impl Lab {
    /// Runs a round on processes of its own.
    pub(super) fn run(&self, round: &Round, clean: &Recordings) -> Vec<Outcome> {
        self.run_on(&mut Engines::start(self, Mode::of(round)), round, clean)
    }

    pub(super) fn run_on(&self, engines: &mut Engines, round: &Round, clean: &Recordings) -> Vec<Outcome> {
        let hogs = if round.has_hogs { self.let_hogs_in() } else { Vec::new() };
        let lanes: Vec<_> = round.schedules.iter().map(|schedule| self.relay.lanes.open(schedule)).collect();
        lanes.iter().for_each(|lane| super::packages::publish(&self.registry, lane));
        let (played, weather) = scope(|scope| {
            let user = |lane: &'_ Arc<Lane>| {
                let (lane, admin, has_hogs) = (lane.clone(), &self.relay.admin, round.has_hogs);
                scope.spawn(move || {
                    User { lane: &lane, admin, clean: clean.get(lane.schedule.workload.name), has_hogs }.play()
                })
            };
            let users: Vec<_> = lanes.iter().map(user).collect();
            let conductor = Conductor { lab: self, engines, lanes: &lanes, struck: vec![Vec::new(); lanes.len()] };
            let weather = conductor.conduct(&round.weather, || users.iter().all(|user| user.is_finished()));
            (users.into_iter().map(|user| user.join().unwrap()).collect::<Vec<_>>(), weather)
        });
        self.is_hogged.store(false, Ordering::SeqCst);
        let (log, shared) = engines.testify();
        let outcome = |((lane, (recording, mut breaches)), weather): ((&Arc<Lane>, (_, Vec<_>)), Vec<Weather>)| {
            // The log is every lane's, and one report of it is enough.
            breaches.extend(shared.iter().filter(|_| Arc::ptr_eq(lane, &lanes[0])).cloned());
            let mut struck: Vec<String> = lane.read(|state| state.struck.iter().map(|it| format!("{it:?}")).collect());
            struck.extend(weather.iter().map(|it| format!("{it:?}").split('(').next().unwrap().to_owned()));
            struck.extend(round.has_hogs.then(|| "Hogs".to_owned()));
            let outcome = Outcome { name: lane.schedule.name.clone(), recording, struck, breaches };
            self.report(&outcome, lane, &log);
            outcome
        };
        let outcomes = lanes.iter().zip(played).zip(weather).map(outcome).collect();
        self.clear_away(&lanes, &hogs);
        outcomes
    }

    fn let_hogs_in(&self) -> Vec<Value> {
        self.is_hogged.store(true, Ordering::SeqCst);
        let hog = |(text, index)| {
            let name = format!("hog-{text}-{index}-{:x}", fastrand::u32(..));
            block_on(self.relay.admin.create(&app(&name, json!({})).with(json!({"spec": {"text": text}})))).unwrap()
        };
        HOGS.into_iter().flat_map(|(text, count)| (0..count).map(move |index| (text, index))).map(hog).collect()
    }

    fn report(&self, outcome: &Outcome, lane: &Lane, log: &str) {
        if outcome.breaches.is_empty() {
            return;
        }
        let breaches: String = outcome.breaches.iter().map(|breach| format!("{breach}\n")).collect();
        let is_others = |line: &str| self.relay.lanes.named_in(line).is_some_and(|other| other.name != lane.name);
        let log: Vec<&str> = log.lines().filter(|line| !is_others(line)).collect();
        let timeline = lane.read(|state| state.trace.timeline());
        let file = self.reports.join(format!("{}.txt", outcome.name.replace('/', "_")));
        fs::write(file, format!("{breaches}\n{timeline}\n{}\n", log.join("\n"))).unwrap();
    }

    fn clear_away(&self, lanes: &[Arc<Lane>], hogs: &[Value]) {
        let left =
            lanes.iter().flat_map(|lane| lane.read(|state| state.live().into_iter().cloned().collect::<Vec<_>>()));
        let mut left: Vec<Value> = left.chain(hogs.iter().cloned()).collect();
        // Parents first, or they would make their children again.
        left.sort_by_cached_key(|object| (super::tree::role(object).len(), path(object)));
        left.iter().for_each(|object| block_on(self.relay.admin.wipe(object)));
        self.relay.lanes.close_all();
        self.relay.sky.relists.lock().clear();
        self.forget_calls();
    }
}

struct Conductor<'a> {
    lab: &'a Lab,
    engines: &'a mut Engines,
    lanes: &'a [Arc<Lane>],
    /// The weather that each lane has met.
    struck: Vec<Vec<Weather>>,
}

impl Conductor<'_> {
    fn conduct(mut self, mut forecast: &[(usize, Weather)], is_over: impl Fn() -> bool) -> Vec<Vec<Weather>> {
        let mut last_pulse = Instant::now();
        while !is_over() {
            let writes: usize = self.lanes.iter().map(|lane| lane.read(|state| state.points.len())).sum();
            if let [(due, weather), later @ ..] = forecast
                && writes >= *due
            {
                self.strike(*weather);
                (forecast, last_pulse) = (later, Instant::now());
            } else if self.is_kill_due() || self.engines.has_ended() {
                self.kill();
                last_pulse = Instant::now();
            } else if last_pulse.elapsed() >= PULSE {
                self.pulse();
                last_pulse = Instant::now();
            }
            sleep(GLANCE);
        }
        self.struck
    }

    fn strike(&mut self, weather: Weather) {
        for (lane, struck) in self.lanes.iter().zip(&mut self.struck) {
            struck.extend(lane.read(|state| !state.is_over).then_some(weather));
        }
        self.tell(&format!("WEATHER {weather:?}"));
        weather.strike(self.lab, self.engines);
        self.tell("WEATHER is over");
    }

    /// One kill serves every lane that is cut off, as nothing that the engine did since has reached any of them.
    fn is_kill_due(&self) -> bool {
        let any = |test: fn(&super::lane::State) -> bool| self.lanes.iter().any(|lane| lane.read(test));
        any(|state| state.is_cut_off) && !any(|state| state.is_heading_for_a_kill())
    }

    fn kill(&mut self) {
        self.tell("KILL");
        let lanes = self.lanes;
        self.engines.restart(self.lab, || {
            // Its last calls to AWS may still be in a socket.
            sleep(2 * GLANCE);
            lanes.iter().for_each(|lane| lane.update(|state| state.is_cut_off = false));
        });
        self.tell("RESTARTED");
    }

    /// A second has passed in which the engine and the API server were able to answer.
    fn pulse(&self) {
        self.engines.await_answers(&self.lab.http);
        let _ = block_on(self.lab.relay.admin.revision());
        let moved: Vec<bool> =
            self.lanes.iter().map(|it| it.update(|state| std::mem::take(&mut state.has_moved))).collect();
        let is_calm = !moved.contains(&true);
        for (lane, _) in self.lanes.iter().zip(moved).filter(|(_, has_moved)| !has_moved) {
            lane.update(|state| {
                if !state.is_cut_off {
                    (state.idle, state.calm) = (state.idle + 1, state.calm + usize::from(is_calm));
                }
            });
        }
    }

    fn tell(&self, note: &str) {
        for lane in self.lanes {
            lane.update(|state| {
                state.trace.note(note.to_owned());
                state.stir();
            });
        }
    }
}
