//! Sharing one ledger with other processes: who owns a task, and who may use an agent's limits.
//!
//! | Module         | Has                                                                   |
//! |----------------|-----------------------------------------------------------------------|
//! | [`ownership`]  | Who may claim a task, and how. It applies on SQLite too               |
//! | [`polling`]    | The background loops that find orphans, commands and registry changes |
//! | [`quota`]      | This node's part of one agent's limits. It is for PostgreSQL only     |
//! | [`quota_sync`] | The loop that exchanges those quotas with the database                |

mod ownership;
mod polling;
pub(super) mod quota;
mod quota_sync;
