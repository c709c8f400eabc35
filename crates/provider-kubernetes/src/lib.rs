//! provider-kubernetes' kinds, on the managed lifecycle.
