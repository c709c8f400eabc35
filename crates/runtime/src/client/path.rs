//! Reading and watching by path, for tools that act with a person's rights and cannot share the cache's watches.

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;

use super::transport::{Call, Stream};
use crate::{ApiError, Cluster};

/// The events of one watch.
pub struct WatchLines {
    stream: Stream,
    pending: BytesMut,
}

impl Cluster {
    /// The answer to a GET. The caller has escaped the path.
    pub async fn read_path(&self, path: String, accept: &'static str) -> Result<Bytes, ApiError> {
        self.transport.send(&Call { accept, ..Call::get(path) }).await
    }

    /// Opens a watch. The caller has escaped the path.
    pub async fn watch_path(&self, path: String, accept: &'static str) -> Result<WatchLines, ApiError> {
        let stream = self.transport.stream(&Call { accept, ..Call::get(path) }).await?;
        Ok(WatchLines { stream, pending: BytesMut::new() })
    }
}

impl WatchLines {
    /// The next event's JSON, or nothing once the server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let mut searched = 0;
        loop {
            if let Some(newline) = memchr::memchr(b'\n', &self.pending[searched..]) {
                return Ok(Some(self.pending.split_to(searched + newline + 1).freeze()));
            }
            searched = self.pending.len();
            let Some(frame) = self.stream.body.frame().await else { return Ok(None) };
            if let Ok(data) = frame.map_err(|error| ApiError::unanswered(&error))?.into_data() {
                self.pending.extend_from_slice(&data);
            }
        }
    }
}
