//! Splits XRDs among deployments, so that each has one writer at most, whatever the selectors say.
//!
//! A selector only says what a shard would like. What it may work on is what it *holds*, and it lists that on its own
//! Lease. To gain an XRD, it announces it there, then reads all Leases from the server, and starts only if no other
//! lists it. Of two that try at once, at least one therefore sees the other. To give one up, it lets the reconciles
//! end, and then takes it off the list. A Lease that has expired is emptied by whoever notices.
//!
//! Nothing here rests on a watch being current, or on anything that a user can edit on an XRD.

mod assignments;
mod member;
mod peers;

use std::fmt;
use std::sync::{Arc, OnceLock};

use plumb_client::{Api, Key};
use plumb_object::LabelExpression;
use tokio::runtime::Handle;
use tokio::sync::Notify;

pub use self::assignments::Duty;
pub(crate) use self::member::Member;
use crate::cache::{Listener, Query, Reflector};
use crate::{Controller, Runtime};

const LEASE_PREFIX: &str = "plumbline-shard-";

/// One deployment's part of the XRDs. Clones are the same shard.
#[derive(Clone)]
pub struct Shard(Arc<Inner>);

struct Inner {
    /// The name of the shard. The main deployment has none.
    name: Option<String>,
    selector: LabelExpression,
    main_lease: Key,
    work: OnceLock<Work>,
    /// Notified when an XRD changes.
    waker: Arc<Notify>,
}

type Start = dyn Fn(&Runtime, Key, Duty) -> Controller + Send + Sync;

struct Work {
    runtime: Runtime,
    /// Where the tasks of controllers run.
    tasks: Handle,
    xrds: Arc<Reflector>,
    start: Box<Start>,
    _listener: Listener,
}

impl Shard {
    /// What the main deployment is called in messages and metrics.
    pub const MAIN: &str = "main";

    /// Without a name, it is the main deployment: the one that holds `main_lease`, and without which no other works.
    pub fn new(name: Option<String>, selector: LabelExpression, main_lease: Key) -> Self {
        Self(Arc::new(Inner { name, selector, main_lease, work: OnceLock::new(), waker: Arc::default() }))
    }

    /// What it is called in messages and metrics.
    pub fn name(&self) -> &str {
        self.0.name.as_deref().unwrap_or(Self::MAIN)
    }

    /// Whether it also runs the controllers that are not split.
    pub fn is_main(&self) -> bool {
        self.0.name.is_none()
    }

    /// The Lease that its leader holds.
    pub fn lease(&self) -> Key {
        let main = &self.0.main_lease;
        let own = |name| Key::new(main.namespace(), &format!("{LEASE_PREFIX}{name}"));
        self.0.name.as_ref().map_or_else(|| main.clone(), own)
    }

    /// Has `start` called for each XRD that falls to this shard. All that it starts on the runtime that it is given,
    /// then or later, has ended before another shard gets that XRD.
    pub fn work_on(
        &self,
        runtime: &Runtime,
        xrds: &Api,
        start: impl Fn(&Runtime, Key, Duty) -> Controller + Send + Sync + 'static,
    ) {
        self.0.work.get_or_init(|| {
            let xrds = Reflector::of(xrds);
            let _listener = xrds.store.listen(Query::all(), self.0.waker.clone());
            Work { runtime: runtime.clone(), tasks: Handle::current(), xrds, start: Box::new(start), _listener }
        });
        self.0.waker.notify_one();
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.0.selector)
    }
}
