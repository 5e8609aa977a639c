//! What the record shows: its trail, a run's transcript, figures over time, and who could do what.
//! Any role may look.

pub mod attest;
mod event;
mod integrity;
mod overview;
mod trail;
mod transcript;

pub use event::{CSV_HEADER, Event};
pub use overview::Overview;
pub use trail::{Form, LAST_SEQ, Selection};
pub use transcript::After;
