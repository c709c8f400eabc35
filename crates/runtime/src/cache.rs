//! Watches that are shared by kind, and the record of what each object's last reconcile read from them.

mod composed;
mod indexes;
mod query;
mod read_tracker;
mod reflector;
mod shared_list;
mod store;
mod subscription;
mod watched;

pub use query::Field;
pub(crate) use query::Query;
pub(crate) use read_tracker::ReadTracker;
pub use read_tracker::{Predicate, WatchSpec};
pub(crate) use reflector::Reflector;
pub(crate) use store::{Listener, Store};
pub(crate) use subscription::{Subscription, Subscriptions};
pub use watched::Watched;
