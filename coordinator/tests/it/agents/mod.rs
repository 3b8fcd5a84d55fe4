//! Working with agents, models and tools: registering them, calling them and reading their answers.

mod answers;
mod bindings;
mod credentials;
pub(crate) mod drift;
mod frameworks;
mod goals;
mod librarian;
mod manners;
pub(crate) mod mcp;
mod models;
mod modes;
mod odd_tools;
mod registry;
mod sdks;
mod signatures;
