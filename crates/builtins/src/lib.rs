//! Composition functions that run in-process.
