//! What was found.

use crate::probe::{Outcome, Stop};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;
use std::fmt;

/// How strongly the specification asks for something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    /// An agent that breaks it does not conform.
    Must,
    /// There may be reasons not to.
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
    /// It was seen to hold.
    Passed,
    /// It was seen not to.
    Failed,
    /// It could not be exercised.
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
    /// How strongly it asks.
    pub level: Level,
    /// What should hold.
    pub rule: &'static str,
    /// Whether it did.
    pub verdict: Verdict,
    /// Why not, or why it was not tested.
    pub detail: Option<String>,
    /// What shows that it failed.
    pub exchanges: Vec<Exchange>,
}

/// Something that the specification leaves open, and that a coordinator needs to know.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Habit {
    /// `dedupes`, `takesContextId`, `listsTasks` or `stopsOnCancel`.
    pub id: &'static str,
    /// The same in words.
    pub question: &'static str,
    /// `None` if it could not be found out.
    pub answer: Option<bool>,
    /// What was seen.
    pub detail: String,
}

/// Everything that was found of one agent.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The name on its card.
    pub agent: Option<String>,
    /// Each check, in the order in which they ran.
    pub findings: Vec<Finding>,
    /// As seen on the first interface that answered.
    pub habits: Vec<Habit>,
}

#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub id: &'static str,
    pub level: Level,
    pub section: &'static str,
    pub words: &'static str,
}

impl Rule {
    pub(crate) fn finding(
        self,
        interface: &str,
        outcome: Outcome,
        evidence: Vec<Exchange>,
    ) -> Finding {
        let (verdict, detail, exchanges) = match outcome {
            Ok(()) => (Verdict::Passed, None, Vec::new()),
            Err(Stop::Failed(why)) => (Verdict::Failed, Some(format!("{why:.600}")), evidence),
            Err(Stop::Untested(why)) => {
                (Verdict::NotTested, Some(format!("{why:.600}")), Vec::new())
            }
        };
        let Self {
            id,
            level,
            section,
            words: rule,
        } = self;
        Finding {
            id,
            interface: interface.into(),
            section,
            level,
            rule,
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

    /// Only a broken MUST is a failure, so that a build agrees with the exit status. A lesser one is skipped, with its
    /// cause.
    fn test_case(&self) -> TestCase {
        let mut status = match self.verdict {
            Verdict::Passed => TestCaseStatus::success(),
            _ if self.breaks_a_must() => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::skipped(),
        };
        let word = if self.verdict == Verdict::NotTested {
            "not tested".to_owned()
        } else {
            format!("{} not met", self.level)
        };
        status.set_message(format!(
            "{word}: {}",
            self.detail.as_deref().unwrap_or_default()
        ));
        status.set_description(
            self.exchanges
                .iter()
                .map(|one| format!("{}\n\n{}\n\n", one.request, one.reply))
                .collect::<String>(),
        );
        let mut case = TestCase::new(
            format!(
                "{} ({} {}): {}",
                self.id, self.level, self.section, self.rule
            ),
            status,
        );
        case.set_classname(&self.interface);
        case
    }
}

impl Report {
    /// Whether an interface answered, and no MUST was seen to be broken. That says nothing of those that were not tested.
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
        for findings in self
            .findings
            .chunk_by(|one, next| one.interface == next.interface)
        {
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
