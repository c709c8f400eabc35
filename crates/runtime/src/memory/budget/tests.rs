use futures::FutureExt;

use super::*;

/// Large claims may have 560 of it, lanes 320 and small claims, which are of up to 10, 80.
const BUDGET: usize = 640;

/// A ledger whose clock stands still.
struct Books {
    ledger: Ledger,
    now: Instant,
}

impl Books {
    fn new() -> Self {
        let now = Instant::now();
        Self { ledger: Ledger::new(BUDGET, now), now }
    }

    fn ask(&mut self, owner: Owner, bytes: usize) -> Ticket {
        let ticket = self.ledger.open(owner, Arc::default());
        self.ledger.resize(ticket, bytes, self.now);
        ticket
    }

    fn close(&mut self, ticket: Ticket) {
        self.ledger.close(ticket, self.now);
    }

    fn granted<const N: usize>(&mut self, tickets: [Ticket; N]) -> [bool; N] {
        self.ledger.admit(self.now);
        tickets.map(|ticket| self.ledger.is_granted(ticket))
    }

    /// A claim whose call is slow. It is parked if its lane is full.
    fn hang(&mut self, lane: Lane, bytes: usize) -> Ticket {
        let ticket = self.ask(0, bytes);
        assert_eq!(self.granted([ticket]), [true], "those that hang leave room to start");
        if !self.ledger.step_aside(ticket, lane) {
            self.ledger.park(ticket, lane, false, self.now);
        }
        ticket
    }
}

#[test]
fn claims_wait_in_order_and_one_beyond_the_budget_runs_alone() {
    let mut books = Books::new();
    let [first, huge, last] = [300, 5000, 100].map(|bytes| books.ask(0, bytes));
    assert_eq!(books.granted([first, huge, last]), [true, false, false]);
    books.close(first);
    assert_eq!(books.granted([huge, last]), [true, false]);
    books.close(huge);
    assert_eq!(books.granted([last]), [true]);
}

#[test]
fn claims_that_all_wait_for_more_go_on_one_at_a_time() {
    let mut books = Books::new();
    let [first, second] = [280, 280].map(|bytes| books.ask(0, bytes));
    assert!(!books.ledger.resize(second, 400, books.now));
    assert!(books.ledger.resize(first, 400, books.now));
    assert!(books.ledger.resize(first, 500, books.now));
    assert_eq!(books.granted([second]), [false]);
    books.close(first);
    assert_eq!(books.granted([second]), [true]);
}

#[test]
fn small_claims_pass_large_ones_within_their_share() {
    let mut books = Books::new();
    let large = [5000, 100].map(|bytes| books.ask(0, bytes));
    let small = [10; 9].map(|bytes| books.ask(0, bytes));
    assert_eq!(books.granted(large), [true, false]);
    assert_eq!(books.granted(small), [true, true, true, true, true, true, true, true, false]);
}

#[test]
fn what_is_shared_leaves_less_for_claims() {
    let mut books = Books::new();
    books.ledger.shared = 400;
    let claims = [100, 100].map(|bytes| books.ask(0, bytes));
    assert_eq!(books.granted(claims), [true, false]);
}

#[test]
fn those_that_hang_hold_half_and_keep_out_neither_the_healthy_nor_another_lane() {
    let mut books = Books::new();
    let hung = [100; 50].map(|bytes| books.hang(1, bytes));
    assert_eq!(books.ledger.reserved(), 300);
    let healthy = [books.ask(0, 200), books.ask(0, 10)];
    assert_eq!(books.granted(healthy), [true, true]);
    books.close(healthy[0]);
    let other_lane = [100, 100].map(|bytes| books.hang(2, bytes));
    assert_eq!(books.granted(other_lane), [true, false]);

    books.close(hung[3]);
    books.close(hung[0]);
    books.close(hung[1]);
    assert_eq!(books.granted([hung[4], hung[5], other_lane[1]]), [true, false, false]);
    books.close(other_lane[0]);
    assert_eq!(books.granted([hung[5], other_lane[1]]), [false, true], "the emptier lane goes first");
}

#[test]
fn a_claim_that_was_parked_keeps_its_place_for_its_next_slow_call() {
    let mut books = Books::new();
    let [first, second, _third] = [200; 3].map(|bytes| books.hang(1, bytes));
    books.close(first);
    assert!(books.ledger.resize(second, 1, books.now) && books.ledger.resize(second, 250, books.now));
    assert!(books.ledger.step_aside(second, 1) && books.ledger.step_aside(second, 2));
}

#[test]
fn a_controller_that_is_stuck_holds_up_only_itself() {
    let mut books = Books::new();
    let [_stuck, own] = [560, 100].map(|bytes| books.ask(1, bytes));
    let others = [books.ask(2, 100), books.ask(2, 100), books.ask(3, 100)];
    assert_eq!(books.granted(others), [false; 3]);
    books.now += PATIENCE;
    assert_eq!(books.granted(others), [true, false, false]);
    books.now += PATIENCE;
    assert_eq!(books.granted(others), [true, false, true]);
    books.now += PATIENCE;
    assert_eq!(books.granted([own]), [false]);
}

/// Each claim grows in random steps, and may hang on the way. Only those that have their room move on.
#[test]
fn whatever_claims_do_all_come_to_an_end_and_leave_nothing_reserved() {
    for seed in 0..200 {
        let (mut books, mut random) = (Books::new(), fastrand::Rng::with_seed(seed));
        let mut claims = Vec::from_iter((0..30).map(|_| (books.ask(random.usize(..3), random.usize(1..20)), 6)));
        while !claims.is_empty() {
            let able = Vec::from_iter((0..claims.len()).filter(|index| books.granted([claims[*index].0]) == [true]));
            let index = random.choice(able).unwrap_or_else(|| panic!("deadlock with seed {seed}"));
            let (ticket, steps) = claims[index];
            claims[index].1 -= 1;
            books.ledger.resume(ticket);
            let lane = random.u64(..3);
            if steps == 0 {
                books.close(ticket);
                claims.swap_remove(index);
            } else if random.bool() {
                books.ledger.resize(ticket, random.usize(1..BUDGET), books.now);
            } else if !books.ledger.step_aside(ticket, lane) {
                books.ledger.park(ticket, lane, random.bool(), books.now);
            }
        }
        assert_eq!(books.ledger.reserved(), 0);
    }
}

#[tokio::test]
async fn a_claim_that_is_dropped_wakes_the_next() {
    let gauge = Gauge::default();
    let budget = Arc::new(Budget::new(BUDGET, gauge.clone()));
    let [first, second] = [(); 2].map(|()| Claim::new(budget.clone(), &budget));
    assert!(first.resize(400) && !second.resize(300));
    let mut waiting = Box::pin(second.granted());
    assert!((&mut waiting).now_or_never().is_none());
    drop(first);
    assert!(waiting.now_or_never().is_some());
    assert_eq!(gauge.get(), 300);
}
