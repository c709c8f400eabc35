//! Lists of a whole kind, each shared by all who asked for one before it began.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use plumb_client::{Api, ApiError, Object, Selector};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until};

/// The least time from the end of one list to the start of the next, in which its askers gather.
const PAUSE: Duration = Duration::from_millis(250);

type Round = OnceCell<Result<Vec<Arc<Object>>, ApiError>>;

#[derive(Default)]
pub(crate) struct SharedList {
    /// The round that has not begun, if anyone waits for one.
    gathering: Mutex<Weak<Round>>,
    /// When the last list ended. It is locked while one is under way.
    last_ended: tokio::sync::Mutex<Option<Instant>>,
}

impl SharedList {
    /// The objects that the server has at some time after this call.
    pub(crate) async fn next(&self, api: &Api) -> Result<Vec<Arc<Object>>, ApiError> {
        let round = self.join();
        // If the asker that makes the request is cancelled, another of the round makes it anew.
        let list = || async {
            let mut last_ended = self.last_ended.lock().await;
            if let Some(ended) = *last_ended {
                sleep_until(ended + PAUSE).await;
            }
            *self.gathering.lock() = Weak::new();
            let objects = api.list(&Selector::default()).await;
            *last_ended = Some(Instant::now());
            objects
        };
        round.get_or_init(list).await.clone()
    }

    fn join(&self) -> Arc<Round> {
        let mut gathering = self.gathering.lock();
        let round = gathering.upgrade().unwrap_or_default();
        *gathering = Arc::downgrade(&round);
        round
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::join_all;
    use serde_json::json;

    use super::*;
    use crate::testing::FakeServer;

    #[tokio::test]
    async fn askers_share_a_list_but_none_gets_one_that_began_before_it_asked() {
        let (server, shared) = (FakeServer::with(&["a"]).await, SharedList::default());
        let mut first = Box::pin(shared.next(&server.api));
        let early = (&mut first).now_or_never();
        assert_eq!(shared.gathering.lock().strong_count(), 0, "its list has begun, so nobody can join it");
        server.edit("b", json!({})).await;
        let finish_first = async {
            if early.is_none() {
                drop(first.await)
            }
        };
        let (lists, ()) = tokio::join!(join_all((0..20).map(|_| shared.next(&server.api))), finish_first);
        let lists = Vec::from_iter(lists.into_iter().map(Result::unwrap));
        assert!(lists.iter().all(|list| list.len() == 2 && Arc::ptr_eq(&list[0], &lists[0][0])));
    }
}
