//! The versions of agents and plans: the tasks that are on each, their history, and rollbacks.

mod comparisons;
mod plan_history;
mod replacements;
mod rollbacks;
