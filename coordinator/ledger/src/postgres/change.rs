//! An append as `muster.append` takes it, in JSON. Its records go beside it.

use crate::batch::Linked;
use crate::{Target, Webhook};
use serde::{Serialize, Serializer};
use uuid::Uuid;

/// A `bytea` in JSON.
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("\\x{}", hex::encode(self.0)))
    }
}

fn text(text: &str) -> Bytes<'_> {
    Bytes(text.as_bytes())
}

/// A `muster.change`.
#[derive(Serialize)]
pub(super) struct Change<'a> {
    #[serde(flatten)]
    target: Whose<'a>,
    length: u32,
    head: Bytes<'a>,
    epoch: u32,
    owner: Option<i64>,
    wake: Option<i64>,
    state: Option<&'static str>,
    updated: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    needs: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spent: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    consumed: Vec<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    erases: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Whose<'a> {
    Known {
        key: i64,
        from_epoch: u32,
        from_length: u32,
    },
    New {
        id: Uuid,
        caller: Bytes<'a>,
        plan: Bytes<'a>,
        context: Option<Bytes<'a>>,
        dedupe: Option<Bytes<'a>>,
        content: Option<Bytes<'a>>,
        webhook: Option<WebhookRow<'a>>,
    },
}

#[derive(Serialize)]
struct Mark<'a> {
    number: u32,
    label: Option<Bytes<'a>>,
}

#[derive(Serialize)]
pub(super) struct WebhookRow<'a> {
    id: Bytes<'a>,
    shown: Bytes<'a>,
    secret: Bytes<'a>,
    first: u64,
}

impl<'a> WebhookRow<'a> {
    pub(super) fn of(
        Webhook {
            id,
            shown,
            secret,
            first,
        }: &'a Webhook,
    ) -> Self {
        Self {
            id: text(id),
            shown: text(shown),
            secret: text(secret),
            first: *first,
        }
    }
}

impl<'a> Change<'a> {
    pub(super) fn of(
        Linked {
            append,
            head,
            by,
            erases,
            ..
        }: &'a Linked,
    ) -> Self {
        let target = match &append.target {
            Target::After(from) => Whose::Known {
                key: from.row.key,
                from_epoch: from.epoch,
                from_length: from.head.length,
            },
            Target::New(chain, listing, webhook) => Whose::New {
                id: chain.0,
                caller: text(&listing.caller),
                plan: text(&listing.plan),
                context: listing.context.as_deref().map(text),
                dedupe: listing.dedupe.as_ref().map(|dedupe| Bytes(&dedupe.key)),
                content: listing
                    .dedupe
                    .as_ref()
                    .map(|dedupe| Bytes(&dedupe.content.0)),
                webhook: webhook.as_deref().map(WebhookRow::of),
            },
        };
        let ((owner, wake), (updated, needs, spent)) = (append.hold.columns(*by), append.columns());
        Self {
            target,
            length: head.length,
            head: Bytes(&head.hash.0),
            epoch: append.epoch,
            owner,
            wake,
            state: append.status.as_ref().map(|status| status.state),
            updated,
            needs,
            spent,
            marks: append
                .marks
                .iter()
                .map(|mark| Mark {
                    number: mark.number,
                    label: mark.label.as_deref().map(text),
                })
                .collect(),
            consumed: append.consumed.iter().map(|letter| letter.0).collect(),
            erases: *erases,
        }
    }
}
