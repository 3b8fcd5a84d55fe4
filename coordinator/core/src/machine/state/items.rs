//! The list of a `for_each`, kept in as little memory as it can be.

use crate::machine::Request;
use crate::plan::json;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::ops::Deref;
use std::sync::Arc;

/// The items of a `for_each`. It reads as a slice, and a clone shares the items.
#[derive(Clone, Debug)]
pub struct ItemList(Arc<Storage>);

#[derive(Debug)]
enum Storage {
    /// Always a list.
    Own(Value),
    /// The list is the data part of the task's request, or else this field of it.
    InRequest(Arc<Request>, Option<String>),
}

impl ItemList {
    /// Frees what memory it can, if the list is long. A batch's list is usually the task's input,
    /// which `request` holds already.
    pub(crate) fn shrink(&mut self, request: &Arc<Request>) {
        if self.len() < json::LONG_LIST {
            return;
        }
        if let Some(storage) = self.find_in(request) {
            self.0 = Arc::new(storage);
        } else if let Some(Storage::Own(list)) = Arc::get_mut(&mut self.0) {
            json::shrink_long_lists(list);
        }
    }

    fn find_in(&self, request: &Arc<Request>) -> Option<Storage> {
        let is_this_list = |value: &Value| json::is_identical(value, self.as_value());
        let field = match request.message.data()? {
            Value::Object(fields) => {
                let (name, _) = fields.iter().find(|(_, value)| is_this_list(value))?;
                Some(name.clone())
            }
            whole if is_this_list(whole) => None,
            _ => return None,
        };
        Some(Storage::InRequest(Arc::clone(request), field))
    }

    /// The items as a JSON list.
    pub(crate) fn as_value(&self) -> &Value {
        match &*self.0 {
            Storage::Own(list) => list,
            Storage::InRequest(request, field) => {
                let data = request.message.data().expect("the list was found in it");
                field.as_ref().map_or(data, |name| &data[name])
            }
        }
    }
}

impl From<Vec<Value>> for ItemList {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(Storage::Own(Value::Array(items))))
    }
}

impl Deref for ItemList {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.as_value().as_array().expect("the items are a list")
    }
}

impl PartialEq for ItemList {
    fn eq(&self, other: &Self) -> bool {
        self.as_value() == other.as_value()
    }
}

impl Serialize for ItemList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ItemList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Value>::deserialize(deserializer).map(Self::from)
    }
}
