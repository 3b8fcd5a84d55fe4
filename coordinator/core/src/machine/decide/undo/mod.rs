//! Compensation: once a task has ended, undoes the completed work whose results it did not use.
//!
//! Folding the events works out which attempts need an undo. This module decides when each undo
//! starts ([`order`]), and whether it is safe to send at all ([`withholding`]). An undo is then
//! sent and followed like any other child.

mod order;
mod withholding;
