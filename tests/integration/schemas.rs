//! Postern's own messages against each version's JSON schema.
