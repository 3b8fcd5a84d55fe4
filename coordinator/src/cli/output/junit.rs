//! JUnit XML, for CI: the status of a test case, and a file of any number of cases.

use super::report_file::{ReportFile, unwritable};
use muster_base::printable;
use muster_server::service::ServiceError;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

/// How many cases a [`SuiteFile`] keeps in memory.
const BATCH_SIZE: usize = 100;

/// `message` is one line, and `lines` say more.
pub(crate) fn non_success(kind: NonSuccessKind, message: &str, lines: &[String]) -> TestCaseStatus {
    described(TestCaseStatus::non_success(kind), message, lines)
}

pub(crate) fn skipped(message: &str, lines: &[String]) -> TestCaseStatus {
    described(TestCaseStatus::skipped(), message, lines)
}

fn described(mut status: TestCaseStatus, message: &str, lines: &[String]) -> TestCaseStatus {
    status.set_message(xml_text(message));
    status.set_description(xml_text(&lines.join("\n")));
    status
}

/// XML cannot hold control characters or the last two of the basic plane, even as entities.
pub(crate) fn xml_text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// A report of one suite, which takes no more memory for many cases than for few.
///
/// The counts come first in the XML, and are known last. So the cases wait in a temporary file.
pub(crate) struct SuiteFile {
    file: ReportFile,
    earlier_cases: File,
    /// It has the counts of all cases, but only those cases that are not in `earlier_cases` yet.
    suite: TestSuite,
}

impl SuiteFile {
    pub(crate) fn create(path: &Path, suite: &str) -> Result<Self, ServiceError> {
        Ok(Self {
            file: ReportFile::claim(path)?,
            earlier_cases: tempfile::tempfile().map_err(|error| unwritable(path, error))?,
            suite: TestSuite::new(xml_text(suite)),
        })
    }

    pub(crate) fn add(&mut self, name: &str, status: TestCaseStatus) -> Result<(), ServiceError> {
        let mut case = TestCase::new(xml_text(name), status);
        case.set_classname(self.suite.name.clone());
        self.suite.add_test_case(case);
        if self.suite.test_cases.len() < BATCH_SIZE {
            return Ok(());
        }
        self.take_xml()
            .and_then(|[_, cases, _]| self.earlier_cases.write_all(cases.as_bytes()))
            .map_err(|error| unwritable(self.file.path(), error))
    }

    pub(crate) fn finish(mut self) -> Result<(), ServiceError> {
        let xml = self.take_xml();
        let mut earlier_cases = self.earlier_cases;
        self.file.write_with(|file| {
            let [start, cases, end] = xml?;
            file.write_all(start.as_bytes())?;
            earlier_cases.rewind()?;
            io::copy(&mut earlier_cases, file)?;
            file.write_all((cases + &end).as_bytes())
        })
    }

    /// The report as far as its first case, the cases that are in memory, and the rest.
    fn take_xml(&mut self) -> io::Result<[String; 3]> {
        let mut report = Report::new("muster");
        report.add_test_suite(self.suite.clone());
        self.suite.test_cases.clear();
        let mut start = report.to_string().map_err(io::Error::other)?;
        // No text can look like a tag, since its `<` is escaped.
        let end = start.split_off(start.rfind("</testsuite>").unwrap_or_default());
        let cases = start.split_off(start.find("<testcase ").unwrap_or(start.len()));
        Ok([start, cases, end])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_of_several_batches_has_each_case_once_and_the_counts_of_all() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut suite = SuiteFile::create(file.path(), "plan").unwrap();
        let mut whole = TestSuite::new("plan");
        for number in 0..2 * BATCH_SIZE + 1 {
            let status = match number % 3 {
                0 => TestCaseStatus::success(),
                1 => skipped("</testsuite>", &[]),
                _ => non_success(NonSuccessKind::Failure, "no", &["<testcase ".into()]),
            };
            let mut case = TestCase::new(number.to_string(), status.clone());
            case.set_classname("plan");
            whole.add_test_case(case);
            suite.add(&number.to_string(), status).unwrap();
        }
        suite.finish().unwrap();

        let mut expected = Report::new("muster");
        expected.add_test_suite(whole);
        let written = std::fs::read_to_string(file.path()).unwrap();
        let expected = expected.to_string().unwrap();
        assert!(written.split_whitespace().eq(expected.split_whitespace()));
    }
}
