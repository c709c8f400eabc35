//! Resource types, their CRDs, field paths and manifest reading.
