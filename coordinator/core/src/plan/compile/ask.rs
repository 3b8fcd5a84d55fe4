//! Compiles `ask`.

use super::Compiler;
use crate::plan::document::StepDocument;
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Template, WaitTime, Work};
use muster_base::StepName;
use serde_json::Value;

/// A question to the task's caller.
pub struct Ask {
    /// A string is asked as text, and any other value as data.
    pub question: Template,
    /// `None` waits for as long as the task may.
    pub deadline: Option<WaitTime>,
}

impl Ask {
    /// Whether a caller who was shown this question would see nothing.
    pub(crate) fn is_blank(question: &Value) -> bool {
        question.is_null() || question.as_str().is_some_and(|text| text.trim().is_empty())
    }
}

impl Compiler<'_> {
    pub(super) fn ask(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.deadline_of_wait(document, path, variables, referenced);
        let path = path.join("ask");
        let question = document.ask.take().unwrap_or_default();
        if Ask::is_blank(&question) {
            let problem = Problem::about(&path, "asks nothing");
            return self.fail(problem.help("write the question, as in `ask: Which size?`"));
        }
        let question = self.template(question, &path, variables, referenced)?;
        Some(Work::Ask(Box::new(Ask { question, deadline })))
    }
}
