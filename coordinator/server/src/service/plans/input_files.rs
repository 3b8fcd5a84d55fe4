//! Reads the text of an input's file, such as a table, by the input schema of its plan.

use super::stored_plan;
use crate::service::{ErrorCode, PlanChoice, PlanOps, ServiceError};
use muster_core::input::{InputError, InputText, ParsedInput};
use muster_core::plan::PlanSide;

impl PlanOps<'_> {
    pub(crate) async fn read_input(
        self,
        choice: &PlanChoice,
        file: InputText,
    ) -> Result<ParsedInput, ServiceError> {
        let plan = match choice {
            PlanChoice::Name(name) => {
                let catalogue = self.service.catalogue().refreshed().await?;
                stored_plan(&catalogue, name)?
            }
            PlanChoice::Source(source) => self.compile(source.clone()).await?.plan,
            PlanChoice::Own(_) | PlanChoice::Only => {
                return Err(ErrorCode::Invalid.because("name a stored plan, or send its source"));
            }
        };
        let read = move || file.read(plan.schema_of(PlanSide::Input));
        let parsed = self.runtime.run_blocking(read).await;
        parsed.map_err(|error| refused_input("the input", error))
    }
}

/// `file` is what the message calls the file.
pub(super) fn refused_input(file: &str, error: InputError) -> ServiceError {
    let refusal = ErrorCode::Invalid.because(format!("{file}: {error}"));
    ServiceError {
        faults: error.faults,
        ..refusal
    }
}
