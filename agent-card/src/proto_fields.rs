//! The fields of a card as A2A's protobuf messages define them, with what canonicalization needs to
//! know about each.

/// A field of one of the protobuf messages.
pub(crate) struct ProtoField {
    /// The field's name in JSON.
    pub(crate) name: &'static str,
    /// Whether the field is signed even when it has its default value.
    pub(crate) keeps_default: bool,
    /// The fields of the message that this field holds, whether alone, in a list or in a map. It is
    /// empty for any other type, whose content canonicalization leaves alone.
    pub(crate) nested: &'static [ProtoField],
    /// Whether the field is a map of messages, whose keys are chosen by the card's author.
    pub(crate) is_map: bool,
}

/// A field that is signed only if it differs from its default value.
const fn if_set(name: &'static str) -> ProtoField {
    ProtoField {
        name,
        keeps_default: false,
        nested: &[],
        is_map: false,
    }
}

/// A field that is signed whatever its value, because it is required or has explicit presence.
const fn always(name: &'static str) -> ProtoField {
    ProtoField {
        keeps_default: true,
        ..if_set(name)
    }
}

impl ProtoField {
    /// The field holds a message, or a list of messages, with these fields.
    const fn message(self, nested: &'static [ProtoField]) -> Self {
        Self { nested, ..self }
    }

    const fn map_of_messages(self, nested: &'static [ProtoField]) -> Self {
        Self {
            nested,
            is_map: true,
            ..self
        }
    }
}

const OAUTH_FLOWS: &[ProtoField] = &[
    always("authorizationCode").message(&[
        always("authorizationUrl"),
        always("tokenUrl"),
        if_set("refreshUrl"),
        always("scopes"),
        if_set("pkceRequired"),
    ]),
    always("clientCredentials").message(&[
        always("tokenUrl"),
        if_set("refreshUrl"),
        always("scopes"),
    ]),
    always("implicit").message(&[
        if_set("authorizationUrl"),
        if_set("refreshUrl"),
        if_set("scopes"),
    ]),
    always("password").message(&[if_set("tokenUrl"), if_set("refreshUrl"), if_set("scopes")]),
    always("deviceCode").message(&[
        always("deviceAuthorizationUrl"),
        always("tokenUrl"),
        if_set("refreshUrl"),
        always("scopes"),
    ]),
];

const SECURITY_SCHEME: &[ProtoField] = &[
    always("apiKeySecurityScheme").message(&[
        if_set("description"),
        always("location"),
        always("name"),
    ]),
    always("httpAuthSecurityScheme").message(&[
        if_set("description"),
        always("scheme"),
        if_set("bearerFormat"),
    ]),
    always("oauth2SecurityScheme").message(&[
        if_set("description"),
        always("flows").message(OAUTH_FLOWS),
        if_set("oauth2MetadataUrl"),
    ]),
    always("openIdConnectSecurityScheme")
        .message(&[if_set("description"), always("openIdConnectUrl")]),
    always("mtlsSecurityScheme").message(&[if_set("description")]),
];

const SECURITY_REQUIREMENT: &[ProtoField] = &[if_set("schemes").map_of_messages(&[if_set("list")])];

const CAPABILITIES: &[ProtoField] = &[
    always("streaming"),
    always("pushNotifications"),
    if_set("extensions").message(&[
        if_set("uri"),
        if_set("description"),
        if_set("required"),
        always("params"),
    ]),
    always("extendedAgentCard"),
];

const SKILL: &[ProtoField] = &[
    always("id"),
    always("name"),
    always("description"),
    always("tags"),
    if_set("examples"),
    if_set("inputModes"),
    if_set("outputModes"),
    if_set("securityRequirements").message(SECURITY_REQUIREMENT),
];

pub(crate) const CARD: &[ProtoField] = &[
    always("name"),
    always("description"),
    always("supportedInterfaces").message(&[
        always("url"),
        always("protocolBinding"),
        if_set("tenant"),
        always("protocolVersion"),
    ]),
    always("provider").message(&[always("url"), always("organization")]),
    always("version"),
    always("documentationUrl"),
    always("capabilities").message(CAPABILITIES),
    if_set("securitySchemes").map_of_messages(SECURITY_SCHEME),
    if_set("securityRequirements").message(SECURITY_REQUIREMENT),
    always("defaultInputModes"),
    always("defaultOutputModes"),
    always("skills").message(SKILL),
    always("iconUrl"),
];
