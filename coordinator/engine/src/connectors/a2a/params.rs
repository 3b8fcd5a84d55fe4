//! The parameters of a send to an A2A agent. Muster's block is written straight from its type, with no `Value` between.

use a2a_types::{COORDINATION_URI, Coordination, Message, Metadata, SendMessageConfiguration};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(crate) struct Params {
    message: Addressed,
    configuration: SendMessageConfiguration,
}

#[derive(Serialize)]
struct Addressed {
    /// Its own metadata has been taken out.
    #[serde(flatten)]
    message: Message,
    metadata: WithBlock,
}

struct WithBlock(Metadata, Coordination);

impl Serialize for WithBlock {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry(COORDINATION_URI, &self.1)?;
        self.0
            .iter()
            .try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

impl Params {
    pub(crate) fn new(
        mut message: Message,
        block: Coordination,
        configuration: SendMessageConfiguration,
    ) -> Self {
        let metadata = WithBlock(std::mem::take(&mut message.metadata), block);
        Self {
            message: Addressed { message, metadata },
            configuration,
        }
    }
}
