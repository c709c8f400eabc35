//! Renders, validates and tests Compositions without a cluster.
