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
use std::collections::HashMap;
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

impl PendingSchedule {
    /// `schema` types the input, if that is a table.
    fn read_input(mut self, schema: Option<&Value>) -> Result<AddSchedule, ServiceError> {
        self.request.input = self.input_file.read(schema)?.or(self.request.input);
        Ok(self.request)
    }
}

fn by_name(plans: &[Source]) -> HashMap<String, &Source> {
    let name_of = |source: &Source| {
        let document = read_yaml(&source.file, &source.text).ok()?;
        document["name"].as_str().map(str::to_owned)
    };
    let named = plans.iter().filter_map(|plan| Some((name_of(plan)?, plan)));
    named.collect()
}

/// Reads the schedules' inputs. A table is typed by its plan, which is one of `plans` or else stored.
pub(super) async fn read_inputs(
    api: &ApiClient,
    schedules: Vec<PendingSchedule>,
    plans: &[Source],
) -> Result<Vec<AddSchedule>, ServiceError> {
    let plans = by_name(plans);
    let mut requests = Vec::new();
    for schedule in schedules {
        let name = schedule.request.plan.to_string();
        let plan = match plans.get(&name) {
            Some(&source) => PlanChoice::Source(source.clone()),
            None => PlanChoice::Name(name),
        };
        let schema = schedule.input_file.schema_of_plan(api, &plan).await?;
        requests.push(schedule.read_input(schema.as_ref())?);
    }
    Ok(requests)
}

/// Like [`read_inputs`], with no registry. A table for a plan that is not in `plans` stays text.
pub(super) fn read_inputs_offline(
    schedules: Vec<PendingSchedule>,
    plans: &[Source],
) -> Result<Vec<AddSchedule>, ServiceError> {
    let plans = by_name(plans);
    let read = |schedule: PendingSchedule| {
        let schema = match plans.get(schedule.request.plan.as_str()) {
            Some(source) => schedule.input_file.schema_of_source(source)?,
            None => None,
        };
        schedule.read_input(schema.as_ref())
    };
    schedules.into_iter().map(read).collect()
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
