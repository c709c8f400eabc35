//! Calls to AWS. Every one goes through [`Aws::call`], which paces it, counts it and names it in errors.

mod error;
mod limit;
mod sessions;

use std::cell::Cell;
use std::sync::Arc;

use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use self::error::{Error, OrAbsent, Result};
pub(crate) use self::sessions::{Destination, Session, Sessions};

/// No listing of one resource's parts is anywhere near this long, so an endpoint that goes on is broken.
const MAX_PAGES: usize = 200;

tokio::task_local! {
    static CALLS: Cell<u64>;
}

/// Awaits some work, and also returns how many calls to AWS it made.
pub(crate) async fn counting_calls<T>(work: impl Future<Output = T>) -> (T, u64) {
    CALLS.scope(Cell::new(0), async { (work.await, CALLS.with(Cell::get)) }).await
}

/// A session with one region of one account.
#[derive(Clone)]
pub(crate) struct Aws {
    session: Arc<Session>,
    pub(crate) account: String,
    pub(crate) partition: String,
}

impl std::ops::Deref for Aws {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Aws {
    /// The ARN of a resource in this account and region.
    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { self.region() };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition, self.account)
    }
}

/// The error type of one of the SDK's operations.
pub(crate) trait OperationError: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static {}

impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> OperationError for E {}

impl Session {
    /// Makes a request. The SDK retries it, with backoff, if it is throttled or the connection fails.
    pub(crate) fn call<'a, T: Send + 'a, E: OperationError>(
        &'a self,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        let action = Action::of::<E>();
        let request = request.boxed();
        Box::pin(async move {
            self.before_call(action).await?;
            // Outside `counting_calls` there is no counter.
            CALLS.try_with(|calls| calls.set(calls.get() + 1)).unwrap_or_default();
            request.await.map_err(|error| self.count_error(action, Error::of_call(action, &error)))
        })
    }

    /// Follows a listing to its end. `split` takes a page apart into its items and the token of the next.
    pub(crate) async fn pages<T: Send, E: OperationError, I, F>(
        &self,
        request: impl Fn(Option<String>) -> F,
        split: impl Fn(T) -> (Option<Vec<I>>, Option<String>),
    ) -> Result<Vec<I>>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>> + Send,
    {
        let mut all = Vec::new();
        let mut token = None;
        for _ in 0..MAX_PAGES {
            let (items, next) = split(self.call(request(token)).await?);
            all.extend(items.into_iter().flatten());
            token = next.filter(|next| !next.is_empty());
            if token.is_none() {
                return Ok(all);
            }
        }
        Err(Error::retryable(format!("{} gave more than {MAX_PAGES} pages", Action::of::<E>())))
    }
}

/// An operation of AWS's API, such as `sqs:CreateQueue`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Action {
    service: &'static str,
    name: &'static str,
}

impl Action {
    /// The SDK names each error type `aws_sdk_<service>::…::<Operation>Error`, so no call has to spell itself out.
    fn of<E>() -> Self {
        let path = std::any::type_name::<E>();
        let service = path.split("::").next().unwrap_or(path).trim_start_matches("aws_sdk_");
        let name = path.rsplit("::").next().unwrap_or(path).trim_end_matches("Error");
        Self { service, name }
    }

    /// The `op_type` label of ACK's metrics.
    fn class(self) -> &'static str {
        let starts = |verbs: &[&str]| verbs.iter().any(|verb| self.name.starts_with(verb));
        if starts(&["List"]) {
            "READ_MANY"
        } else if starts(&["Get", "Describe"]) {
            "READ_ONE"
        } else if starts(&["Create", "Subscribe"]) {
            "CREATE"
        } else if starts(&["Delete", "Unsubscribe"]) {
            "DELETE"
        } else {
            "UPDATE"
        }
    }

    fn mutates(self) -> bool {
        !self.class().starts_with("READ")
    }
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.service, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_is_named_after_its_error_type() {
        let create = Action::of::<aws_sdk_sqs::operation::create_queue::CreateQueueError>();
        assert_eq!((create.to_string().as_str(), create.mutates()), ("sqs:CreateQueue", true));
        let get = Action::of::<aws_sdk_s3::operation::get_bucket_cors::GetBucketCorsError>();
        assert_eq!((get.to_string().as_str(), get.mutates()), ("s3:GetBucketCors", false));
    }
}
