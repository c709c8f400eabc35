//! Who holds how much of the budget, and who gets room next.
//!
//! A reconcile learns its size as it goes, so it waits for more while it holds some. Four rules keep that safe:
//!
//! 1. If no claim is *working*, which is waiting neither for room nor for something slow, the oldest gets whatever it
//!    asks for. So there is no deadlock, and a reconcile that is larger than the budget runs alone.
//! 2. Small claims have a queue and a share of their own, and never wait behind large ones.
//! 3. Claims that wait for something slow may hold half of the budget. What they wait for is their *lane*, and each
//!    lane has a little room however full the others are.
//! 4. A controller with no working claim goes first, and is let in regardless if nothing has moved for a while.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// How long working claims may stand still before another controller is let past them.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

/// The budget divided by these is the largest small claim, the share of all small claims, the share of all lanes, and
/// what one lane may always have.
const SMALL_CLAIM: usize = 64;
const SMALL_SHARE: usize = 8;
const LANES_SHARE: usize = 2;
const LANE_MINIMUM: usize = 16;

/// Names a claim. A lower one is older.
pub(super) type Ticket = u64;
/// Names a controller.
pub(super) type Owner = usize;
/// A digest of what a reconcile waits for, such as one function.
pub(crate) type Lane = u64;

pub(super) struct Ledger {
    pub(super) budget: usize,
    /// What is kept for all reconciles.
    pub(super) shared: usize,
    entries: HashMap<Ticket, Entry>,
    last_ticket: Ticket,
    small: Class,
    large: Class,
    /// The bytes of the claims in each lane that has any.
    lanes: HashMap<Lane, usize>,
    /// The claims that have given their room back, each with what it will need. Closed ones are skipped.
    parked: HashMap<Lane, VecDeque<(Ticket, usize)>>,
}

struct Entry {
    owner: Owner,
    held: usize,
    wanted: usize,
    /// It keeps its place in a lane until it is closed, so a reconcile with several slow calls is parked only once.
    lane: Option<Lane>,
    is_aside: bool,
    is_parked: bool,
    waker: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Small,
    Large,
}

/// The claims of one [`Size`].
struct Class {
    held: usize,
    /// Those that want more than they hold.
    queue: BTreeSet<Ticket>,
    /// How many are working, for each controller that has any.
    working: HashMap<Owner, usize>,
    /// When one last got room or gave it back.
    moved: Instant,
}

impl Ledger {
    pub(super) fn new(budget: usize, now: Instant) -> Self {
        let class = || Class { held: 0, queue: BTreeSet::new(), working: HashMap::new(), moved: now };
        Self {
            budget,
            shared: 0,
            entries: HashMap::new(),
            last_ticket: 0,
            small: class(),
            large: class(),
            lanes: HashMap::new(),
            parked: HashMap::new(),
        }
    }

    pub(super) fn reserved(&self) -> usize {
        self.small.held + self.large.held + self.shared
    }

    pub(super) fn open(&mut self, owner: Owner, waker: Arc<Notify>) -> Ticket {
        self.last_ticket += 1;
        let entry = Entry { owner, held: 0, wanted: 0, lane: None, is_aside: false, is_parked: false, waker };
        self.entries.insert(self.last_ticket, entry);
        self.last_ticket
    }

    pub(super) fn close(&mut self, ticket: Ticket, now: Instant) {
        self.note_movement(ticket, now);
        self.take(ticket);
    }

    pub(super) fn is_granted(&self, ticket: Ticket) -> bool {
        self.entries.get(&ticket).is_none_or(|entry| entry.held == entry.wanted && !entry.is_parked)
    }

    /// Returns whether it has that much at once.
    pub(super) fn resize(&mut self, ticket: Ticket, bytes: usize, now: Instant) -> bool {
        self.update(ticket, |entry| {
            // One that starts again in a lane will grow back to what it was given there.
            entry.wanted = if entry.lane.is_some() { bytes.max(entry.wanted) } else { bytes };
            entry.held = entry.held.min(entry.wanted);
        });
        self.admit(now);
        self.is_granted(ticket)
    }

    /// Returns whether it has a place in a lane. It stops counting as working either way.
    pub(super) fn step_aside(&mut self, ticket: Ticket, lane: Lane) -> bool {
        let Some(entry) = self.entries.get(&ticket) else { return true };
        let may_join = !self.parked.contains_key(&lane) && self.lane_has_room(lane, entry.wanted);
        let lane = entry.lane.or(may_join.then_some(lane));
        self.update(ticket, |entry| {
            entry.lane = lane;
            entry.is_aside = true;
        });
        lane.is_some()
    }

    pub(super) fn resume(&mut self, ticket: Ticket) {
        self.update(ticket, |entry| entry.is_aside = false);
    }

    /// One that `is_urgent` goes to the head of its lane's queue.
    pub(super) fn park(&mut self, ticket: Ticket, lane: Lane, is_urgent: bool, now: Instant) {
        self.note_movement(ticket, now);
        let Some(entry) = self.take(ticket) else { return };
        let queue = self.parked.entry(lane).or_default();
        queue.insert(if is_urgent { 0 } else { queue.len() }, (ticket, entry.wanted));
        self.put(ticket, Entry { held: 0, wanted: 0, lane: None, is_aside: false, is_parked: true, ..entry });
    }

    /// Gives room to all who can have it.
    pub(super) fn admit(&mut self, now: Instant) {
        while self.unpark_one() {}
        for size in [Size::Small, Size::Large] {
            while let Some(ticket) = self.next_to_admit(size, now) {
                self.note_movement(ticket, now);
                self.update(ticket, |entry| {
                    entry.held = entry.wanted;
                    entry.waker.notify_waiters();
                });
            }
        }
    }

    fn next_to_admit(&self, size: Size, now: Instant) -> Option<Ticket> {
        let class = if size == Size::Small { &self.small } else { &self.large };
        let queue = || class.queue.iter().filter_map(|ticket| Some((*ticket, self.entries.get(ticket)?)));
        let left_out = queue().find(|(_, entry)| !class.working.contains_key(&entry.owner));
        let is_overdue = left_out.is_some() && now.duration_since(class.moved) >= PATIENCE;
        let (ticket, entry) = left_out.or_else(|| queue().next())?;
        let more = entry.wanted - entry.held;
        let small_share = self.budget / SMALL_SHARE;
        let fits = match size {
            Size::Small => class.held + more <= small_share || self.reserved() + more <= self.budget,
            Size::Large => class.held + self.shared + more <= self.budget - small_share,
        };
        (fits || class.working.is_empty() || is_overdue).then_some(ticket)
    }

    fn lane_has_room(&self, lane: Lane, bytes: usize) -> bool {
        self.lanes.get(&lane).is_none_or(|own| own + bytes <= self.budget / LANE_MINIMUM)
            || self.lanes.values().sum::<usize>() + bytes <= self.budget / LANES_SHARE
    }

    /// Moves a parked claim into the emptiest lane that has room for it. Returns whether there was one.
    fn unpark_one(&mut self) -> bool {
        let firsts = self.parked.iter().filter_map(|(lane, queue)| Some((*lane, *queue.front()?)));
        let can_leave = |(lane, (ticket, bytes)): &(Lane, (Ticket, usize))| {
            !self.entries.contains_key(ticket) || self.lane_has_room(*lane, *bytes)
        };
        let next = firsts.filter(can_leave).min_by_key(|(lane, (ticket, _))| (self.lanes.get(lane), *ticket));
        let Some((lane, (ticket, bytes))) = next else { return false };
        self.parked.entry(lane).or_default().pop_front();
        self.parked.retain(|_, queue| !queue.is_empty());
        self.update(ticket, |entry| {
            entry.wanted = bytes;
            entry.lane = Some(lane);
            entry.is_parked = false;
        });
        true
    }

    fn note_movement(&mut self, ticket: Ticket, now: Instant) {
        if let Some(size) = self.entries.get(&ticket).map(|entry| self.size_of(entry)) {
            self.class_mut(size).moved = now;
        }
    }

    /// One in a lane counts as large, so that however many hang, the share of small claims stays free.
    fn size_of(&self, entry: &Entry) -> Size {
        if entry.wanted <= self.budget / SMALL_CLAIM && entry.lane.is_none() { Size::Small } else { Size::Large }
    }

    fn class_mut(&mut self, size: Size) -> &mut Class {
        if size == Size::Small { &mut self.small } else { &mut self.large }
    }

    fn update(&mut self, ticket: Ticket, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.take(ticket) {
            change(&mut entry);
            self.put(ticket, entry);
        }
    }

    /// Adds an entry, with its part in every total.
    fn put(&mut self, ticket: Ticket, entry: Entry) {
        let class = self.class_mut(self.size_of(&entry));
        class.held += entry.held;
        if entry.held < entry.wanted {
            class.queue.insert(ticket);
        }
        if entry.is_working() {
            *class.working.entry(entry.owner).or_default() += 1;
        }
        if let Some(lane) = entry.lane {
            *self.lanes.entry(lane).or_default() += entry.wanted;
        }
        self.entries.insert(ticket, entry);
    }

    /// Removes an entry, with its part in every total.
    fn take(&mut self, ticket: Ticket) -> Option<Entry> {
        let entry = self.entries.remove(&ticket)?;
        let class = self.class_mut(self.size_of(&entry));
        class.held -= entry.held;
        class.queue.remove(&ticket);
        if entry.is_working() {
            subtract(&mut class.working, entry.owner, 1);
        }
        if let Some(lane) = entry.lane {
            subtract(&mut self.lanes, lane, entry.wanted);
        }
        Some(entry)
    }
}

impl Entry {
    fn is_working(&self) -> bool {
        self.held > 0 && self.held == self.wanted && !self.is_aside
    }
}

fn subtract<K: Eq + std::hash::Hash>(totals: &mut HashMap<K, usize>, key: K, amount: usize) {
    if let Some(left) = totals.remove(&key).map(|total| total - amount).filter(|left| *left > 0) {
        totals.insert(key, left);
    }
}
