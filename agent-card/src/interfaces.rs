//! Reads a card's interfaces, in the shape of 1.0, of 0.3, or of both at once.

use crate::fields::{Fields, Result};
use crate::{Binding, Interface};
use url::Url;

pub(crate) fn read(card: &Fields<'_>) -> Result<Vec<Interface>> {
    let top_version = card.text("protocolVersion")?;
    let listed = card.objects("supportedInterfaces")?;
    if !listed.is_empty() {
        for key in ["url", "preferredTransport", "additionalInterfaces"] {
            if card.get(key).is_some() {
                card.warn(
                    key,
                    "is from A2A 0.3, and is ignored in favour of `supportedInterfaces`",
                );
            }
        }
        return listed
            .iter()
            .map(|entry| listed_interface(entry, top_version))
            .collect();
    }

    card.warn(
        "supportedInterfaces",
        "is missing, so the interface is read from `url`, as in A2A 0.3",
    );
    let protocol_binding = binding(card, "preferredTransport")?.unwrap_or(Binding::JsonRpc);
    let mut interfaces = vec![Interface {
        url: address(card, &protocol_binding)?,
        protocol_binding,
        protocol_version: version(card)?.unwrap_or_default().to_owned(),
        tenant: None,
    }];
    for entry in card.objects("additionalInterfaces")? {
        interfaces.push(listed_interface(&entry, top_version)?);
    }
    Ok(interfaces)
}

fn listed_interface(entry: &Fields<'_>, top_version: Option<&str>) -> Result<Interface> {
    entry.expect_keys(&[
        "url",
        "protocolBinding",
        "protocolVersion",
        "tenant",
        "transport",
    ]);
    let protocol_binding = match binding(entry, "protocolBinding")? {
        Some(binding) => binding,
        None if entry.get("transport").is_some() => {
            entry.warn("transport", "is read as `protocolBinding`");
            binding(entry, "transport")?.ok_or_else(|| entry.fault("transport", "is empty"))?
        }
        None => {
            entry.warn(
                "protocolBinding",
                "is missing, so this interface cannot be used",
            );
            Binding::Other("an unnamed binding".into())
        }
    };
    let own_version = version(entry)?;
    if let (None, Some(version)) = (own_version, top_version) {
        entry.warn(
            "protocolVersion",
            format!("is missing, so the card's own `protocolVersion`, {version}, is used"),
        );
    }
    Ok(Interface {
        url: address(entry, &protocol_binding)?,
        protocol_binding,
        protocol_version: own_version.or(top_version).unwrap_or_default().to_owned(),
        tenant: entry.text("tenant")?.map(str::to_owned),
    })
}

fn version<'a>(holder: &Fields<'a>) -> Result<Option<&'a str>> {
    let version = holder.text("protocolVersion")?;
    if version.is_some_and(|version| version.matches('.').count() == 2) {
        holder.warn("protocolVersion", "has a patch number, which is ignored");
    }
    Ok(version)
}

fn binding(holder: &Fields<'_>, key: &str) -> Result<Option<Binding>> {
    let Some(name) = holder.text(key)? else {
        return Ok(None);
    };
    let binding = Binding::named(name);
    if binding.to_string() != name {
        holder.warn(key, format!("`{name}` is read as {binding}"));
    }
    Ok(Some(binding))
}

fn address(holder: &Fields<'_>, binding: &Binding) -> Result<String> {
    let text = holder.required_text("url")?;
    // gRPC may be a bare host and port, and a custom binding may be anything.
    if matches!(binding, Binding::JsonRpc | Binding::HttpJson) {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            holder.fault(
                "url",
                format!("must be an http or https URL, but is `{text}`"),
            )
        })?;
        if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
            holder.warn(
                "url",
                "is an address to listen on, not one to call; give the real one with `--endpoint`",
            );
        } else if crate::is_loopback(&url) {
            holder.warn(
                "url",
                "is a loopback address, which reaches the agent only from its own machine",
            );
        } else if url.scheme() == "http" {
            holder.warn("url", "is not https, so calls travel in the clear");
        }
    }
    Ok(text.to_owned())
}
