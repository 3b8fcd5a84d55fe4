//! The results of `plans test` as JUnit XML, with a suite for each file of tests.

use crate::cli::output::junit::{non_success, xml_text};
use crate::cli::output::report_file::{ReportFile, unwritable};
use muster_server::service::{PlanTestResult, ServiceError};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::path::Path;

pub(super) struct Report(quick_junit::Report);

impl Report {
    pub(super) fn new() -> Self {
        Self(quick_junit::Report::new("muster plans test"))
    }

    /// A file that could not be run counts as one test with an error.
    pub(super) fn add(&mut self, file: &Path, outcome: &Result<Vec<PlanTestResult>, ServiceError>) {
        let file = xml_text(&file.display().to_string());
        let cases = match outcome {
            Ok(results) => results.iter().map(test_case).collect(),
            Err(failure) => vec![error_case(failure)],
        };
        let mut suite = TestSuite::new(file.clone());
        for mut case in cases {
            case.set_classname(file.clone());
            suite.add_test_case(case);
        }
        self.0.add_test_suite(suite);
    }

    pub(super) fn write(&self, file: ReportFile) -> Result<(), ServiceError> {
        let xml = self.0.to_string();
        let xml = xml.map_err(|error| unwritable(file.path(), error))?;
        file.write(&xml)
    }
}

fn test_case(result: &PlanTestResult) -> TestCase {
    let status = if result.passed {
        TestCaseStatus::success()
    } else {
        let story = [&result.faults[..], &result.last_events[..]].concat();
        non_success(NonSuccessKind::Failure, &result.faults.join("; "), &story)
    };
    TestCase::new(xml_text(&result.name), status)
}

fn error_case(failure: &ServiceError) -> TestCase {
    let diagnostics = failure.diagnostics.iter();
    let rendered: Vec<_> = diagnostics.map(|fault| fault.rendered.clone()).collect();
    let status = non_success(NonSuccessKind::Error, &failure.message, &rendered);
    TestCase::new("the plan and its tests can be read", status)
}
