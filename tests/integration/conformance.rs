//! The official conformance suite, through Postern.
