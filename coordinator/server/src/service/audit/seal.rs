//! Seals. A seal is a signed list of every chain's length and last hash at one time.
//!
//! Hash chains alone cannot show that a whole chain was deleted, cut short or rewritten. Comparing
//! the ledger with a seal that was kept elsewhere can.

use super::paging::all_chains;
use crate::service::{AuditOps, ErrorCode, ServiceError};
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::{Digest, json_schemas, to_json};
use muster_engine::registry::Identity;
use muster_ledger::{ChainFault, ChainPosition, SealedHead};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

/// A line of a seal. The last line has a JWT, whose `digest` claim covers all the other lines.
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

/// Adds one chain's line to a seal's running digest, which starts as `Digest::default()`.
pub fn fold_seal(so_far: Digest, sealed: &SealedHead) -> Digest {
    Digest::of_fields(&[&so_far.0, to_json(sealed).as_bytes()])
}

impl AuditOps<'_> {
    /// A line for each chain, and then the signature.
    pub fn seal(self) -> impl Stream<Item = Result<SealLine, ServiceError>> + use<> {
        let sealer = Sealer {
            chains: all_chains(&self.runtime.ledger).boxed(),
            identity: Arc::clone(&self.runtime.clients.identity),
            began: Timestamp::now(),
            digest: Digest::default(),
            chain_count: 0,
        };
        // The state is `None` once the last line has been given out.
        stream::try_unfold(Some(sealer), async |sealer| {
            let Some(mut sealer) = sealer else {
                return Ok(None);
            };
            let Some(position) = sealer.chains.try_next().await? else {
                let last_line = sealer
                    .sign()
                    .map_err(|why| ErrorCode::Unavailable.because(why))?;
                return Ok(Some((last_line, None)));
            };
            let line = sealer.add(position);
            Ok(Some((line, Some(sealer))))
        })
    }

    /// Compares chains with a seal, and returns a fault for each that no longer matches.
    pub async fn check_seal(self, seal: Vec<SealedHead>) -> Result<Vec<ChainFault>, ServiceError> {
        Ok(self.runtime.ledger.check_seal(seal).await?)
    }
}

/// A seal that is being written.
struct Sealer {
    /// The chains that are still to be added.
    chains: BoxStream<'static, Result<ChainPosition, ServiceError>>,
    identity: Arc<Identity>,
    began: Timestamp,
    digest: Digest,
    chain_count: u64,
}

impl Sealer {
    fn add(&mut self, position: ChainPosition) -> SealLine {
        let sealed = SealedHead {
            task: position.chain,
            length: position.head.length,
            head: position.head.hash,
        };
        self.digest = fold_seal(self.digest, &sealed);
        self.chain_count += 1;
        SealLine::Chain(sealed)
    }

    fn sign(self) -> Result<SealLine, String> {
        let key = self.identity.signing_key()?;
        let claims = json!({
            "iss": self.identity.issuer()?,
            "aud": "seal",
            "iat": self.began.as_second(),
            "chains": self.chain_count,
            "digest": self.digest,
        });
        Ok(SealLine::End {
            seal: key.token(&claims).map_err(|error| error.to_string())?,
            key: key.public().clone().into(),
        })
    }
}
