//! The report that the checker gives, and its JUnit form.

use crate::outcome::{CheckError, CheckResult};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;
use std::fmt;

/// A finding's detail may quote the agent, so it is cut to this length.
const MAX_DETAIL_CHARS: usize = 600;

/// How strongly the specification asks for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    /// An agent that breaks it does not conform.
    Must,
    /// An agent may have good reasons to break it.
    Should,
    /// It is the agent's choice.
    May,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The rule was seen to hold.
    Passed,
    /// The rule was seen to be broken.
    Failed,
    /// The rule could not be exercised.
    NotTested,
}

/// A request and what came back, each cut to a few thousand characters. Credentials are left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exchange {
    /// What was sent. A gRPC message is shown as JSON.
    pub request: String,
    /// The status, and the body or the events.
    pub reply: String,
}

/// One check, on the card or on one interface.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Names the check, such as `get.unknown`.
    pub id: &'static str,
    /// `card`, or a binding and its version.
    pub interface: String,
    /// The section of the specification.
    pub section: &'static str,
    /// How strongly the specification asks for it.
    pub level: Level,
    /// What should hold.
    pub rule: &'static str,
    /// Whether the rule held.
    pub verdict: Verdict,
    /// Why the check failed, or why it was not tested. `None` if it passed.
    pub detail: Option<String>,
    /// The exchanges that show a failure. It is empty for any other verdict.
    pub exchanges: Vec<Exchange>,
}

/// Something that the specification leaves open, and that a coordinator needs to know.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Habit {
    /// `dedupes`, `takesContextId`, `listsTasks` or `stopsOnCancel`.
    pub id: &'static str,
    /// The habit in words, such as "Stops on cancel".
    pub question: &'static str,
    /// Whether the agent has the habit. `None` if that could not be found out.
    pub answer: Option<bool>,
    /// What was seen.
    pub detail: String,
}

/// Everything that was found out about one agent.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The name on the agent's card. `None` if no card could be read.
    pub agent: Option<String>,
    /// Each check, in the order in which they ran.
    pub findings: Vec<Finding>,
    /// The agent's habits, as seen on the first interface that answered.
    pub habits: Vec<Habit>,
}

/// A requirement of the specification. Its fields are copied into each [`Finding`] about it.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub id: &'static str,
    pub level: Level,
    pub section: &'static str,
    pub text: &'static str,
}

impl Rule {
    /// The finding for this rule on one interface. The evidence is kept only for a failure.
    pub(crate) fn finding(
        self,
        interface: &str,
        outcome: CheckResult,
        evidence: Vec<Exchange>,
    ) -> Finding {
        let verdict = match outcome {
            Ok(()) => Verdict::Passed,
            Err(CheckError::Failed(_)) => Verdict::Failed,
            Err(CheckError::Untested(_)) => Verdict::NotTested,
        };
        let detail = outcome
            .err()
            .map(|error| format!("{:.MAX_DETAIL_CHARS$}", error.into_detail()));
        let exchanges = match verdict {
            Verdict::Failed => evidence,
            Verdict::Passed | Verdict::NotTested => Vec::new(),
        };
        Finding {
            id: self.id,
            interface: interface.into(),
            section: self.section,
            level: self.level,
            rule: self.text,
            verdict,
            detail,
            exchanges,
        }
    }
}

impl Finding {
    /// Whether it is a MUST that was seen not to hold.
    pub fn breaks_a_must(&self) -> bool {
        self.verdict == Verdict::Failed && self.level == Level::Must
    }

    /// Only a broken MUST is a JUnit failure, so that a CI build agrees with the exit status. A
    /// broken SHOULD or MAY is shown as skipped, with its cause.
    fn test_case(&self) -> TestCase {
        let mut status = match self.verdict {
            Verdict::Passed => TestCaseStatus::success(),
            _ if self.breaks_a_must() => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::skipped(),
        };
        let headline = if self.verdict == Verdict::NotTested {
            "not tested".to_owned()
        } else {
            format!("{} not met", self.level)
        };
        let detail = self.detail.as_deref().unwrap_or_default();
        status.set_message(format!("{headline}: {detail}"));
        let transcript: String = self
            .exchanges
            .iter()
            .map(|exchange| format!("{}\n\n{}\n\n", exchange.request, exchange.reply))
            .collect();
        status.set_description(transcript);

        let name = format!(
            "{} ({} {}): {}",
            self.id, self.level, self.section, self.rule
        );
        let mut case = TestCase::new(name, status);
        case.set_classname(&self.interface);
        case
    }
}

impl Report {
    /// Whether an interface answered, and no MUST was seen to be broken. This says nothing about
    /// the rules that were not tested.
    pub fn conforms(&self) -> bool {
        self.has_answered() && !self.findings.iter().any(Finding::breaks_a_must)
    }

    fn has_answered(&self) -> bool {
        self.findings.iter().any(|finding| {
            finding.id == crate::checks::REACHABLE.id && finding.verdict == Verdict::Passed
        })
    }

    /// The findings as JUnit XML, with one suite for the card and one for each interface.
    pub fn to_junit(&self) -> String {
        let mut report = quick_junit::Report::new("A2A 1.0 conformance");
        let by_interface = self.findings.chunk_by(|a, b| a.interface == b.interface);
        for findings in by_interface {
            let mut suite = TestSuite::new(&findings[0].interface);
            suite.add_test_cases(findings.iter().map(Finding::test_case));
            report.add_test_suite(suite);
        }
        if !self.has_answered() {
            let mut suite = TestSuite::new("agent");
            suite.add_test_case(TestCase::new(
                "An interface can be checked",
                TestCaseStatus::non_success(NonSuccessKind::Error),
            ));
            report.add_test_suite(suite);
        }
        report
            .to_string()
            .expect("writing to a string does not fail")
    }
}
