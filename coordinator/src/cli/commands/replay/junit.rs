//! A replay's report as JUnit XML, with a test case for each task.

use super::{ReplayArgs, wording};
use crate::cli::output::junit::{SuiteFile, non_success, skipped};
use muster_server::service::{ReplayFinding, ReplayedTask, ServiceError};
use quick_junit::{NonSuccessKind, TestCaseStatus};

pub(super) struct JunitReport {
    /// `None` without `--junit`.
    file: Option<SuiteFile>,
    is_strict: bool,
}

impl JunitReport {
    pub(super) fn create(args: &ReplayArgs) -> Result<Self, ServiceError> {
        let suite = format!("replay {}", args.target.display());
        let create = |path| SuiteFile::create(path, &suite);
        Ok(Self {
            file: args.junit.as_deref().map(create).transpose()?,
            is_strict: args.strict,
        })
    }

    pub(super) fn add(&mut self, task: &ReplayedTask) -> Result<(), ServiceError> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        let status = match &task.finding {
            ReplayFinding::Same => TestCaseStatus::success(),
            ReplayFinding::Different(changes) => {
                let lines = wording::changes(changes);
                non_success(NonSuccessKind::Failure, "it would end differently", &lines)
            }
            ReplayFinding::Unjudged(gap) => {
                let cause = wording::cause(gap.cause, gap.step.as_deref());
                let message = format!("it cannot be judged: {cause}");
                let lines = wording::message_changes(gap.diff.as_ref());
                if self.is_strict {
                    non_success(NonSuccessKind::Failure, &message, &lines)
                } else {
                    skipped(&message, &lines)
                }
            }
            ReplayFinding::PassedOver { why } => {
                skipped(&format!("it is {}", wording::passed_over(*why)), &[])
            }
        };
        file.add(&format!("task {}", task.id), status)
    }

    /// `error` is why the replay as a whole shows nothing. It becomes one more test case.
    pub(super) fn finish(self, error: Option<&str>) -> Result<(), ServiceError> {
        let Some(mut file) = self.file else {
            return Ok(());
        };
        if let Some(error) = error {
            let status = non_success(NonSuccessKind::Error, error, &[]);
            file.add("the replay judges its tasks", status)?;
        }
        file.finish()
    }
}
