//! How a reconcile waits, for room in the memory budget or for something slow, without holding up others.

use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::maybe_done;
use plumb_client::semaphore::URGENT;
use plumb_client::{Api, ApiError, Object, digest};
use plumb_status::types::RECONCILING;
use plumb_status::{Condition, Report};
use tokio::time::timeout;

use super::ReconcileContext;
use crate::cache::Reflector;
use crate::control::status_writer::WriteError;
use crate::memory::Lane;
use crate::{Predicate, ReconcileError};

/// A call that takes longer gives up its permit, and is then checked on this often.
const SLOW_CALL: Duration = Duration::from_millis(250);
/// Writes queue behind each other on a busy server, so they are given longer before they count as slow.
const SLOW_WRITES: Duration = Duration::from_millis(2800);
/// A reconcile holds its object, and usually two things of that size: a target as it is and as it should be.
const COPIES_OF_OBJECT: usize = 3;

/// What becomes of a slow call if those that wait already hold their share of the memory budget.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfCrowded {
    /// It is abandoned with its reconcile, which starts again when there is room.
    Abandon,
    /// It goes on and keeps its permit, so that its controller starts no further reconcile in its place.
    KeepPermit,
}

impl ReconcileContext {
    /// The size of the process's memory budget.
    pub fn memory_budget(&self) -> usize {
        self.shared.settings.memory_budget
    }

    /// Says how many bytes the reconcile is about to hold in all besides its own object, and waits for room.
    /// A long wait shows in the status, and an edit ends it.
    pub async fn reserve(&self, bytes: usize) -> Result<(), ReconcileError> {
        if self.claim.resize(COPIES_OF_OBJECT * self.object().tree_bytes() + bytes) {
            return Ok(());
        }
        Box::pin(async {
            match timeout(SLOW_CALL, self.claim.granted()).await {
                Ok(()) => Ok(()),
                Err(_) => self.poll_slow_call(|| "room in the memory budget".into(), self.claim.granted()).await,
            }
        })
        .await
    }

    /// Waits for room for the object itself, before its reconcile starts.
    pub(in crate::control) async fn reserve_object(&self) {
        if !self.claim.resize(COPIES_OF_OBJECT * self.object().tree_bytes()) {
            Box::pin(self.claim.granted()).await;
        }
    }

    /// Names the system that the reconcile's slow calls go to, such as one cluster. If it hangs, all that wait for it
    /// share one part of the memory budget. By default, calls are grouped by what the status would say of them.
    pub fn set_callee(&self, callee: impl Hash) {
        self.state.lock().lane = Some(digest(callee));
    }

    /// Keeps objects parsed that other reconciles are likely to read too, so that their [`Object::json`] costs nothing.
    /// It first waits for room. `reserved` is what the reconcile holds besides, as for [`ReconcileContext::reserve`].
    pub async fn parse_shared(&self, objects: &[Arc<Object>], reserved: usize) -> Result<(), ReconcileError> {
        let inputs = &self.shared.inputs;
        self.reserve(reserved + inputs.missing_bytes(objects)).await?;
        let _trees = inputs.parse(objects)?;
        // From here on the budget counts them by themselves.
        self.reserve(reserved).await
    }

    /// Every object of some kinds, from lists that the server is asked for after this call. All who ask at about the
    /// same time share those, so other objects' reconciles go ahead meanwhile, and may join.
    pub async fn list_from_server(&self, kinds: &[Api]) -> Result<Vec<Arc<Object>>, ApiError> {
        let _aside = self.step_aside(digest("lists"));
        let lists = kinds.iter().map(|api| async { Reflector::of(api).shared_list.next(api).await });
        Ok(futures::future::try_join_all(lists).await?.concat())
    }

    /// Awaits a call to something outside that is safe to abandon. If it is slow, other objects' reconciles go ahead
    /// and the status says what this one waits for. An edit to the object, or to a spec that the reconcile read, ends
    /// the wait. So does a lack of memory for so many that wait: the reconcile then starts again when there is room.
    pub async fn await_cancellable<T>(
        &self,
        what: impl Fn() -> String,
        call: impl Future<Output = T>,
    ) -> Result<T, ReconcileError> {
        self.await_call(what, call, IfCrowded::Abandon).await
    }

    /// Like [`ReconcileContext::await_cancellable`], for a call that may have effects. It is never abandoned only to be
    /// made again.
    pub async fn await_once<T>(
        &self,
        what: impl Fn() -> String,
        call: impl Future<Output = T>,
    ) -> Result<T, ReconcileError> {
        self.await_call(what, call, IfCrowded::KeepPermit).await
    }

    /// Awaits a call that changes something outside, always to the end. If it is slow, other objects' reconciles go
    /// ahead and, until the object is edited, the status says what this one waits for.
    pub async fn await_change<T>(&self, what: impl Fn() -> String, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        if let Ok(answer) = self.await_once(&what, &mut call).await {
            return answer;
        }
        let _aside = self.step_aside(self.lane_for(&what()));
        call.await
    }

    /// Awaits writes to other objects, always to the end. If they are slow, other objects' reconciles go ahead and the
    /// status says what this one waits for.
    pub async fn await_writes<T>(&self, what: &str, writes: impl Future<Output = T>) -> T {
        let mut writes = pin!(writes);
        if let Ok(answer) = timeout(SLOW_WRITES, &mut writes).await {
            return answer;
        }
        let _aside = self.step_aside(digest((&self.shared.profile.name, what)));
        tokio::join!(writes, self.show_waiting(what)).0
    }

    /// What the reconcile was waiting for, if it has just been abandoned for lack of memory.
    pub(in crate::control) fn take_abandoned_wait(&self) -> Option<String> {
        self.state.lock().abandoned_wait.take()
    }

    /// Waits, with no memory, until a reconcile that was abandoned in this wait can start again. To the user it is the
    /// same wait: it shows in the status, and an edit ends it.
    pub(in crate::control) async fn await_restart(&self, what: &str) -> Result<(), ReconcileError> {
        self.state.lock().permit = None;
        self.state.lock().patched = None;
        self.reads.unpin_all();
        self.claim.park(self.lane_for(what), URGENT.try_with(|is_urgent| *is_urgent).unwrap_or_default());
        self.poll_slow_call(|| what.to_owned(), self.claim.granted()).await
    }

    async fn await_call<T>(
        &self,
        what: impl Fn() -> String,
        call: impl Future<Output = T>,
        if_crowded: IfCrowded,
    ) -> Result<T, ReconcileError> {
        let mut call = pin!(call);
        if let Ok(answer) = timeout(SLOW_CALL, &mut call).await {
            return Ok(answer);
        }
        let aside = self.step_aside(self.lane_for(&what()));
        if !aside.has_room && if_crowded == IfCrowded::Abandon {
            self.state.lock().abandoned_wait = Some(what());
            return Err(ReconcileError::Stale);
        }
        self.poll_slow_call(what, call).await
    }

    /// Awaits a call that has taken [`SLOW_CALL`] already.
    async fn poll_slow_call<T>(
        &self,
        what: impl Fn() -> String,
        call: impl Future<Output = T>,
    ) -> Result<T, ReconcileError> {
        let mut call = pin!(maybe_done(call));
        loop {
            let edited = self.tracked.has_changed(Predicate::SpecOrMetadata) || self.reads.specs_have_changed();
            if edited || self.shared.stop.is_cancelled() {
                return Err(ReconcileError::Stale);
            }
            if self.grace_period_ends() {
                let what = what();
                let mut showing = pin!(self.show_waiting(&what));
                // The call goes on meanwhile, since it may be opening the connection that the status write needs.
                tokio::select! {
                    shown = &mut showing => shown?,
                    () = &mut call => showing.await?,
                }
            }
            drop(timeout(SLOW_CALL, &mut call).await);
            if let Some(answer) = call.as_mut().take_output() {
                return Ok(answer);
            }
        }
    }

    fn lane_for(&self, what: &str) -> Lane {
        self.state.lock().lane.unwrap_or_else(|| digest(what))
    }

    /// Counts the reconcile among those that wait and, if there is room for it there, gives its permit to the next.
    fn step_aside(&self, lane: Lane) -> Aside<'_> {
        let has_room = self.claim.step_aside(lane);
        if has_room {
            self.state.lock().permit = None;
        }
        Aside { ctx: self, has_room }
    }

    /// True once, when the slow calls of this reconcile have added up.
    fn grace_period_ends(&self) -> bool {
        let grace_period = &mut self.state.lock().grace_period;
        let left = std::mem::replace(grace_period, grace_period.saturating_sub(SLOW_CALL));
        !left.is_zero() && grace_period.is_zero()
    }

    async fn show_waiting(&self, what: &str) -> Result<(), ReconcileError> {
        let conditions = Condition::all_of(&*self.object().content()?);
        let is_shown = conditions.iter().any(|condition| condition.r#type == RECONCILING && condition.is_true());
        // Another controller's verdicts would have to be restated, and only the reconcile's own report can date them.
        let is_inherited =
            !conditions.is_empty() && conditions.iter().all(|condition| condition.observed_generation.is_none());
        if is_shown || is_inherited {
            return Ok(());
        }
        match self.status_writer().write(&Report::slow(&format!("waiting for {what}"))).await {
            Err(WriteError::Reconcile(ReconcileError::Stale)) => Err(ReconcileError::Stale),
            // Whatever kept this from being written will meet the reconcile's own report too, and is handled there.
            _ => Ok(()),
        }
    }
}

/// A reconcile counts as working again when this is dropped.
struct Aside<'a> {
    ctx: &'a ReconcileContext,
    has_room: bool,
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        self.ctx.claim.resume();
    }
}
