//! Resource types, their CRDs, field paths and manifest reading.

pub mod fieldpath;
pub mod names;
#[cfg(test)]
mod testing;
