//! The controllers for Crossplane's core kinds.
