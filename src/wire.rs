//! JSON, JSON-RPC frames, SSE and the protocol versions. No I/O.
