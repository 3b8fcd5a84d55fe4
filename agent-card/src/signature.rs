//! Signs cards, and verifies their signatures (section 8.4).
//!
//! A signature is a JWS with a detached payload, which is a canonical form of the card. The
//! specification and the official SDKs canonicalize differently, so [`verify`] tries each known
//! form, and reports which fields the matching form leaves out.

use crate::canonical::{
    PrunedCard, canonical_bytes, without_defaults, without_empty_values, without_unknown_fields,
};
use crate::{AgentCard, BYTE_ORDER_MARK, KeyError, PublicKey, SigningKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Header;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Signatures past this number are ignored, since each costs several passes over the card.
const MAX_SIGNATURES: usize = 16;

/// One entry of a card's `signatures`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The JWS header, in base64url.
    protected: String,
    signature: String,
}

/// The result of a successful [`verify`]: which key signed the card, and how much of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The [`PublicKey::id`] of the trusted key that signed the card.
    pub key: String,
    /// The paths of the fields that the signature does not cover, such as unknown fields and empty
    /// values.
    pub uncovered: Vec<String>,
    /// The card's JSON, to use instead of the text that was received. It omits any unknown fields
    /// that the signature does not cover, since anyone could have added those.
    pub text: String,
}

/// Why a card could not be verified.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SignatureError {
    /// The card has no `signatures`.
    #[error("the card is not signed")]
    Unsigned,
    /// No signature was verified by a trusted key. This holds the key ids that the signatures name.
    #[error(
        "no trusted key has signed the card as it is; \
         it was altered, or is signed by another key ({})",
        .0.join(", ")
    )]
    Untrusted(Vec<String>),
}

impl AgentCard {
    /// Signs the card's current content, and adds the result to `signatures`.
    ///
    /// A card with empty values gets two signatures, because the official SDKs leave those values
    /// out of what they verify, and the specification does not.
    pub fn sign(&mut self, key: &SigningKey) -> Result<(), KeyError> {
        let specification_form = without_unknown_fields(without_defaults(json!(self))).json;
        let sdk_form = without_empty_values(specification_form.clone()).json;
        let mut forms = vec![sdk_form, specification_form];
        forms.dedup();
        for form in forms {
            let jws = key.sign("JOSE", &canonical_bytes(&form))?;
            self.signatures.push(Signature {
                protected: jws.header,
                signature: jws.signature,
            });
        }
        Ok(())
    }
}

/// Verifies a card's text, exactly as it was received. Only the `trusted` keys are used, never one
/// that the card itself supplies.
pub fn verify(text: &str, trusted: &[PublicKey]) -> Result<Verified, SignatureError> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut card: Value = text.parse().unwrap_or_default();
    let signatures = remove_signatures(&mut card)?;

    let known_fields = without_unknown_fields(card.clone());
    for form in candidate_forms(&card, &known_fields) {
        if let Some(key) = find_signer(&form.payload, &signatures, trusted) {
            return Ok(Verified {
                key: key.id(),
                uncovered: form.uncovered,
                text: form.card_to_use.to_string(),
            });
        }
    }
    Err(SignatureError::Untrusted(quoted_key_ids(&signatures)))
}

/// A [`Signature`] with its header decoded.
struct DecodedSignature {
    header: Header,
    encoded: Signature,
}

impl DecodedSignature {
    fn decode(entry: &Value) -> Option<Self> {
        let encoded = Signature::deserialize(entry).ok()?;
        // The library decodes a header only as the first of a token's three parts.
        let header = jsonwebtoken::decode_header(format!("{}..", encoded.protected)).ok()?;
        Some(Self { header, encoded })
    }

    /// Whether this is a valid signature by `key` over `payload`, which is in base64url.
    fn is_valid(&self, payload: &str, key: &PublicKey) -> bool {
        let Some(key) = key.decoding_key_for(&self.header) else {
            return false;
        };
        let Signature {
            protected,
            signature,
        } = &self.encoded;
        let input = format!("{protected}.{payload}");
        jsonwebtoken::crypto::verify(signature, input.as_bytes(), &key, self.header.alg)
            .unwrap_or(false)
    }
}

/// Removes `signatures` from the card, and returns the entries that are well formed.
fn remove_signatures(card: &mut Value) -> Result<Vec<DecodedSignature>, SignatureError> {
    let field = card
        .as_object_mut()
        .and_then(|card| card.shift_remove("signatures"));
    match field {
        Some(Value::Array(entries)) if !entries.is_empty() => {
            let considered = entries.iter().take(MAX_SIGNATURES);
            Ok(considered.filter_map(DecodedSignature::decode).collect())
        }
        _ => Err(SignatureError::Unsigned),
    }
}

/// A form of the card that its signer may have signed.
#[derive(Clone)]
struct CandidateForm<'a> {
    payload: Value,
    /// The paths of the fields that a signature over this form does not cover.
    uncovered: Vec<String>,
    /// What becomes [`Verified::text`] if this form is the signed one.
    card_to_use: &'a Value,
}

/// The forms to try, starting with the one that covers the most. `known_fields` is `card` without
/// its unknown fields.
fn candidate_forms<'a>(card: &'a Value, known_fields: &'a PrunedCard) -> [CandidateForm<'a>; 5] {
    let as_published = CandidateForm {
        payload: card.clone(),
        uncovered: Vec::new(),
        card_to_use: card,
    };
    let specification = CandidateForm {
        payload: without_defaults(card.clone()),
        uncovered: Vec::new(),
        card_to_use: card,
    };
    let known_only = CandidateForm {
        payload: without_defaults(known_fields.json.clone()),
        uncovered: known_fields.removed.clone(),
        card_to_use: &known_fields.json,
    };
    let non_empty = without_empty_values(known_only.payload.clone());
    let sdk = CandidateForm {
        payload: non_empty.json,
        uncovered: [known_fields.removed.clone(), non_empty.removed].concat(),
        card_to_use: &known_fields.json,
    };
    // The JavaScript SDK drops `securitySchemes` when it signs a card that is in its own types.
    let mut javascript_sdk = sdk.clone();
    if let Some(fields) = javascript_sdk.payload.as_object_mut() {
        fields.shift_remove("securitySchemes");
    }
    javascript_sdk.uncovered.push("securitySchemes".into());

    [as_published, specification, known_only, sdk, javascript_sdk]
}

/// The first trusted key that made any of the signatures over `payload`.
fn find_signer<'a>(
    payload: &Value,
    signatures: &[DecodedSignature],
    trusted: &'a [PublicKey],
) -> Option<&'a PublicKey> {
    let payload = URL_SAFE_NO_PAD.encode(canonical_bytes(payload));
    trusted.iter().find(|key| {
        signatures
            .iter()
            .any(|signature| signature.is_valid(&payload, key))
    })
}

/// The ids of the keys that the signatures name, formatted for an error message.
fn quoted_key_ids(signatures: &[DecodedSignature]) -> Vec<String> {
    let mut ids: Vec<_> = signatures
        .iter()
        .filter_map(|signature| signature.header.kid.as_ref())
        .map(|id| format!("`{id:.64}`"))
        .collect();
    ids.dedup();
    if ids.is_empty() {
        ids.push("none is named".into());
    }
    ids
}
