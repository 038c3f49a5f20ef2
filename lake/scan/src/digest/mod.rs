//! A row's digest: 128 bits over its faithful values.
