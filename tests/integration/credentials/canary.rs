//! A marker in every source.
