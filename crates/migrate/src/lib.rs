//! Moving a cluster from Crossplane and back.
