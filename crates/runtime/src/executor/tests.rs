use std::panic::AssertUnwindSafe;
use std::sync::{Barrier, mpsc};

use futures::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

/// Runs a test on an executor of its own. The limit does not rest on that executor's timers.
fn on_executor<F: Future<Output = ()> + Send + 'static>(threads: usize, test: impl FnOnce(Arc<Executor>) -> F) {
    let executor = Executor::start(threads).unwrap();
    let (done, is_done) = mpsc::channel();
    let test = test(executor.clone());
    executor.runtime.spawn(async move {
        test.await;
        done.send(()).unwrap();
    });
    is_done.recv_timeout(Duration::from_secs(60)).expect("it failed, or was held up");
}

async fn use_a_timer_and_a_socket() {
    tokio::time::sleep(Duration::from_millis(1)).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    TcpStream::connect(listener.local_addr().unwrap()).await.unwrap().write_u8(7).await.unwrap();
    assert_eq!(listener.accept().await.unwrap().0.read_u8().await.unwrap(), 7);
}

#[test]
fn polls_that_do_not_end_hold_up_neither_io_nor_other_tasks() {
    const HOGS: usize = 20;
    for threads in [1, 3] {
        on_executor(threads, |executor| async move {
            let barrier = Arc::new(Barrier::new(HOGS + 1));
            let hog = |barrier: Arc<Barrier>| {
                executor.spawn(async move {
                    barrier.wait();
                    use_a_timer_and_a_socket().await;
                })
            };
            let hogs: Vec<_> = (0..HOGS).map(|_| hog(barrier.clone())).collect();
            executor.spawn(use_a_timer_and_a_socket()).await;
            executor.spawn(async move { barrier.wait() }).await;
            futures::future::join_all(hogs).await;
        });
    }
}

#[test]
fn endless_short_polls_leave_io_its_turns() {
    on_executor(1, |executor| async move {
        let _busy = executor.spawn(std::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            std::task::Poll::<()>::Pending
        }));
        use_a_timer_and_a_socket().await;
    });
}

#[test]
fn a_short_poll_runs_on_the_thread_that_does_the_io() {
    on_executor(1, |executor| async move {
        // A busy machine can make any poll look long, but not every one.
        while thread::current().id() != executor.spawn(async { thread::current().id() }).await {}
    });
}

#[test]
fn a_panic_reaches_whoever_awaits_the_task_and_a_dropped_task_ends() {
    on_executor(1, |executor| async move {
        let panicking: Task<()> = executor.spawn(async { panic!("a planted bug") });
        assert!(AssertUnwindSafe(panicking).catch_unwind().await.is_err());

        let (held, released) = tokio::sync::oneshot::channel::<()>();
        drop(executor.spawn(async move {
            let _held = held;
            std::future::pending::<()>().await;
        }));
        assert!(released.await.is_err());
    });
}
