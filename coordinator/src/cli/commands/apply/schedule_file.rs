//! Reads the files in the `schedules/` folder of `muster apply`.
//!
//! A file is named after its schedule, and its keys are the flags of `schedules add`.

use crate::cli::client::ApiClient;
use crate::cli::input::data::InputArgs;
use crate::cli::input::files;
use muster_base::PlanName;
use muster_core::input::{DecimalMark, InputFormat};
use muster_core::plan::{Source, read_yaml};
use muster_core::schedule::{MissedPolicy, OverlapPolicy};
use muster_server::service::{AddSchedule, ErrorCode, PlanChoice, ServiceError};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `plan` and `cron`")]
struct ScheduleFile {
    plan: PlanName,
    cron: Option<String>,
    zone: Option<String>,
    every: Option<String>,
    /// A string names a file, from this file's folder. Anything else is the input itself.
    input: Option<Value>,
    input_format: Option<InputFormat>,
    input_decimal: Option<DecimalMark>,
    #[serde(default)]
    overlap: OverlapPolicy,
    #[serde(default)]
    missed: MissedPolicy,
}

/// A schedule whose input's file, if it names one, is yet to be read.
pub(super) struct PendingSchedule {
    request: AddSchedule,
    input_file: InputArgs,
}

/// Reads the schedules' inputs. A table is typed by its plan, which is one of `plans` or else stored.
pub(super) async fn read_inputs(
    api: &ApiClient,
    schedules: Vec<PendingSchedule>,
    plans: &[Source],
) -> Result<Vec<AddSchedule>, ServiceError> {
    let name_of = |source: &Source| {
        let document = read_yaml(&source.file, &source.text).ok()?;
        document["name"].as_str().map(str::to_owned)
    };
    let mut requests = Vec::new();
    let names: Vec<_> = plans.iter().map(name_of).collect();
    for PendingSchedule {
        mut request,
        input_file,
    } in schedules
    {
        let name = request.plan.to_string();
        let plan = match names.iter().position(|own| own.as_ref() == Some(&name)) {
            Some(position) => PlanChoice::Source(plans[position].clone()),
            None => PlanChoice::Name(name),
        };
        let schema = input_file.schema_of_plan(api, &plan).await?;
        request.input = input_file.read(schema.as_ref())?.or(request.input);
        requests.push(request);
    }
    Ok(requests)
}

/// Reads the files as schedules, and leaves out those that another names as its input.
pub(super) fn read_all(
    folder: &Path,
    paths: &[PathBuf],
) -> Result<Vec<PendingSchedule>, ServiceError> {
    let contents: Vec<_> = paths.iter().map(|path| read_document(path)).collect();
    let input_paths: Vec<_> = contents
        .iter()
        .flatten()
        .filter_map(|content| Some(folder.join(content["input"].as_str()?)))
        .collect();
    let mut schedules = Vec::new();
    for (path, content) in paths.iter().zip(contents) {
        if !input_paths.contains(path) {
            schedules.push(parse(folder, path, content?)?);
        }
    }
    Ok(schedules)
}

fn read_document(path: &Path) -> Result<Value, ServiceError> {
    let text = files::read_text(path)?;
    read_yaml(&path.display().to_string(), &text).map_err(|diagnostics| {
        if text.lines().any(is_cron_line_that_needs_quotes) {
            return files::unusable(path, "a cron line that starts with `*` or `@` needs quotes");
        }
        ServiceError {
            diagnostics,
            ..ErrorCode::Invalid.because("a schedule's file cannot be read")
        }
    })
}

/// YAML gives both characters a meaning of their own, and its error does not lead to the fix.
fn is_cron_line_that_needs_quotes(line: &str) -> bool {
    let value = line.strip_prefix("cron:");
    value.is_some_and(|value| value.trim_start().starts_with(['*', '@']))
}

fn parse(folder: &Path, path: &Path, content: Value) -> Result<PendingSchedule, ServiceError> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.parse().map_err(|why| files::unusable(path, why))?;
    let file: ScheduleFile =
        serde_path_to_error::deserialize(content).map_err(|why| files::unusable(path, why))?;
    let (input_path, input) = match file.input {
        Some(Value::String(input_file)) => (Some(folder.join(input_file)), None),
        inline => (None, inline),
    };
    let input_file = InputArgs {
        input: input_path,
        input_format: file.input_format,
        input_decimal: file.input_decimal,
    };
    let request = AddSchedule {
        name,
        plan: file.plan,
        cron: file.cron,
        zone: file.zone,
        every: file.every,
        input,
        overlap: file.overlap,
        missed: file.missed,
        replace: true,
    };
    Ok(PendingSchedule {
        request,
        input_file,
    })
}
