//! The fault harness: the real programs against a real API server, with everything between them going wrong.
//!
//! A *workload* is a user's script. A *schedule* is a workload with faults at chosen requests, and runs in a *lane*: a
//! set of objects that carry its name. A *round* runs many lanes at once on the same processes, and adds the *weather*
//! that hits them all. A direct watch records each lane's *trace*, on which the invariants are checked.

mod admin;
mod campaign;
mod cloud;
mod day_two;
mod engines;
mod function;
mod invariants;
mod kinds;
mod lab;
mod lane;
mod meddling;
mod mix;
mod packages;
mod portrait;
mod relay;
mod round;
mod schedule;
mod sky;
mod soak;
mod trace;
mod tree;
mod truth;
mod user;
mod watch_state;
mod weather;
mod workload;

pub use campaign::{Campaign, Summary};
pub use day_two::{DayTwo, DayTwoSummary};
pub use engines::Programs;
pub use lab::Lab;
pub use soak::{Soak, soak};
