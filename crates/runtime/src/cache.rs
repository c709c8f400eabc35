//! Watches that are shared by kind, and the record of what each object's last pass read from them.

mod composed;
mod reads;
mod reflector;
mod store;
mod subscription;
mod watched;

pub(crate) use reads::Reads;
pub use reads::{Predicate, WatchSpec};
pub(crate) use reflector::Reflector;
pub(crate) use store::{Listener, Store, Target};
pub(crate) use subscription::{Subscription, Subscriptions};
pub use watched::Watched;
