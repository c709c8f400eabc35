//! ACK's kinds, on the managed lifecycle.
