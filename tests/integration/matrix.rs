//! Every client transport and era against every server transport and era.
