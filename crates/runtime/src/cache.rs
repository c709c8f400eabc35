//! Watches that are shared by kind, and the record of what each object's last reconcile read from them.

mod composed;
mod read_tracker;
mod reflector;
mod store;
mod subscription;
mod watched;

pub(crate) use read_tracker::ReadTracker;
pub use read_tracker::{Predicate, WatchSpec};
pub(crate) use reflector::Reflector;
pub(crate) use store::{Listener, Query, Store};
pub(crate) use subscription::{Subscription, Subscriptions};
pub use watched::Watched;
