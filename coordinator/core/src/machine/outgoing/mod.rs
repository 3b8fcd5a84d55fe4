//! The messages that children are sent, and how their tasks can be found again.
//!
//! An `attempt_started` event has the parts that the plan gave. [`State::outgoing`] makes the whole
//! message from those, and a connector sends it as it is.

mod recipient;

pub use recipient::Recipient;

use super::{AttemptId, State};
use crate::plan::{End, Program, Session};
use a2a_types::{COORDINATION_URI, ContextId, Coordination, Message, MessageId, Role};
use muster_base::{Digest, spell_uuid};

/// An attempt, or a reply to its question, as it goes on the wire.
pub struct Outgoing {
    pub message: Message,
    /// The message's metadata has this too. A tool gets it beside its arguments.
    pub coordination: Coordination,
    pub skill: Option<String>,

    /// For a model: its standing instructions, and the schema that its answer must pass.
    pub system: Option<String>,
    pub schema: Option<String>,
    /// The model's server has refused a request with `response_format`, so this one goes without.
    pub omits_response_format: bool,
    /// The media types to ask for. None at all leaves it to the agent.
    pub accepts: Vec<String>,
    pub trail: Option<Trail>,
    /// Set if its task is to be looked for before it is sent. This ledger may be a copy, whose original has sent it.
    pub look_first: Option<Evidence>,
    pub traceparent: String,
    pub tracestate: Option<String>,
}

/// What shows that a task at the agent is this very work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// Its id, unless the task's history shows another message.
    Id,
    /// Its id, and the same message in the task's history.
    IdAndMessage,
}

/// How an attempt's remote task can be told from the agent's others.
#[derive(Clone)]
pub struct Trail {
    pub context: ContextId,
    /// Set if other attempts share the context. The task is then the one with this message in its history.
    pub message: Option<MessageId>,
}

impl State {
    /// The digest of an attempt's first message, or of the reply to one of its questions.
    fn message_digest(&self, id: AttemptId, question: usize) -> Digest {
        self.derive_for(id.child, "message", &[id.number, question])
    }

    /// The id of an attempt's first message.
    pub fn message_id(&self, child: super::ChildNo, attempt: usize) -> MessageId {
        spell_uuid(
            self.message_digest(
                AttemptId {
                    child,
                    number: attempt,
                },
                0,
            )
            .to_uuid(),
        )
    }

    pub(super) fn trail(&self, program: &Program, id: AttemptId) -> Option<Trail> {
        self.attempt(id).filter(|attempt| !attempt.manner.bare)?;
        let (agent, session) = (
            self.child(id.child).agent.as_str().as_bytes(),
            self.work_of(program, id.child).1.session,
        );
        let context = match session {
            Session::Attempt => self.derive_for(id.child, "context", &[id.number]),
            Session::Task => Digest::of_fields(&[self.origin().0.as_bytes(), agent]),
            Session::Context => Digest::of_fields(&[
                self.caller.as_str().as_bytes(),
                self.context_id().as_str().as_bytes(),
                agent,
            ]),
        };
        let message = (session != Session::Attempt).then(|| self.message_id(id.child, id.number));
        Some(Trail {
            context: spell_uuid(context.to_uuid()),
            message,
        })
    }

    /// Whether another coordinator may have sent the attempt, because this one runs on a copy of its ledger.
    fn may_have_gone_from_a_copy(&self, id: AttemptId) -> bool {
        let was_resumed = self.epoch > 1 || self.first_resolved.is_some();
        let is_resend = self
            .attempt(id)
            .is_some_and(|attempt| attempt.doubt.is_some());
        // A recheck is there to get a fresh answer.
        let is_recheck = self.run(self.child(id.child).run).recheck_for.is_some();
        was_resumed && !is_resend && !is_recheck
    }

    /// `recipient` is `None` for a model, a tool or a simulated agent, which take any parts.
    pub fn outgoing(
        &self,
        program: &Program,
        id: AttemptId,
        recipient: Option<Recipient<'_>>,
    ) -> Option<Outgoing> {
        let (attempt, child) = (self.attempt(id)?, self.child(id.child));
        let own = self.message_digest(id, attempt.talk.as_ref().map_or(0, |talk| talk.number));
        let trail = self.trail(program, id).filter(|_| attempt.talk.is_none());
        let mut message = match &attempt.talk {
            Some(talk) => Message {
                task_id: attempt.remote.clone(),
                context_id: talk.asked.context.clone(),
                // They name tasks of ours, which mean nothing to the agent.
                reference_task_ids: Vec::new(),
                ..Message::clone(talk.reply.as_ref()?)
            },
            None => Message {
                context_id: trail.as_ref().map(|trail| trail.context.clone()),
                parts: attempt
                    .parts
                    .as_deref()
                    .unwrap_or(&self.request.message.parts)
                    .to_vec(),
                ..Message::default()
            },
        };
        if let Some(talk) = &attempt.talk {
            crate::frameworks::adk::as_responses(talk.asked.parts(), &mut message.parts);
        }
        (message.message_id, message.role) = (spell_uuid(own.to_uuid()), Role::User);

        let parent = self.request.parent.as_ref();
        let mut block = Coordination::default();
        block.parent_task_id = Some(self.id.into());
        block.root_task_id = parent
            .and_then(|parent| parent.root.clone())
            .or_else(|| block.parent_task_id.clone());
        block.child_id = Some(self.child_id(id.child));
        block.attempt = id.number as u32;
        block.depth = parent.map_or(0, |parent| parent.depth) + 1;
        block.deadline = Some(attempt.announced_deadline.timestamp());
        block.idempotency_key = Some(spell_uuid(self.idempotency_key(child)));
        block.question = attempt
            .talk
            .as_ref()
            .and_then(|talk| talk.asked.id().cloned());
        let (step, call) = self.work_of(program, id.child);
        let (skill, system) = (call.skill.clone(), call.system.clone());
        let schema = match &step.expect {
            crate::plan::Expect::Schema(schema) if call.kind == muster_base::Kind::Model => {
                Some(schema.text.clone())
            }
            _ => None,
        };
        // The label that a caller gave its input for this plan means nothing to a child.
        message.parts.iter_mut().for_each(|part| {
            drop(
                part.media_type
                    .take_if(|label| label.starts_with(End::FAMILY)),
            )
        });
        let contracts = program.contracts(attempt.pin);
        let labels = contracts
            .filter(|_| attempt.talk.is_none())
            .and_then(|all| all.labels(skill.as_deref(), &message.parts).ok());
        for (part, label) in message.parts.iter_mut().zip(labels.into_iter().flatten()) {
            part.media_type = label.map(str::to_owned).or(part.media_type.take());
        }
        let typed = contracts.and_then(|all| all.output(skill.as_deref()));
        let accepts = typed
            .into_iter()
            .flat_map(|(own, _)| [own.as_str(), "application/json", "text/plain"])
            .map(str::to_owned)
            .collect();
        message
            .metadata
            .retain(|key, _| key != "skillId" && key != COORDINATION_URI);
        message.metadata.extend(
            skill
                .clone()
                .map(|skill| ("skillId".to_owned(), skill.into())),
        );

        message
            .metadata
            .insert(COORDINATION_URI.to_owned(), serde_json::json!(block));
        if let Some(recipient) = recipient {
            recipient.fit(&mut message, call.instruct && attempt.talk.is_none());
        }

        let trace = self.trace();
        let (traceparent, tracestate) =
            (trace.header(self.span_of_attempt(id)), trace.state.clone());

        let evidence = if self.has_ids_by_place() {
            Evidence::Id
        } else {
            Evidence::IdAndMessage
        };
        let look_first =
            (trail.is_some() && !call.idempotent && self.may_have_gone_from_a_copy(id))
                .then_some(evidence);
        Some(Outgoing {
            message,
            coordination: block,
            skill,
            system,
            schema,
            omits_response_format: attempt.was_schema_refused,
            accepts,
            trail,
            look_first,
            traceparent,
            tracestate,
        })
    }
}
