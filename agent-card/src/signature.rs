//! Signs cards, and verifies them (section 8.4).

use crate::canonical::{bytes, without_defaults, without_empties, without_unknown};
use crate::{AgentCard, KeyError, PublicKey, SigningKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Further ones are not looked at, since each costs several passes over the card.
const MAX_SIGNATURES: usize = 16;

/// One entry of a card's `signatures`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    protected: String,
    signature: String,
}

/// What a trusted key vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The [`PublicKey::id`] of that key.
    pub key: String,
    /// The paths of the fields that the signature does not cover, such as unknown ones and empty values.
    pub uncovered: Vec<String>,
    /// The card to go by. It lacks the unknown fields that are not covered, which anyone may have added.
    pub text: String,
}

/// Why nothing vouches for a card.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SignatureError {
    /// It has no `signatures`.
    #[error("the card is not signed")]
    Unsigned,
    /// No signature verifies. These are the keys that they name.
    #[error("no trusted key has signed the card as it is; it was altered, or is signed by another key ({})", .0.join(", "))]
    Untrusted(Vec<String>),
}

impl AgentCard {
    /// Signs the card as it is now. One with empty values gets two signatures, since the official SDKs leave those
    /// out of what they verify, and the specification does not.
    pub fn sign(&mut self, key: &SigningKey) -> Result<(), KeyError> {
        let (known, _) = without_unknown(without_defaults(json!(self)));
        let mut forms = vec![without_empties(known.clone()).0, known];
        forms.dedup();
        for form in forms {
            let [protected, _, signature] = key.sign("JOSE", &bytes(&form))?;
            self.signatures.push(Signature {
                protected,
                signature,
            });
        }
        Ok(())
    }
}

/// Verifies a card, as it was received, against the `trusted` keys alone.
pub fn verify(text: &str, trusted: &[PublicKey]) -> Result<Verified, SignatureError> {
    let mut card: Value = text
        .trim_start_matches('\u{feff}')
        .parse()
        .unwrap_or_default();
    let entries = card
        .as_object_mut()
        .and_then(|card| card.shift_remove("signatures"))
        .unwrap_or_default();
    let entries = entries
        .as_array()
        .filter(|entries| !entries.is_empty())
        .ok_or(SignatureError::Unsigned)?;
    let open = |entry| {
        let signature = Signature::deserialize(entry).ok()?;
        Some((
            jsonwebtoken::decode_header(format!("{}..", signature.protected)).ok()?,
            signature,
        ))
    };
    let signatures: Vec<_> = entries
        .iter()
        .take(MAX_SIGNATURES)
        .filter_map(open)
        .collect();
    let signer_of = |form: &Value| {
        let payload = URL_SAFE_NO_PAD.encode(bytes(form));
        trusted.iter().find(|key| {
            signatures.iter().any(
                |(
                    header,
                    Signature {
                        protected,
                        signature,
                    },
                )| {
                    let input = format!("{protected}.{payload}");
                    let holds = |key| {
                        jsonwebtoken::crypto::verify(signature, input.as_bytes(), &key, header.alg)
                    };
                    key.for_header(header)
                        .is_some_and(|key| holds(key).unwrap_or(false))
                },
            )
        })
    };

    // From the form that covers the most.
    let (known, unknown) = without_unknown(card.clone());
    let (least, empty) = without_empties(without_defaults(known.clone()));
    // The JavaScript SDK loses these when it signs a card that is in its own types.
    let mut bare = least.clone();
    bare.as_object_mut()
        .map(|card| card.shift_remove("securitySchemes"));
    let but_for_schemes = [
        unknown.clone(),
        empty.clone(),
        vec!["securitySchemes".into()],
    ]
    .concat();
    let forms = [
        (card.clone(), &card, Vec::new()),
        (without_defaults(card.clone()), &card, Vec::new()),
        (without_defaults(known.clone()), &known, unknown.clone()),
        (least, &known, [unknown, empty].concat()),
        (bare, &known, but_for_schemes),
    ];
    let verified = forms.into_iter().find_map(|(form, basis, uncovered)| {
        Some(Verified {
            key: signer_of(&form)?.id(),
            uncovered,
            text: basis.to_string(),
        })
    });
    verified.ok_or_else(|| {
        let named = signatures
            .iter()
            .filter_map(|(header, _)| Some(format!("`{:.64}`", header.kid.as_ref()?)));
        let mut named: Vec<_> = named.collect();
        named.dedup();
        SignatureError::Untrusted(if named.is_empty() {
            vec!["none is named".into()]
        } else {
            named
        })
    })
}
