//! Who is asking, and what belongs to them.
