//! Working with agents, models and tools: registering them, calling them and reading their answers.

mod answers;
mod bindings;
mod credentials;
mod drift;
mod frameworks;
mod goals;
mod librarian;
mod limits;
pub(crate) mod mcp;
mod media_types;
mod models;
mod registry;
mod sdks;
mod signatures;
mod tool_results;
