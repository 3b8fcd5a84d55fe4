//! Reads a card's authentication requirements, in the formats of A2A 1.0, 0.3 and earlier.

use crate::fields::{FieldReader, Result};
use serde_json::Value;

/// The authentication that an agent requires.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Security {
    /// A caller must satisfy any one of these. Each lists the names of the schemes that must be
    /// used together, so an empty one admits a caller with no credentials.
    pub alternatives: Vec<Vec<String>>,
}

impl Security {
    /// Whether a caller with no credentials would be refused.
    pub fn is_required(&self) -> bool {
        !self.alternatives.is_empty() && self.alternatives.iter().all(|schemes| !schemes.is_empty())
    }
}

/// In A2A 1.0 a scheme is an object with one of these keys, which gives its type.
const SCHEME_TYPE_KEYS: [&str; 5] = [
    "apiKeySecurityScheme",
    "httpAuthSecurityScheme",
    "oauth2SecurityScheme",
    "openIdConnectSecurityScheme",
    "mtlsSecurityScheme",
];

/// A malformed requirement is an error and not a warning, so that it can never be mistaken for "no
/// authentication".
pub(crate) fn read(card: &FieldReader<'_>) -> Result<Security> {
    let schemes = card.object("securitySchemes")?;
    if let Some(schemes) = &schemes {
        for name in schemes.map.keys() {
            check_scheme(schemes, name)?;
        }
    }

    let mut requirements = card.objects("securityRequirements")?;
    if card.get("security").is_some() {
        card.warn(
            "security",
            "is from A2A 0.3, and is read as `securityRequirements`",
        );
        requirements.extend(card.objects("security")?);
    }
    let mut alternatives = Vec::new();
    for requirement in requirements {
        alternatives.push(read_requirement(requirement, schemes.as_ref())?);
    }

    if let Some(legacy) = card.get("authentication")
        && !allows_anonymous_callers(legacy)
    {
        card.warn(
            "authentication",
            format!("is not an A2A 1.0 field; {legacy} is taken to ask for credentials"),
        );
        alternatives.push(vec!["authentication".to_owned()]);
    }
    Ok(Security { alternatives })
}

/// Returns the names of the schemes in one requirement. `declared` is the card's `securitySchemes`.
///
/// A2A 1.0 writes `{"schemes": {"oauth": {"list": ["read"]}}}`. OpenAPI and A2A 0.3 write
/// `{"oauth": ["read"]}`.
fn read_requirement(
    requirement: FieldReader<'_>,
    declared: Option<&FieldReader<'_>>,
) -> Result<Vec<String>> {
    let is_v1_format = requirement.get("schemes").is_some_and(Value::is_object);
    let required = if is_v1_format {
        requirement.object("schemes")?.unwrap_or(requirement)
    } else {
        requirement
    };
    for (name, scopes) in required.map {
        match scopes {
            Value::Object(_) if is_v1_format => {}
            Value::Array(_) | Value::Null => {
                required.warn(name, "is a bare list of scopes, as in OpenAPI");
            }
            other => return Err(required.type_error(name, "a list of scopes", other)),
        }
        let is_declared = declared.is_some_and(|schemes| schemes.map.contains_key(name));
        if !is_declared {
            required.warn(
                name,
                "is required, but `securitySchemes` does not describe it",
            );
        }
    }
    Ok(required.map.keys().cloned().collect())
}

/// Warns if the scheme with this name is not written as A2A 1.0 defines.
fn check_scheme(schemes: &FieldReader<'_>, name: &str) -> Result<()> {
    let Some(scheme) = schemes.object(name)? else {
        schemes.warn(name, "is null");
        return Ok(());
    };
    let is_v1_format = SCHEME_TYPE_KEYS.iter().any(|key| scheme.get(key).is_some());
    if is_v1_format {
        return Ok(());
    }
    match scheme.string("type")? {
        Some("apiKey" | "http" | "oauth2" | "openIdConnect" | "mutualTLS") => {
            schemes.warn(name, "is written as in OpenAPI, not as in A2A 1.0");
        }
        _ => schemes.warn(name, "is of a kind that A2A does not define"),
    }
    Ok(())
}

/// Whether the `authentication` field of a card from before 0.3 says that no credentials are
/// needed: `{"required": false}`, `{"schemes": ["none"]}` or `{"schemes": []}`.
fn allows_anonymous_callers(authentication: &Value) -> bool {
    let is_named_none = |scheme: &Value| {
        scheme
            .as_str()
            .is_some_and(|name| name.eq_ignore_ascii_case("none"))
    };
    let schemes = authentication["schemes"].as_array();
    let has_no_real_scheme = schemes.is_some_and(|schemes| schemes.iter().all(is_named_none));
    authentication["required"] == false || has_no_real_scheme
}
