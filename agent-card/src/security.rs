//! Reads what a card says about authentication.

use crate::fields::{Fields, Result};
use serde_json::Value;

/// What an agent asks of its callers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Security {
    /// The ways to be let in. Each names the schemes that must be used together; an empty one needs none.
    pub alternatives: Vec<Vec<String>>,
}

impl Security {
    /// Whether a caller with no credentials would be refused.
    pub fn is_required(&self) -> bool {
        !self.alternatives.is_empty() && self.alternatives.iter().all(|schemes| !schemes.is_empty())
    }
}

const WRAPPERS: [&str; 5] = [
    "apiKeySecurityScheme",
    "httpAuthSecurityScheme",
    "oauth2SecurityScheme",
    "openIdConnectSecurityScheme",
    "mtlsSecurityScheme",
];

/// A requirement that cannot be read is a fault, so that it never passes for "no authentication".
pub(crate) fn read(card: &Fields<'_>) -> Result<Security> {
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
        let wrapped = requirement.get("schemes").is_some_and(Value::is_object);
        let named = if wrapped {
            requirement.object("schemes")?.unwrap_or(requirement)
        } else {
            requirement
        };
        for (name, scopes) in named.map {
            match scopes {
                Value::Object(_) if wrapped => {}
                Value::Array(_) | Value::Null => {
                    named.warn(name, "is a bare list of scopes, as in OpenAPI")
                }
                other => return Err(named.wrong_type(name, "a list of scopes", other)),
            }
            if !schemes
                .as_ref()
                .is_some_and(|schemes| schemes.map.contains_key(name))
            {
                named.warn(
                    name,
                    "is required, but `securitySchemes` does not describe it",
                );
            }
        }
        alternatives.push(named.map.keys().cloned().collect());
    }
    if let Some(legacy) = card
        .get("authentication")
        .filter(|legacy| !says_open(legacy))
    {
        card.warn(
            "authentication",
            format!("is not an A2A 1.0 field; {legacy} is taken to ask for credentials"),
        );
        alternatives.push(vec!["authentication".to_owned()]);
    }
    Ok(Security { alternatives })
}

fn check_scheme(schemes: &Fields<'_>, name: &str) -> Result<()> {
    let Some(scheme) = schemes.object(name)? else {
        schemes.warn(name, "is null");
        return Ok(());
    };
    if WRAPPERS.iter().all(|wrapper| scheme.get(wrapper).is_none()) {
        match scheme.text("type")? {
            Some("apiKey" | "http" | "oauth2" | "openIdConnect" | "mutualTLS") => {
                schemes.warn(name, "is written as in OpenAPI, not as in A2A 1.0");
            }
            _ => schemes.warn(name, "is of a kind that A2A does not define"),
        }
    }
    Ok(())
}

/// The ways in which a card from before 0.3 says that it is open to all.
fn says_open(authentication: &Value) -> bool {
    let is_none = |scheme: &Value| {
        scheme
            .as_str()
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("none"))
    };
    authentication["required"] == false
        || authentication["schemes"]
            .as_array()
            .is_some_and(|schemes| schemes.iter().all(is_none))
}
