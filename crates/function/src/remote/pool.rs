//! Which connections to a function are used, and when they are replaced.
//!
//! A connection leaves the pool only when it has failed, or when new ones have been made. So an outage of DNS, or of
//! wherever the client certificate comes from, does not touch a function that is already connected.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::CallError;

/// How long connections are used before the name is resolved again, to find new replicas.
const LIFETIME: Duration = Duration::from_secs(60);
/// How long after a renewal has begun, or failed, the next one is due.
const RENEWAL_RETRY: Duration = Duration::from_secs(10);
/// How long a failure to connect answers for everyone who asks, so that they do not each wait out the timeout.
const FAILURE_LIFETIME: Duration = Duration::from_millis(500);

/// Connections that are used in turn.
pub(super) struct Pool<C> {
    connections: Vec<Arc<C>>,
    last_used: usize,
    /// What a call is told while there is no connection.
    failure: CallError,
    renew_at: Instant,
    /// From when calls must wait for new connections, because there are none or one has just failed.
    repair_at: Option<Instant>,
}

impl<C> Pool<C> {
    pub(super) fn new(failure: CallError, now: Instant) -> Self {
        Self { connections: Vec::new(), last_used: 0, failure, renew_at: now, repair_at: Some(now) }
    }

    /// Whether a call has to connect before it picks a connection.
    pub(super) fn needs_repair(&self, now: Instant) -> bool {
        self.repair_at.is_some_and(|due| due <= now)
    }

    /// Whether the caller is the one to replace connections that work, but have grown old.
    pub(super) fn claim_renewal(&mut self, now: Instant) -> bool {
        let is_due = self.repair_at.is_none() && self.renew_at <= now;
        if is_due {
            self.renew_at = now + RENEWAL_RETRY;
        }
        is_due
    }

    /// Takes in the outcome of connecting. A success has at least one connection.
    pub(super) fn update(&mut self, outcome: Result<Vec<C>, CallError>, now: Instant) {
        match outcome {
            Ok(fresh) => {
                self.connections = fresh.into_iter().map(Arc::new).collect();
                self.renew_at = now + LIFETIME;
            }
            Err(failure) => {
                self.failure = failure;
                self.renew_at = now + RENEWAL_RETRY;
            }
        }
        self.repair_at = self.connections.is_empty().then(|| now + FAILURE_LIFETIME);
    }

    /// Removes a connection that has failed. The others may have too, as in a rollout, so a repair is due.
    pub(super) fn discard(&mut self, broken: &Arc<C>, failure: CallError, now: Instant) {
        if let Some(index) = self.connections.iter().position(|connection| Arc::ptr_eq(connection, broken)) {
            self.connections.remove(index);
            self.failure = failure;
            self.repair_at = Some(now);
        }
    }

    pub(super) fn pick(&mut self) -> Result<Arc<C>, CallError> {
        let next = (self.last_used + 1).checked_rem(self.connections.len());
        self.last_used = next.ok_or_else(|| self.failure.clone())?;
        Ok(self.connections[self.last_used].clone())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn failure(cause: &str) -> CallError {
        CallError::Unreachable { target: "f:1".into(), cause: cause.into() }
    }

    fn connected(now: Instant) -> Pool<char> {
        let mut pool = Pool::new(failure("new"), now);
        assert!(pool.needs_repair(now) && !pool.claim_renewal(now));
        pool.update(Ok(vec!['a', 'b']), now);
        pool
    }

    fn in_use(pool: &mut Pool<char>) -> String {
        BTreeSet::from_iter((0..4).map(|_| *pool.pick().unwrap())).into_iter().collect()
    }

    #[test]
    fn old_connections_serve_until_new_ones_exist() {
        let start = Instant::now();
        let (mut pool, late) = (connected(start), start + LIFETIME);
        assert!(!pool.claim_renewal(start));
        assert!(pool.claim_renewal(late) && !pool.claim_renewal(late), "one caller renews");
        assert!(!pool.needs_repair(late));

        pool.update(Err(failure("no DNS")), late);
        assert!(!pool.needs_repair(late + LIFETIME));
        assert_eq!(in_use(&mut pool), "ab");

        assert!(pool.claim_renewal(late + RENEWAL_RETRY));
        pool.update(Ok(vec!['c']), late + RENEWAL_RETRY);
        assert_eq!(in_use(&mut pool), "c");
    }

    #[test]
    fn a_failure_costs_only_the_connection_that_failed() {
        let now = Instant::now();
        let mut pool = connected(now);
        let broken = pool.pick().unwrap();
        pool.discard(&broken, failure("reset"), now);
        assert!(pool.needs_repair(now));
        pool.update(Err(failure("no DNS")), now);
        assert_eq!((*broken, in_use(&mut pool), pool.needs_repair(now + LIFETIME)), ('b', "a".into(), false));
    }

    #[test]
    fn a_late_failure_leaves_the_replacement_alone() {
        let now = Instant::now();
        let mut pool = connected(now);
        let old = pool.pick().unwrap();
        pool.update(Ok(vec![*old]), now);
        pool.discard(&old, failure("reset"), now);
        assert_eq!((pool.pick().unwrap(), pool.needs_repair(now)), (old, false));
    }

    #[test]
    fn without_a_connection_the_failure_answers_for_a_moment() {
        let now = Instant::now();
        let mut pool = Pool::<char>::new(failure("new"), now);
        pool.update(Err(failure("refused")), now);
        assert_eq!(pool.pick(), Err(failure("refused")));
        assert!(!pool.needs_repair(now) && pool.needs_repair(now + FAILURE_LIFETIME));
    }
}
