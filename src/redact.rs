//! Removes known secrets from whatever is bound for an agent, a log or the store.
