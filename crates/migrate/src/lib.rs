//! Moving a cluster from Crossplane and back.
//!
//! [`check`] only reads. A [`Switch`] is worked out from the cluster as it stands, and consists of edits that each know
//! when they are done. No progress is stored, so running an interrupted switch again does just what is left.

mod check;
mod edit;
mod executor;
mod field_managers;
mod finding;
mod hand_back;
mod installation;
pub mod provider;
mod read;
mod step;
mod switch;
mod wait;

pub use self::check::{CheckOptions, check};
pub use self::executor::Progress;
pub use self::finding::{Finding, Findings, Level};
pub use self::installation::{runs_crossplane, runs_crossplane_rbac_manager};
pub use self::switch::{Switch, SwitchOptions};
