//! Hears of every change to a kind, for a benchmark that polling would distort.

use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{Client, RUNTIME, block_on};

const BEFORE_REOPENING: Duration = Duration::from_millis(100);

/// A watch, which ends when it is dropped.
#[must_use = "dropping it ends the watch"]
pub struct Following(JoinHandle<()>);

impl Client {
    /// Passes on each version of the objects of `like`'s kind and namespace, some perhaps twice. `hear` must not block.
    pub fn follow(&self, like: &Value, mut hear: impl FnMut(Value) + Send + 'static) -> Following {
        let (client, path) = (self.clone(), self.collection(like));
        Following(RUNTIME.spawn(async move {
            loop {
                if let Some(mut watch) = client.watch(&path).await {
                    while let Some((_, object)) = watch.next().await {
                        hear(object);
                    }
                }
                tokio::time::sleep(BEFORE_REOPENING).await;
            }
        }))
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.0.abort();
        let _ = block_on(&mut self.0);
    }
}
