//! Finds interned values without an index, by links between their rows.
//!
//! The rows form a *digital search tree*. Each has one value and up to four children. A search
//! starts at the root, and the next two bits of the value's digest choose each branch. So a million
//! values are about ten rows deep, and the tree needs no balancing. Only links ever change, and the
//! links of a wiped row are gone with it.

use super::{ValueId, padded};
use muster_base::Digest;
use rusqlite::{Connection, ffi, params};

/// The row that `format2.sql` adds. It has no value, and is nobody's child.
const ROOT: ValueId = 0;
const NO_CHILD: ValueId = ROOT;
const BRANCHES: usize = 4;
/// A digest has enough bits for this many branches.
const MAX_DEPTH: usize = 128;
/// The size of the column `node`: the uses and then each child, in 4 big-endian bytes each.
const NODE_BYTES: usize = 4 * (1 + BRANCHES);

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub id: ValueId,
    /// How often its value is interned. It is 0 for a row that is not in the tree.
    pub uses: u32,
    children: [ValueId; BRANCHES],
}

impl Node {
    pub(super) fn leaf(id: ValueId) -> Self {
        Self {
            id,
            uses: 0,
            children: [NO_CHILD; BRANCHES],
        }
    }

    fn decode(id: ValueId, bytes: [u8; NODE_BYTES]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self {
            id,
            uses: u32::from_be_bytes(words[0]),
            children: std::array::from_fn(|branch| u32::from_be_bytes(words[1 + branch])),
        }
    }

    pub(super) fn read(db: &Connection, id: ValueId) -> rusqlite::Result<Self> {
        db.prepare_cached("SELECT node FROM erasable WHERE id = ?")?
            .query_row([id], |row| Ok(Self::decode(id, row.get(0)?)))
    }

    pub(super) fn write(self, db: &Connection) -> rusqlite::Result<()> {
        let words = std::iter::once(self.uses).chain(self.children);
        let bytes: Vec<u8> = words.flat_map(u32::to_be_bytes).collect();
        db.prepare_cached("UPDATE erasable SET node = ? WHERE id = ?")?
            .execute(params![bytes, self.id])?;
        Ok(())
    }
}

/// One branch of a node.
#[derive(Clone, Copy)]
pub(super) struct Link {
    parent: ValueId,
    branch: usize,
}

impl Link {
    pub(super) fn point_to(self, db: &Connection, child: ValueId) -> rusqlite::Result<()> {
        let mut parent = Node::read(db, self.parent)?;
        parent.children[self.branch] = child;
        parent.write(db)
    }
}

/// Where a value is in the tree, or where it would go.
pub(super) struct Place {
    pub link: Link,
    pub node: Option<Node>,
}

pub(super) fn search(db: &Connection, value: &[u8]) -> rusqlite::Result<Place> {
    let wanted = padded(value);
    let digest = Digest::of(value).0;
    let mut parent = Node::read(db, ROOT)?;
    let mut read = db.prepare_cached("SELECT node, bytes = ? FROM erasable WHERE id = ?")?;
    for depth in 0..MAX_DEPTH {
        let branch = usize::from(digest[depth / 4] >> (depth % 4 * 2)) % BRANCHES;
        let link = Link {
            parent: parent.id,
            branch,
        };
        let id = parent.children[branch];
        if id == NO_CHILD {
            return Ok(Place { link, node: None });
        }
        let (bytes, is_wanted): ([u8; NODE_BYTES], bool) =
            read.query_row(params![wanted, id], |row| row.try_into())?;
        parent = Node::decode(id, bytes);
        if is_wanted {
            let node = Some(parent);
            return Ok(Place { link, node });
        }
    }
    Err(links_form_a_loop())
}

/// Takes a value out of the tree. A leaf from below it takes its place, which suits that leaf too,
/// since the path to it leads through there.
pub(super) fn remove(db: &Connection, value: &[u8]) -> rusqlite::Result<()> {
    let Place {
        link,
        node: Some(removed),
    } = search(db, value)?
    else {
        return Ok(());
    };
    let (link_to_leaf, mut leaf) = first_leaf(db, link, removed)?;
    link_to_leaf.point_to(db, NO_CHILD)?;
    if leaf.id != removed.id {
        // It is read again, because the leaf may have been one of its own children.
        leaf.children = Node::read(db, removed.id)?.children;
        leaf.write(db)?;
        link.point_to(db, leaf.id)?;
    }
    Ok(())
}

/// A leaf at or below `node`, and the link to it. `link` is the one to `node`.
fn first_leaf(db: &Connection, mut link: Link, mut node: Node) -> rusqlite::Result<(Link, Node)> {
    for _ in 0..MAX_DEPTH {
        let Some(branch) = node.children.iter().position(|child| *child != NO_CHILD) else {
            return Ok((link, node));
        };
        link = Link {
            parent: node.id,
            branch,
        };
        node = Node::read(db, node.children[branch])?;
    }
    Err(links_form_a_loop())
}

fn links_form_a_loop() -> rusqlite::Error {
    let why = "the links in the table `erasable` form a loop".to_owned();
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(why))
}
