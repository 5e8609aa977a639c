//! The `callers:` section: who may ask, and what their claims map to.
