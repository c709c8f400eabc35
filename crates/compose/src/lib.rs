//! Plans what a composite needs and judges the outcome.
