//! Finds the tokens that an agent says it used. A2A has no field for them, so frameworks put them in metadata.

use a2a_types::Metadata;
use muster_core::frameworks::USAGE_KEYS;
use muster_core::machine::Tokens;

const PLACES: [&str; 3] = ["usage", "usage_metadata", "usageMetadata"];
const INPUT: [&str; 5] = [
    "input_tokens",
    "inputTokens",
    "prompt_tokens",
    "promptTokenCount",
    "prompt_token_count",
];
const OUTPUT: [&str; 5] = [
    "output_tokens",
    "outputTokens",
    "completion_tokens",
    "candidatesTokenCount",
    "candidates_token_count",
];
/// What OpenAI counts in those, and Anthropic and Gemini apart.
const MORE_INPUT: [&str; 4] = [
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "toolUsePromptTokenCount",
    "tool_use_prompt_token_count",
];
const MORE_OUTPUT: [&str; 2] = ["thoughtsTokenCount", "thoughts_token_count"];
/// One absurd report must not swamp every sum that it is part of.
const MOST: f64 = 1e10;

pub(crate) fn reported(metadata: &Metadata) -> Option<Tokens> {
    PLACES
        .iter()
        .chain(&USAGE_KEYS)
        .filter_map(|place| metadata.get(*place))
        .find_map(|usage| {
            // Numbers that have been through protobuf are floats.
            let read = |name: &&str| {
                usage[name]
                    .as_f64()
                    .filter(|count| (0.0..=MOST).contains(count))
            };
            let count = |names: &[&str], more: &[&str]| {
                Some(names.iter().find_map(read)? + more.iter().filter_map(read).sum::<f64>())
            };
            let (input, output) = (count(&INPUT, &MORE_INPUT), count(&OUTPUT, &MORE_OUTPUT));
            input.or(output).map(|_| Tokens {
                input: input.unwrap_or(0.0) as u64,
                output: output.unwrap_or(0.0) as u64,
            })
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_framework_is_read_and_nonsense_is_not() {
        let read = |metadata| {
            reported(&serde_json::from_value(metadata).unwrap()).map(|all| (all.input, all.output))
        };
        assert_eq!(
            read(json!({"usage": {"prompt_tokens": 3, "completion_tokens": 4}})),
            Some((3, 4))
        );
        assert_eq!(
            read(json!({"adk_usage_metadata": {"promptTokenCount": 3.0}})),
            Some((3, 0))
        );
        assert_eq!(
            read(json!({"usage": {"input_tokens": 10, "cache_read_input_tokens": 900}})),
            Some((910, 0))
        );
        assert_eq!(
            read(json!({"usageMetadata": {"candidatesTokenCount": 5, "thoughtsTokenCount": 70}})),
            Some((0, 75))
        );
        assert_eq!(
            read(json!({"usage": "high", "usage_metadata": {"output_tokens": 4}})),
            Some((0, 4))
        );
        assert_eq!(
            read(json!({"usage": {"input_tokens": -1, "output_tokens": 1e300}})),
            None
        );
    }
}
