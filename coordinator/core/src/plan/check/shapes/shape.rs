//! Shapes: what is known of a value before the task runs.
//!
//! A shape allows every value that can occur, and may allow more. Shapes live in one table,
//! [`Shapes`], and refer to each other by position, so a recursive schema is a cycle in it.
//!
//! Every look-up is bounded. One that runs out answers "anything", which never leads to a problem.

use super::kinds::Kinds;
use regex_automata::meta::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// How many shapes one look-up may visit, how deep it may go, and how many all of a plan's may.
const MAX_VISITS: usize = 2000;
const MAX_DEPTH: usize = 64;
const MAX_VISITS_IN_ALL: usize = 2_000_000;
/// How many keys all of a plan's hints may be chosen from. Each costs an edit distance.
const MAX_KEYS_FOR_HINTS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ShapeId(usize);

impl ShapeId {
    /// Nothing is known.
    pub(super) const ANY: Self = Self(0);
    /// No value is possible.
    pub(super) const NEVER: Self = Self(1);
}

pub(super) enum Shape {
    Plain(Plain),
    AnyOf(Vec<ShapeId>),
    AllOf(Vec<ShapeId>),
    /// The same, but with no keys other than those that it names.
    Closed(ShapeId),
    /// What the shape's values become as JSON, in which a time is a string.
    AsJson(ShapeId),
}

pub(super) struct Plain {
    pub kinds: Kinds,
    /// A list's items, or what an optional holds.
    pub item: ShapeId,
    pub fields: BTreeMap<String, ShapeId>,
    /// From `patternProperties`.
    pub patterns: Vec<(Regex, ShapeId)>,
    /// What holds for a key that is neither in `fields` nor matches a pattern.
    pub other_keys: Field,
}

/// What a shape says of one key. Of several alternatives, the one that comes last here decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    RuledOut,
    /// It may be there, but the shape names only other keys.
    Unnamed,
    /// The shape says nothing of keys.
    Unspecified,
    Known(ShapeId),
}

impl Plain {
    pub(super) fn of(kinds: Kinds) -> Self {
        Self {
            kinds,
            item: ShapeId::ANY,
            fields: BTreeMap::new(),
            patterns: Vec::new(),
            other_keys: Field::Known(ShapeId::ANY),
        }
    }

    fn field(&self, key: &str) -> Field {
        if !self.kinds.intersects(Kinds::MAP) {
            return Field::RuledOut;
        }
        // Outside ASCII, a pattern may mean something else to the validator.
        let matching = || {
            let mut patterns = self.patterns.iter();
            let found = patterns.find(|(pattern, _)| !key.is_ascii() || pattern.is_match(key));
            found.map(|(_, shape)| if key.is_ascii() { *shape } else { ShapeId::ANY })
        };
        match self.fields.get(key).copied().or_else(matching) {
            Some(shape) => Field::Known(shape),
            None => self.other_keys,
        }
    }
}

pub(super) struct Shapes {
    all: Vec<Rc<Shape>>,
    visits_left: usize,
    visits_left_in_all: usize,
    keys_left_for_hints: usize,
}

// Making shapes.
impl Shapes {
    pub(super) fn new() -> Self {
        let any = Shape::Plain(Plain::of(Kinds::all()));
        let never = Shape::AnyOf(Vec::new());
        Self {
            all: vec![Rc::new(any), Rc::new(never)],
            visits_left: 0,
            visits_left_in_all: MAX_VISITS_IN_ALL,
            keys_left_for_hints: MAX_KEYS_FOR_HINTS,
        }
    }

    pub(super) fn add(&mut self, shape: Shape) -> ShapeId {
        self.all.push(Rc::new(shape));
        ShapeId(self.all.len() - 1)
    }

    /// A shape that can be referred to before [`Self::define`] says what it is.
    pub(super) fn reserve(&mut self) -> ShapeId {
        self.all.push(Rc::clone(&self.all[ShapeId::ANY.0]));
        ShapeId(self.all.len() - 1)
    }

    pub(super) fn define(&mut self, id: ShapeId, shape: Shape) {
        self.all[id.0] = Rc::new(shape);
    }

    /// Any value of these kinds. It says nothing of keys, so a schema that also holds decides.
    pub(super) fn of(&mut self, kinds: Kinds) -> ShapeId {
        self.add(Shape::Plain(Plain {
            other_keys: Field::Unspecified,
            ..Plain::of(kinds)
        }))
    }

    pub(super) fn list(&mut self, item: ShapeId) -> ShapeId {
        self.holding(Kinds::LIST, item)
    }

    pub(super) fn optional(&mut self, value: ShapeId) -> ShapeId {
        self.holding(Kinds::OPTIONAL, value)
    }

    fn holding(&mut self, kinds: Kinds, item: ShapeId) -> ShapeId {
        self.add(Shape::Plain(Plain {
            item,
            ..Plain::of(kinds)
        }))
    }

    /// A map that has no keys but these.
    pub(super) fn record<K: Into<String>>(
        &mut self,
        fields: impl IntoIterator<Item = (K, ShapeId)>,
    ) -> ShapeId {
        let fields = fields.into_iter().map(|(key, shape)| (key.into(), shape));
        self.add(Shape::Plain(Plain {
            fields: fields.collect(),
            other_keys: Field::RuledOut,
            ..Plain::of(Kinds::MAP)
        }))
    }

    /// A map with any keys.
    pub(super) fn map(&mut self, value: ShapeId) -> ShapeId {
        self.add(Shape::Plain(Plain {
            other_keys: Field::Known(value),
            ..Plain::of(Kinds::MAP)
        }))
    }

    pub(super) fn any_of(&mut self, mut shapes: Vec<ShapeId>) -> ShapeId {
        shapes.retain(|shape| *shape != ShapeId::NEVER);
        shapes.dedup();
        match shapes[..] {
            [] => ShapeId::NEVER,
            [only] => only,
            _ if shapes.contains(&ShapeId::ANY) => ShapeId::ANY,
            _ => self.add(Shape::AnyOf(shapes)),
        }
    }

    pub(super) fn all_of(&mut self, mut shapes: Vec<ShapeId>) -> ShapeId {
        shapes.retain(|shape| *shape != ShapeId::ANY);
        match shapes[..] {
            [] => ShapeId::ANY,
            [only] => only,
            _ => self.add(Shape::AllOf(shapes)),
        }
    }

    pub(super) fn or_null(&mut self, shape: ShapeId) -> ShapeId {
        let null = self.of(Kinds::NULL);
        self.any_of(vec![shape, null])
    }

    pub(super) fn in_json(&mut self, shape: ShapeId) -> ShapeId {
        match *self.all[shape.0] {
            _ if shape == ShapeId::ANY => shape,
            Shape::AsJson(_) => shape,
            _ => self.add(Shape::AsJson(shape)),
        }
    }
}

// Looking into shapes.
impl Shapes {
    pub(super) fn kinds(&mut self, shape: ShapeId) -> Kinds {
        self.visits_left = MAX_VISITS;
        self.find_kinds(shape, 0)
    }

    /// What the shape says of this key, for those of its values that are maps.
    pub(super) fn field(&mut self, shape: ShapeId, key: &str) -> Field {
        self.visits_left = MAX_VISITS;
        self.find_field(shape, key, 0)
    }

    /// What is in those of the shape's values that are of this kind: a list's items, a map's
    /// values, or what an optional holds.
    pub(super) fn content(&mut self, shape: ShapeId, kind: Kinds) -> ShapeId {
        self.visits_left = MAX_VISITS;
        self.find_content(shape, kind, 0)
    }

    /// The keys that the shape names, for a hint. `None` if they are too many.
    pub(super) fn keys(&mut self, shape: ShapeId) -> Option<BTreeSet<String>> {
        self.visits_left = MAX_VISITS;
        let mut keys = BTreeSet::new();
        let mut pending = vec![shape];
        while let Some(shape) = pending.pop().and_then(|next| self.visit(next, 0)) {
            match &*shape {
                Shape::Plain(plain) => {
                    let count = plain.fields.len();
                    self.keys_left_for_hints = self.keys_left_for_hints.checked_sub(count)?;
                    keys.extend(plain.fields.keys().cloned());
                }
                Shape::AnyOf(parts) | Shape::AllOf(parts) => pending.extend(parts),
                Shape::Closed(inner) | Shape::AsJson(inner) => pending.push(*inner),
            }
        }
        Some(keys)
    }

    /// Pays for the shape and for each of its parts. `None` once the look-up has run out.
    fn visit(&mut self, id: ShapeId, depth: usize) -> Option<Rc<Shape>> {
        let shape = Rc::clone(&self.all[id.0]);
        let cost = 1 + match &*shape {
            Shape::Plain(plain) => plain.patterns.len(),
            Shape::AnyOf(parts) | Shape::AllOf(parts) => parts.len(),
            Shape::Closed(_) | Shape::AsJson(_) => 0,
        };
        self.visits_left = self.visits_left.checked_sub(cost)?;
        self.visits_left_in_all = self.visits_left_in_all.checked_sub(cost)?;
        (depth < MAX_DEPTH).then_some(shape)
    }

    fn find_kinds(&mut self, id: ShapeId, depth: usize) -> Kinds {
        let Some(shape) = self.visit(id, depth) else {
            return Kinds::all();
        };
        let mut kinds_of = |part: &ShapeId| self.find_kinds(*part, depth + 1);
        match &*shape {
            Shape::Plain(plain) => plain.kinds,
            Shape::AnyOf(parts) => parts
                .iter()
                .map(kinds_of)
                .fold(Kinds::empty(), |a, b| a | b),
            Shape::AllOf(parts) => parts.iter().map(kinds_of).fold(Kinds::all(), |a, b| a & b),
            Shape::Closed(inner) => kinds_of(inner),
            Shape::AsJson(inner) => kinds_of(inner).as_json(),
        }
    }

    fn find_field(&mut self, id: ShapeId, key: &str, depth: usize) -> Field {
        let Some(shape) = self.visit(id, depth) else {
            return Field::Known(ShapeId::ANY);
        };
        let mut field_of = |part: &ShapeId| self.find_field(*part, key, depth + 1);
        match &*shape {
            Shape::Plain(plain) => plain.field(key),
            Shape::AnyOf(parts) => {
                let fields = parts.iter().map(field_of).collect();
                self.field_in_any(fields)
            }
            Shape::AllOf(parts) => {
                let fields = parts.iter().map(field_of).collect();
                self.field_in_all(fields)
            }
            Shape::Closed(inner) => match field_of(inner) {
                known @ Field::Known(_) => known,
                _ => Field::RuledOut,
            },
            Shape::AsJson(inner) => match field_of(inner) {
                // As JSON, an optional may be the map that it holds.
                _ if self
                    .find_kinds(*inner, depth + 1)
                    .intersects(Kinds::OPTIONAL) =>
                {
                    Field::Known(ShapeId::ANY)
                }
                Field::Known(field) => Field::Known(self.in_json(field)),
                other => other,
            },
        }
    }

    fn field_in_any(&mut self, fields: Vec<Field>) -> Field {
        match fields.iter().max() {
            Some(Field::Known(_)) => {
                let possible = fields.into_iter().filter_map(|field| match field {
                    Field::Known(shape) => Some(shape),
                    Field::RuledOut => None,
                    Field::Unnamed | Field::Unspecified => Some(ShapeId::ANY),
                });
                Field::Known(self.any_of(possible.collect()))
            }
            Some(most_open) => *most_open,
            None => Field::RuledOut,
        }
    }

    fn field_in_all(&mut self, fields: Vec<Field>) -> Field {
        let known = fields.iter().filter_map(|field| match field {
            Field::Known(shape) => Some(*shape),
            _ => None,
        });
        let known: Vec<_> = known.collect();
        let strictest = fields.into_iter().min().unwrap_or(Field::Unspecified);
        if strictest == Field::RuledOut || known.is_empty() {
            strictest
        } else {
            Field::Known(self.all_of(known))
        }
    }

    fn find_content(&mut self, id: ShapeId, kind: Kinds, depth: usize) -> ShapeId {
        let Some(shape) = self.visit(id, depth) else {
            return ShapeId::ANY;
        };
        let mut content_of = |part: &ShapeId| self.find_content(*part, kind, depth + 1);
        match &*shape {
            Shape::Plain(plain) if !plain.kinds.intersects(kind) => ShapeId::NEVER,
            Shape::Plain(plain) if kind == Kinds::MAP => self.values_of(plain),
            Shape::Plain(plain) => plain.item,
            Shape::AnyOf(parts) => {
                let contents = parts.iter().map(content_of).collect();
                self.any_of(contents)
            }
            Shape::AllOf(parts) => {
                let contents = parts.iter().map(content_of).collect();
                self.all_of(contents)
            }
            Shape::Closed(inner) => content_of(inner),
            Shape::AsJson(inner) => match content_of(inner) {
                _ if self
                    .find_kinds(*inner, depth + 1)
                    .intersects(Kinds::OPTIONAL) =>
                {
                    ShapeId::ANY
                }
                content => self.in_json(content),
            },
        }
    }

    fn values_of(&mut self, map: &Plain) -> ShapeId {
        let others = match map.other_keys {
            Field::Known(shape) => shape,
            Field::RuledOut => ShapeId::NEVER,
            Field::Unnamed | Field::Unspecified => return ShapeId::ANY,
        };
        let Some(left) = self.visits_left_in_all.checked_sub(map.fields.len()) else {
            return ShapeId::ANY;
        };
        self.visits_left_in_all = left;
        let by_pattern = map.patterns.iter().map(|(_, shape)| *shape);
        let values = map.fields.values().copied().chain(by_pattern);
        self.any_of(values.chain([others]).collect())
    }
}
