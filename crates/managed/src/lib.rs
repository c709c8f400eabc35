//! One lifecycle for things that live outside the cluster.
