//! Working with agents, models and tools: registering them, calling them and reading their answers.

mod answers;
mod bindings;
mod credentials;
mod drift;
mod frameworks;
mod goals;
mod large_files;
mod librarian;
mod limits;
mod long_streams;
pub(crate) mod mcp;
mod media_types;
mod models;
mod registry;
mod sdks;
mod signatures;
mod tool_results;
