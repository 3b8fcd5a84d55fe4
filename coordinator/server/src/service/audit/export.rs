//! The ledger as lines that can be kept, and checked, elsewhere: its records, and seals over them.

use super::events::paged;
use crate::service::{AuditOps, Code, Failure};
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::{Digest, Moment, TaskId, json_schemas, to_json};
use muster_ledger::{ChainId, ChainPosition, Ledger, Record, SaltedPayload, SealedHead};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use std::sync::Arc;

/// One record as it is stored. `body` and `payload` are the very text that was hashed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub task: ChainId,
    pub seq: u32,
    /// How many records its chain had when it was exported.
    pub of: u32,
    #[schemars(with = "json_schemas::Time")]
    at: Timestamp,
    body: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    pub hash: Digest,
}

impl Entry {
    fn of(chain: ChainPosition, record: Record) -> Self {
        // A damaged row is exported as a string, so that the rest can still be saved.
        let raw = |text: String| match serde_json::from_str::<&RawValue>(&text) {
            Ok(raw) if !text.contains('\n') => raw.to_owned(),
            _ => serde_json::value::to_raw_value(&text).unwrap_or_default(),
        };
        let (salt, payload) = record
            .payload
            .map(|payload| (hex::encode(payload.salt), raw(payload.content)))
            .unzip();
        let Record {
            seq,
            at,
            body,
            digest,
            hash,
            ..
        } = record;
        Self {
            task: chain.chain,
            seq,
            of: chain.head.length,
            at: at.timestamp(),
            body: raw(body),
            payload,
            salt,
            digest,
            hash,
        }
    }

    pub fn record(&self) -> Record {
        let salt = self
            .salt
            .as_ref()
            .and_then(|salt| hex::decode(salt).ok())
            .unwrap_or_default();
        let payload = self.payload.as_ref().map(|content| SaltedPayload {
            salt,
            content: content.get().into(),
        });
        // No time finer than a millisecond was ever hashed.
        let at = Some(Moment::from(self.at))
            .filter(|at| at.timestamp() == self.at)
            .unwrap_or_default();
        Record {
            seq: self.seq,
            at,
            body: self.body.get().into(),
            digest: self.digest,
            payload,
            hash: self.hash,
        }
    }
}

/// The tasks that began in this time.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    #[schemars(with = "Option<json_schemas::Time>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub until: Option<Timestamp>,
}

impl Period {
    fn covers(self, chain: ChainId) -> bool {
        let Some(began) = chain.task().and_then(TaskId::began).map(Moment::timestamp) else {
            return true;
        };
        self.since.is_none_or(|since| since <= began)
            && self.until.is_none_or(|until| began < until)
    }
}

/// A line of a seal. The last is a JWT, whose `digest` is that of all the others.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum SealLine {
    Chain(SealedHead),
    End {
        seal: String,
        #[schemars(with = "json_schemas::Object")]
        key: Box<agent_card::PublicKey>,
    },
}

pub fn fold_seal(so_far: Digest, sealed: &SealedHead) -> Digest {
    Digest::of_fields(&[&so_far.0, to_json(sealed).as_bytes()])
}

impl AuditOps<'_> {
    fn chains(self) -> impl Stream<Item = Result<ChainPosition, Failure>> + use<> {
        let ledger = Arc::clone(&self.runtime.ledger);
        let page = move |last| {
            let ledger = Arc::clone(&ledger);
            async move { Ok(ledger.chains_after(last).await?) }
        };
        paged(None, page, |position| Some(*position))
    }

    pub(super) fn records(
        ledger: Arc<Ledger>,
        of: ChainPosition,
    ) -> impl Stream<Item = Result<Record, Failure>> + use<> {
        let page = move |after| {
            let ledger = Arc::clone(&ledger);
            async move {
                if after < of.head.length {
                    Ok(ledger.records(of, after).await?)
                } else {
                    Ok(Vec::new())
                }
            }
        };
        paged(0, page, |record: &Record| record.seq)
    }

    /// The records of one task, or else of the registry and then of each task that began in the period.
    pub async fn export(
        self,
        task: Option<TaskId>,
        period: Period,
    ) -> Result<impl Stream<Item = Result<Entry, Failure>> + use<>, Failure> {
        let chains = match task {
            Some(id) => stream::iter([Ok(self.runtime.position(id).await?)]).boxed(),
            None => self
                .chains()
                .try_filter(move |of| std::future::ready(period.covers(of.chain)))
                .boxed(),
        };
        let runtime = Arc::clone(self.runtime);
        let entries = move |of: ChainPosition| {
            let runtime = Arc::clone(&runtime);
            AuditOps::records(Arc::clone(&runtime.ledger), of).and_then(move |record| {
                let runtime = Arc::clone(&runtime);
                async move {
                    // Its payloads would be gone from the export with nothing to say why.
                    let is_bare = !of.erased && record.digest.is_some() && record.payload.is_none();
                    if is_bare
                        && runtime
                            .ledger
                            .position(of.chain)
                            .await?
                            .is_some_and(|now| now.erased)
                    {
                        return Err(Code::Conflict.because(format!(
                            "task {} was erased during the export; export again",
                            of.chain
                        )));
                    }
                    Ok(Entry::of(of, record))
                }
            })
        };
        Ok(chains.map_ok(entries).try_flatten())
    }

    pub fn seal(self) -> impl Stream<Item = Result<SealLine, Failure>> + use<> {
        let start = (
            self.chains().boxed(),
            Digest::default(),
            0u64,
            Timestamp::now(),
            Arc::clone(&self.runtime.lanes.identity),
        );
        stream::try_unfold(Some(start), async |place| {
            let Some((mut chains, digest, count, began, identity)) = place else {
                return Ok(None);
            };
            if let Some(ChainPosition { chain, head, .. }) = chains.try_next().await? {
                let sealed = SealedHead {
                    task: chain,
                    length: head.length,
                    head: head.hash,
                };
                let digest = fold_seal(digest, &sealed);
                return Ok(Some((
                    SealLine::Chain(sealed),
                    Some((chains, digest, count + 1, began, identity)),
                )));
            }

            let (key, issuer) = identity
                .key()
                .and_then(|key| Ok((key, identity.issuer()?)))
                .map_err(|why| Code::Unavailable.because(why))?;
            let claims = json!({"iss": issuer, "aud": "seal", "iat": began.as_second(), "chains": count, "digest": digest});
            let seal = key
                .token(&claims)
                .map_err(|why| Code::Unavailable.because(why))?;
            Ok(Some((
                SealLine::End {
                    seal,
                    key: key.public().clone().into(),
                },
                None,
            )))
        })
    }
}
