//! Tests of reading inputs.
