//! Watches, decoded event by event.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Api, ListParams, METADATA};
use crate::object::text_of;
use crate::path::escape;
use crate::transport::Request;
use crate::{ApiError, Object, ResourceVersion};

/// One open watch.
pub struct Watch {
    api: Api,
    body: Body,
    /// What has been received and not yet returned.
    buffer: BytesMut,
}

/// What a watch reports.
#[derive(Debug)]
pub enum WatchEvent {
    /// An object was added or modified.
    Changed(Arc<Object>),
    /// An object was deleted, or no longer matches.
    Deleted(Arc<Object>),
    /// Nothing has changed up to this version.
    Bookmark(ResourceVersion),
}

impl WatchEvent {
    /// The version from which another watch would go on after this event.
    pub fn version(&self) -> &ResourceVersion {
        match self {
            Self::Changed(object) | Self::Deleted(object) => object.version(),
            Self::Bookmark(version) => version,
        }
    }
}

#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Api {
    /// Watches for the changes after a version. From the empty version, it first reports every object that exists.
    /// The server ends the watch after `timeout` or, without one, when it chooses.
    pub async fn watch(
        &self,
        params: &ListParams,
        since: &ResourceVersion,
        timeout: Option<Duration>,
    ) -> Result<Watch, ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true{}{}&resourceVersion={}",
            self.collection_path(params.namespace.as_deref())?,
            params.selectors(),
            timeout.map(|timeout| format!("&timeoutSeconds={}", timeout.as_secs())).unwrap_or_default(),
            escape(&since.0),
        );
        let mut request = Request::get(path);
        if params.metadata_only || self.is_metadata_only() {
            request = request.accepting(METADATA);
        }
        let body = self.0.transport.stream(&request).await?;
        Ok(Watch { api: self.clone(), body, buffer: BytesMut::new() })
    }
}

impl Watch {
    /// The next event, or nothing once the server has ended the watch. It is safe to cancel.
    ///
    /// # Errors
    /// [`ApiError::Refused`] for an `ERROR` event, as when the version is too old to go on from.
    pub async fn next(&mut self) -> Result<Option<WatchEvent>, ApiError> {
        while let Some(line) = self.next_line().await? {
            if !line.trim_ascii().is_empty() {
                return self.decode(&text_of(&line)).map(Some);
            }
        }
        Ok(None)
    }

    async fn next_line(&mut self) -> Result<Option<BytesMut>, ApiError> {
        let mut searched = 0;
        loop {
            if let Some(newline) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                return Ok(Some(self.buffer.split_to(searched + newline + 1)));
            }
            searched = self.buffer.len();
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            if let Ok(data) = frame.map_err(|error| ApiError::unanswered(&error))?.into_data() {
                self.buffer.extend_from_slice(&data);
            }
        }
    }

    fn decode(&self, line: &str) -> Result<WatchEvent, ApiError> {
        let event: RawEvent<'_> = serde_json::from_str(line)?;
        if event.r#type == "ERROR" {
            return Err(ApiError::from_body(500, event.object.get().as_bytes()));
        }
        let object = self.api.decode_str(event.object.get())?;
        Ok(match event.r#type {
            "BOOKMARK" => WatchEvent::Bookmark(object.version().clone()),
            "DELETED" => WatchEvent::Deleted(object),
            _ => WatchEvent::Changed(object),
        })
    }
}
