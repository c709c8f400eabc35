//! What remote and built-in functions have in common.

use async_trait::async_trait;

use crate::CallError;
use crate::protocol::{Request, Response};

/// A composition function, wherever it runs.
#[async_trait]
pub trait Function: Send + Sync {
    /// Answers one request. A function that dislikes the request returns a fatal result, not an error.
    async fn run(&self, request: &Request) -> Result<Response, CallError>;
}
