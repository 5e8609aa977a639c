//! Finding ways round the proxy.
