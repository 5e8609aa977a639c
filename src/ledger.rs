//! Everything that must outlive a request.
