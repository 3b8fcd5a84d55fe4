//! Reads a card's interfaces.
//!
//! A2A 1.0 lists them in `supportedInterfaces`. A2A 0.3 has the preferred one at the top level of
//! the card, and the others in `additionalInterfaces`. If a card has both forms, that of 1.0 wins.

use crate::fields::{FieldReader, Result};
use crate::{Binding, Interface, is_loopback};
use url::Url;

const V03_KEYS: [&str; 3] = ["url", "preferredTransport", "additionalInterfaces"];
const INTERFACE_KEYS: &[&str] = &[
    "url",
    "protocolBinding",
    "protocolVersion",
    "tenant",
    "transport",
];

pub(crate) fn read(card: &FieldReader<'_>) -> Result<Vec<Interface>> {
    let card_version = card.string("protocolVersion")?;
    let entries = card.objects("supportedInterfaces")?;
    if entries.is_empty() {
        return read_v03_interfaces(card, card_version);
    }
    for key in V03_KEYS {
        if card.get(key).is_some() {
            card.warn(
                key,
                "is from A2A 0.3, and is ignored in favour of `supportedInterfaces`",
            );
        }
    }
    entries
        .iter()
        .map(|entry| read_entry(entry, card_version))
        .collect()
}

fn read_v03_interfaces(
    card: &FieldReader<'_>,
    card_version: Option<&str>,
) -> Result<Vec<Interface>> {
    card.warn(
        "supportedInterfaces",
        "is missing, so the interface is read from `url`, as in A2A 0.3",
    );
    let protocol_binding = read_binding(card, "preferredTransport")?.unwrap_or(Binding::JsonRpc);
    let preferred = Interface {
        url: read_url(card, &protocol_binding)?,
        protocol_binding,
        protocol_version: read_version(card)?.unwrap_or_default().to_owned(),
        tenant: None,
    };
    let mut interfaces = vec![preferred];
    for entry in card.objects("additionalInterfaces")? {
        interfaces.push(read_entry(&entry, card_version)?);
    }
    Ok(interfaces)
}

/// Reads one entry of a list of interfaces. `card_version` is the card's top-level
/// `protocolVersion`, which applies if the entry has none.
fn read_entry(entry: &FieldReader<'_>, card_version: Option<&str>) -> Result<Interface> {
    entry.warn_of_unexpected_keys(INTERFACE_KEYS);
    let protocol_binding = read_entry_binding(entry)?;
    let entry_version = read_version(entry)?;
    if entry_version.is_none()
        && let Some(version) = card_version
    {
        entry.warn(
            "protocolVersion",
            format!("is missing, so the card's own `protocolVersion`, {version}, is used"),
        );
    }
    Ok(Interface {
        url: read_url(entry, &protocol_binding)?,
        protocol_binding,
        protocol_version: entry_version
            .or(card_version)
            .unwrap_or_default()
            .to_owned(),
        tenant: entry.string("tenant")?.map(str::to_owned),
    })
}

/// Reads `protocolBinding`, or else `transport`, which is its name in A2A 0.3.
fn read_entry_binding(entry: &FieldReader<'_>) -> Result<Binding> {
    if let Some(binding) = read_binding(entry, "protocolBinding")? {
        return Ok(binding);
    }
    if entry.get("transport").is_some() {
        entry.warn("transport", "is read as `protocolBinding`");
        return read_binding(entry, "transport")?
            .ok_or_else(|| entry.error("transport", "is empty"));
    }
    entry.warn(
        "protocolBinding",
        "is missing, so this interface cannot be used",
    );
    Ok(Binding::Other("an unnamed binding".into()))
}

fn read_version<'a>(fields: &FieldReader<'a>) -> Result<Option<&'a str>> {
    let version = fields.string("protocolVersion")?;
    let has_patch_number = version.is_some_and(|version| version.matches('.').count() == 2);
    if has_patch_number {
        fields.warn("protocolVersion", "has a patch number, which is ignored");
    }
    Ok(version)
}

fn read_binding(fields: &FieldReader<'_>, key: &str) -> Result<Option<Binding>> {
    let Some(name) = fields.string(key)? else {
        return Ok(None);
    };
    let binding = Binding::named(name);
    if binding.to_string() != name {
        fields.warn(key, format!("`{name}` is read as {binding}"));
    }
    Ok(Some(binding))
}

fn read_url(fields: &FieldReader<'_>, binding: &Binding) -> Result<String> {
    let url = fields.required_string("url")?;
    // A gRPC address may be a bare host and port, and that of a custom binding may be anything.
    if matches!(binding, Binding::JsonRpc | Binding::HttpJson) {
        check_http_url(fields, url)?;
    }
    Ok(url.to_owned())
}

/// Fails unless `text` is an HTTP URL, and warns if callers could not reach it, or not securely.
fn check_http_url(fields: &FieldReader<'_>, text: &str) -> Result<()> {
    let url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => {
            let problem = format!("must be an http or https URL, but is `{text}`");
            return Err(fields.error("url", problem));
        }
    };
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        fields.warn(
            "url",
            "is an address to listen on, not one to call; give the real one with `--endpoint`",
        );
    } else if is_loopback(&url) {
        fields.warn(
            "url",
            "is a loopback address, which reaches the agent only from its own machine",
        );
    } else if url.scheme() == "http" {
        fields.warn("url", "is not https, so calls travel in the clear");
    }
    Ok(())
}
