//! Runs work whose cost users control, without ever letting it keep the process from its sockets and timers.
//!
//! One thread at a time is the *I/O thread*. It drives Tokio, and in between it polls [`preemptible`] tasks, in order of
//! arrival. Nearly every poll is over in microseconds, and so costs no hand-over between threads. One that outlasts
//! [`SLICE`] keeps its thread, and another thread becomes the I/O thread. From then on the kernel shares the cores
//! between that poll and all others. So no code has to know beforehand what will take long.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use async_task::{Runnable, Task};
use futures::future::Either;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

/// The longest that one poll may occupy the I/O thread.
const SLICE: Duration = Duration::from_millis(10);
/// How long short polls may follow each other before sockets and timers get a turn.
const IO_INTERVAL: Duration = Duration::from_millis(1);
/// The interpreters run on top of a reconcile's own frames. Only the part that is used takes memory.
const STACK_BYTES: usize = 8 << 20;
/// How many threads take polls from the queue, the I/O thread included.
const THREADS_VARIABLE: &str = "TOKIO_WORKER_THREADS";

static EXECUTOR: OnceLock<Arc<Executor>> = OnceLock::new();

/// Runs the whole of a program that has controllers. Tasks that are left at its end run on until the process exits.
pub fn block_on<T>(main: impl Future<Output = T>) -> io::Result<T> {
    let threads = match std::env::var(THREADS_VARIABLE) {
        Ok(count) => count.parse().map_err(|error| io::Error::other(format!("{THREADS_VARIABLE}: {error}")))?,
        Err(_) => 1,
    };
    let executor = Executor::start(threads)?;
    Ok(EXECUTOR.get_or_init(|| executor).runtime.handle().block_on(main))
}

/// Lets a task compute for as long as it likes between two awaits. It starts at once, and ends if the result is dropped.
///
/// Without [`block_on`], as in a unit test, the result is just the task.
pub(crate) fn preemptible<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> + Send {
    match EXECUTOR.get() {
        Some(executor) => Either::Left(executor.spawn(task)),
        None => Either::Right(Box::pin(task)),
    }
}

struct Executor {
    /// It has no thread of its own. The threads of its blocking pool take turns to drive it.
    runtime: Runtime,
    queue: Mutex<VecDeque<Runnable>>,
    wake_io_thread: Notify,
    wake_helper: Condvar,
    io_thread: Mutex<IoThread>,
    wake_monitor: Condvar,
}

/// What the monitor knows of the I/O thread.
#[derive(Default)]
struct IoThread {
    /// How many polls have begun on it and its predecessors.
    polls: u64,
    /// When the last of them began, unless it has ended or has lost the thread's role.
    polling_since: Option<Instant>,
    is_monitor_asleep: bool,
}

impl Executor {
    fn start(threads: usize) -> io::Result<Arc<Self>> {
        let executor = Arc::new(Self {
            runtime: Builder::new_current_thread()
                .enable_all()
                .thread_name("work")
                .thread_stack_size(STACK_BYTES)
                .build()?,
            queue: Mutex::default(),
            wake_io_thread: Notify::new(),
            wake_helper: Condvar::new(),
            io_thread: Mutex::default(),
            wake_monitor: Condvar::new(),
        });
        let monitor = executor.clone();
        thread::Builder::new().name("monitor".into()).spawn(move || monitor.monitor())?;
        for _ in 1..threads {
            let helper = executor.clone();
            thread::Builder::new().name("work".into()).stack_size(STACK_BYTES).spawn(move || helper.help())?;
        }
        executor.appoint_io_thread();
        Ok(executor)
    }

    fn spawn<T: Send + 'static>(self: &Arc<Self>, task: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let executor = self.clone();
        let schedule = move |poll| {
            executor.queue.lock().push_back(poll);
            if !executor.wake_helper.notify_one() {
                executor.wake_io_thread.notify_one();
            }
        };
        let (first_poll, task) = async_task::Builder::new().propagate_panic(true).spawn(|()| task, schedule);
        first_poll.schedule();
        task
    }

    fn appoint_io_thread(self: &Arc<Self>) {
        let executor = self.clone();
        self.runtime.spawn_blocking(move || executor.drive());
    }

    /// Acts as the I/O thread, until one poll has taken so long that another thread does.
    fn drive(&self) {
        let mut last_io = Instant::now();
        loop {
            let poll = self.runtime.block_on(self.next_poll(&mut last_io));
            let number = self.begin_poll();
            poll.run();
            let mut io_thread = self.io_thread.lock();
            if io_thread.polls != number || io_thread.polling_since.take().is_none() {
                return;
            }
        }
    }

    /// Tokio's own tasks, sockets and timers are served while this waits.
    async fn next_poll(&self, last_io: &mut Instant) -> Runnable {
        if last_io.elapsed() > IO_INTERVAL {
            // The first turn finds the sockets that are ready, and the second runs their tasks.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            *last_io = Instant::now();
        }
        loop {
            if let Some(poll) = self.queue.lock().pop_front() {
                return poll;
            }
            self.wake_io_thread.notified().await;
        }
    }

    fn begin_poll(&self) -> u64 {
        let mut io_thread = self.io_thread.lock();
        io_thread.polls += 1;
        io_thread.polling_since = Some(Instant::now());
        if std::mem::take(&mut io_thread.is_monitor_asleep) {
            self.wake_monitor.notify_one();
        }
        io_thread.polls
    }

    /// Replaces the I/O thread whenever a poll outlasts its slice. It looks once a slice, and never while all is idle.
    fn monitor(self: &Arc<Self>) {
        let mut io_thread = self.io_thread.lock();
        let mut polls_seen = 0;
        loop {
            let has_been_busy = std::mem::replace(&mut polls_seen, io_thread.polls) != io_thread.polls;
            match io_thread.polling_since {
                Some(began) if began.elapsed() >= SLICE => {
                    io_thread.polling_since = None;
                    MutexGuard::unlocked(&mut io_thread, || self.appoint_io_thread());
                }
                Some(began) => {
                    self.wake_monitor.wait_until(&mut io_thread, began + SLICE);
                }
                None if has_been_busy => {
                    self.wake_monitor.wait_for(&mut io_thread, SLICE);
                }
                None => {
                    io_thread.is_monitor_asleep = true;
                    self.wake_monitor.wait(&mut io_thread);
                }
            }
        }
    }

    /// Takes polls from the queue beside the I/O thread, for a process whose short polls alone would fill a core.
    fn help(&self) {
        let _runtime = self.runtime.enter();
        let mut queue = self.queue.lock();
        loop {
            match queue.pop_front() {
                Some(poll) => {
                    MutexGuard::unlocked(&mut queue, || poll.run());
                }
                None => self.wake_helper.wait(&mut queue),
            }
        }
    }
}
