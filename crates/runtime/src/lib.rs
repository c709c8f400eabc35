//! Watches, the cache, scheduling and the status writer.
