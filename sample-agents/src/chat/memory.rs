//! What an agent remembers of each conversation.

use crate::skill::lock;
use a2a_types::ContextId;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// Past this many, the conversation that has been quiet for longest is forgotten.
const MAX_CONVERSATIONS: usize = 1000;

/// One `T` for each conversation. Clones share their contents.
pub(crate) struct Memory<T> {
    /// The conversation with the latest turn is last.
    conversations: Arc<Mutex<VecDeque<(ContextId, T)>>>,
}

impl<T> Clone for Memory<T> {
    fn clone(&self) -> Self {
        Self {
            conversations: Arc::clone(&self.conversations),
        }
    }
}

impl<T> Memory<T> {
    pub(super) fn new() -> Self {
        Self {
            conversations: Arc::default(),
        }
    }
}

impl<T: Default> Memory<T> {
    /// Lets `turn` read and change what is remembered of a conversation. A new conversation starts
    /// with the default value.
    pub(super) fn update<R>(&self, context: ContextId, turn: impl FnOnce(&mut T) -> R) -> R {
        let mut conversations = lock(&self.conversations);
        let position = conversations.iter().position(|(id, _)| *id == context);
        let known = position.and_then(|position| conversations.remove(position));
        let mut remembered = known.map(|(_, value)| value).unwrap_or_default();
        let result = turn(&mut remembered);
        conversations.push_back((context, remembered));
        if conversations.len() > MAX_CONVERSATIONS {
            conversations.pop_front();
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversations_are_kept_apart_and_the_quietest_is_forgotten() {
        let memory = Memory::<usize>::new();
        let take_turn = |context: &ContextId| {
            memory.update(context.clone(), |turns| {
                *turns += 1;
                *turns
            })
        };
        let contexts: Vec<_> = (0..MAX_CONVERSATIONS)
            .map(|_| ContextId::generate())
            .collect();
        for context in &contexts {
            assert_eq!(take_turn(context), 1);
        }
        assert_eq!(take_turn(&contexts[0]), 2);

        take_turn(&ContextId::generate());
        assert_eq!(take_turn(&contexts[0]), 3);
        assert_eq!(take_turn(&contexts[1]), 1);
    }
}
