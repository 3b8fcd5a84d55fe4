//! Reads plans' files, and tells a file from the name of a stored plan.

use super::files::{self, DOCUMENT_EXTENSIONS};
use muster_base::PlanName;
use muster_core::plan::Source;
use muster_server::service::{PlanChoice, ServiceError};
use serde_json::Value;
use std::path::Path;

/// Reads a plan, with the schema files that it names.
pub(crate) fn read(path: &Path) -> Result<Source, ServiceError> {
    let folder = match path.parent() {
        Some(folder) if folder != "" => folder,
        _ => Path::new("."),
    };
    let text = files::read_text(path)?;
    Ok(with_schemas(path.display().to_string(), text, folder))
}

/// A plan that was built from flags. Diagnostics show `flag` where they would show a file's name.
pub(crate) fn from_flag(flag: &str, plan: &Value) -> Source {
    with_schemas(flag.into(), format!("{plan:#}"), Path::new("."))
}

fn with_schemas(name: String, text: String, folder: &Path) -> Source {
    Source::gather(name, text, |schema| {
        files::read_text_or_reason(&folder.join(schema))
    })
}

/// Interprets an argument that is either a plan's file or a stored plan's name.
pub(crate) fn file_or_stored(argument: &Path) -> Result<PlanChoice, ServiceError> {
    match stored_name(argument) {
        Some(name) => Ok(PlanChoice::Name(name.to_string())),
        None => read(argument).map(PlanChoice::Source),
    }
}

/// Whether [`file_or_stored`] takes the argument for a file.
pub(crate) fn is_file(argument: &Path) -> bool {
    stored_name(argument).is_none()
}

/// An argument names a stored plan only if it is a valid name, and neither is a file nor ends as
/// one does.
fn stored_name(argument: &Path) -> Option<PlanName> {
    let has_document_extension = argument
        .extension()
        .is_some_and(|extension| DOCUMENT_EXTENSIONS.iter().any(|known| extension == *known));
    if has_document_extension || argument.is_file() {
        return None;
    }
    argument.to_str()?.parse().ok()
}
