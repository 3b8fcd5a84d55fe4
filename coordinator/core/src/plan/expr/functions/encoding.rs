//! Values to and from text: JSON, base64, and the UTF-8 of a string.

use super::Arguments;
use crate::plan::expr::Budget;
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::value::Val;
use crate::plan::json;
use a2a_types::MAX_JSON_DEPTH;
use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use std::io;

/// The standard alphabet, with or without the `=` at the end.
const BASE64_DECODER: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) fn to_bytes(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let Some(text) = args.json(0).as_str() else {
        return Ok(args.take(0));
    };
    args.budget.spend(text.len())?;
    Ok(Val::Bytes(text.as_bytes().to_vec().into()))
}

/// Base64 is what bytes become in JSON.
pub(super) fn to_base64(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    args.take(0).into_json(args.budget).map(Val::owned)
}

pub(super) fn from_base64(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    args.budget.spend(args.text(0).len())?;
    match BASE64_DECODER.decode(args.text(0)) {
        Ok(bytes) => Ok(Val::Bytes(bytes.into())),
        Err(error) => Err(format!("the text is not base64: {error}")),
    }
}

/// Charges the budget for each byte before it is kept.
struct ChargedWriter<'a> {
    bytes: Vec<u8>,
    budget: &'a Budget,
}

impl io::Write for ChargedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.budget.spend(bytes.len()).map_err(io::Error::other)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keys are sorted, so that equal values give the same text.
pub(super) fn to_json(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let mut value = args.take(0).into_json(args.budget)?;
    value.sort_all_objects();
    let mut writer = ChargedWriter {
        bytes: Vec::new(),
        budget: args.budget,
    };
    serde_json::to_writer(&mut writer, &value).map_err(|error| error.to_string())?;
    let text = String::from_utf8(writer.bytes).map_err(|error| error.to_string())?;
    Ok(Val::owned(text))
}

pub(super) fn from_json(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let text = args.text(0);
    args.budget.spend(2 * text.len())?;
    // Every key, and every value but the outermost, follows one of these.
    let separators = text.matches([',', ':', '[', '{']).count();
    args.budget.spend_on_items(separators)?;
    if a2a_types::is_text_too_deep(text.as_bytes()) {
        return Err(format!(
            "the JSON nests more than {MAX_JSON_DEPTH} levels deep"
        ));
    }
    let value =
        json::parse(text).map_err(|why| format!("the text cannot be read as JSON: {why}"))?;
    Ok(Val::owned(json::normalised(value)))
}
