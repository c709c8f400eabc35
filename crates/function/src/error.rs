//! Why a call of a function failed.

/// Why a function gave no answer. Equal causes give equal messages, because they end up in conditions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// No connection could be made, or it broke.
    #[error("cannot reach {target}: {cause}")]
    Unreachable {
        /// The `host:port` that was tried.
        target: String,
        /// The innermost cause.
        cause: String,
    },
    /// The deadline passed.
    #[error("no answer within {0:?}")]
    Deadline(std::time::Duration),
    /// The function, or gRPC on its behalf, refused the call.
    #[error("gRPC status {code:?}: {message}")]
    Refused {
        /// The gRPC status code.
        code: tonic::Code,
        /// The gRPC status message.
        message: String,
    },
    /// The answer holds a number that the protocol rounded on the way.
    #[error(
        "{field} would be {rounded} in place of {exact}: \
         the function protocol cannot carry whole numbers beyond 2^53, so pass it as a string"
    )]
    Rounded {
        /// Where the number stands in the answer.
        field: String,
        /// The number that was sent.
        exact: i128,
        /// The number that came back.
        rounded: i128,
    },
}
