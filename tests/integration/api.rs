//! The API, and the command line over it.
