//! The fault harness: the real programs against a real API server, with everything between them going wrong.
//!
//! A *workload* is a user's script. A *schedule* is a workload with faults at chosen requests. A *scenario* is one run
//! of a schedule, on objects that carry its name. A *round* runs many scenarios at once on the same processes, and adds
//! *global faults* that hit them all. A direct watch records each scenario's *trace*, which the invariants judge.

mod admin;
mod aws_faults;
mod aws_state;
mod campaign;
mod concurrent_writes;
mod constants;
mod day_two;
mod direct_watch;
mod engines;
mod function;
mod global_faults;
mod harness;
mod invariants;
mod kinds;
mod mix;
mod neighbours;
mod packages;
mod relay;
mod round;
mod scenario;
mod schedule;
mod setup;
mod snapshot;
mod soak;
mod trace;
mod tree;
mod user;
mod watch_faults;
mod watch_state;
mod workload;

pub use campaign::{Campaign, Summary};
pub use day_two::{DayTwo, DayTwoSummary};
pub use harness::{Harness, Programs};
pub use soak::{Soak, soak};
