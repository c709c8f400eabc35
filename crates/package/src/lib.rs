//! The package manager: revisions, dependencies and runtimes.
