//! A task and its events in words.

use muster_base::{Caller, clip, counted, spell_duration};
use muster_core::machine::{
    AgentWait, ApprovalId, ApprovalNo, AttemptId, Cancel, Child, Event, Fact, Fate, FoundIn,
    Outcome, Pause, RunNo, State, StepEnd, TaskEnd,
};

const MAX_GAPS_NAMED: usize = 5;
const UNREADABLE: &str =
    "a command for it cannot be read, and may have been a cancel, a reply or a decision";

fn who(state: &State, child: &Child) -> String {
    format!("{} ({})", state.label(child), child.agent)
}

fn with_cause(words: String, cause: Option<impl std::fmt::Display>) -> String {
    match cause {
        Some(cause) => format!("{words}: {cause}"),
        None => words,
    }
}

fn resolver(by: Option<&Caller>) -> &str {
    by.filter(|by| **by != Caller::Operator)
        .map_or("the operator", Caller::as_str)
}

fn by_whom(by: Option<&Caller>) -> String {
    by.map(|by| format!(" by {by}")).unwrap_or_default()
}

/// How the task stands, and what is missing from it.
pub fn status(state: &State) -> String {
    let count = |outcome| state.counts.get(&outcome).copied().unwrap_or(0);
    let children = counted(state.worker_count(), "child");
    if let Some(oldest) = state.waits.first() {
        return state.question(oldest).text;
    }
    if let Some(oldest) = state.awaited().next().filter(|_| state.ending.is_none()) {
        return format!("Held: {oldest}.");
    }
    let Some(ending) = &state.ending else {
        let ended = state.counts.values().sum::<usize>();
        return format!(
            "Working: {ended} of {children} begun so far have ended.{}",
            delays(state)
        );
    };
    let outcome = match ending.state {
        TaskEnd::Completed if state.is_complete() => {
            format!(
                "Complete: {} of {children} accepted.",
                count(Outcome::Accepted)
            )
        }
        TaskEnd::Completed => {
            let gaps: Vec<_> = gaps(state)
                .chain(shortfalls(state))
                .take(MAX_GAPS_NAMED + 1)
                .collect();
            let more = if gaps.len() > MAX_GAPS_NAMED {
                "; and more, which the report lists"
            } else {
                ""
            };
            let named = gaps[..gaps.len().min(MAX_GAPS_NAMED)].join("; ");
            format!(
                "Partial: {} of {children} accepted. Missing: {named}{more}.",
                count(Outcome::Accepted)
            )
        }
        TaskEnd::Failed => with_cause("Failed".into(), ending.detail.as_ref()),
        TaskEnd::Canceled => with_cause("Canceled".into(), ending.detail.as_ref()),
    };
    match delays(state) {
        delays if delays.is_empty() => outcome,
        delays => format!("{}.{delays}", outcome.trim_end_matches('.')),
    }
}

/// A sentence for each thing that keeps the task's work from being sent, with a space before it.
fn delays(state: &State) -> String {
    let pause = state.pause.iter().map(|Pause { by, since }| {
        let why = if *by == Caller::Muster {
            format!("because {UNREADABLE}")
        } else {
            format!("by {by}")
        };
        format!(
            " Paused since {since:.0}, {why}; `muster tasks resume {}` lets it go on.",
            state.id
        )
    });
    let waits = state.agent_waits().into_iter().map(
        |AgentWait {
             agent,
             why,
             since,
             until,
             ..
         }| {
            let until = until
                .map(|until| format!(" until {until:.0}"))
                .unwrap_or_default();
            format!(
                " Some wait for `{agent}`, since {since:.0}{until}, because {}.",
                clip(&why, 400)
            )
        },
    );
    pause.chain(waits).collect()
}

fn shortfalls(state: &State) -> impl Iterator<Item = String> {
    state
        .shortfalls
        .iter()
        .map(|(child, why)| clip(&format!("{}: {why}", who(state, state.child(*child))), 400))
}

fn gaps(state: &State) -> impl Iterator<Item = String> {
    state
        .runs
        .iter()
        .filter(|run| run.recheck_for.is_none())
        .flat_map(move |run| {
            let whole = run.end.filter(|_| run.blocks).map(|(end, _)| {
                with_cause(
                    format!("step `{}` {end}", state.place(run, None)),
                    run.detail.as_ref(),
                )
            });
            let slots = state
                .gaps(run)
                .filter(|_| !run.blocks)
                .map(move |(index, verdict)| {
                    let item = run
                        .items
                        .as_ref()
                        .map(|items| format!(" {}", clip(&items[index].to_string(), 80)))
                        .unwrap_or_default();
                    with_cause(
                        format!(
                            "{}{item} {}",
                            state.place(run, Some(index)),
                            verdict.outcome
                        ),
                        verdict.detail.as_ref(),
                    )
                });
            whole.into_iter().chain(slots).map(|gap| clip(&gap, 400))
        })
}

/// One event, given the state just after it.
pub fn tell(state: &State, event: &Event) -> String {
    let after = |time: muster_base::Moment| spell_duration(time.since(event.at));
    let attempt = |id: AttemptId| match id.1 {
        1 => who(state, state.child(id.0)),
        number => format!("{} attempt {number}", who(state, state.child(id.0))),
    };
    let step = |run: usize| {
        let run = &state.runs[run];
        format!(
            "{} `{}`",
            if run.recheck_for.is_some() {
                "the recheck of"
            } else {
                "step"
            },
            state.place(run, None)
        )
    };
    let approval = |number: ApprovalNo| {
        format!(
            "approval {} of {}",
            ApprovalId(state.id, number),
            who(state, state.child(state.approval(number).child))
        )
    };
    let slot =
        |(run, slot): (RunNo, usize)| format!("`{}`", state.place(state.run(run), Some(slot)));
    let words = match event.fact {
        Fact::TaskCreated {
            ref plan,
            ref caller,
            deadline,
            ..
        } => {
            let by = by_whom(state.redrivers().last());
            let redrive = state
                .redrive_of()
                .map(|old| format!(", as a redrive of {old}{by}"))
                .unwrap_or_default();
            let protocol = state
                .request
                .protocol
                .map(|version| format!(", over A2A {version}"))
                .unwrap_or_default();
            format!(
                "{} asked for plan `{}` ({:.19}…){redrive}{protocol}, due in {}",
                caller.as_str(),
                plan.name,
                plan.digest.to_string(),
                after(deadline.min(state.deadline()))
            )
        }
        Fact::AgentHeld {
            ref agent,
            until: None,
            ..
        } => format!("work for `{agent}` is held"),
        Fact::AgentHeld {
            ref agent,
            until: Some(until),
            ..
        } => {
            format!(
                "work for `{agent}` is held from {:.0} until {:.0}",
                event.at.timestamp(),
                until.timestamp()
            )
        }
        Fact::AgentReleased { ref agent } => format!("work for `{agent}` goes on"),
        Fact::TaskPaused { ref by } => format!("{by} paused the task"),
        Fact::TaskResumed { ref by } => format!("{by} resumed the task"),
        Fact::CommandUnreadable { .. } => {
            format!(
                "the task is paused, because {UNREADABLE}; `muster tasks resume {}` lets it go on",
                state.id
            )
        }
        Fact::LookEnded => "its children have been looked at, so deadlines count again".to_owned(),
        Fact::ChildPassedOver { child } => format!(
            "{} gives way to another agent",
            who(state, state.child(child))
        ),
        Fact::AgentRepinned { ref agent, pin } => {
            format!(
                "work for `{agent}` goes on, under the pin of registry record {}",
                pin.0
            )
        }
        Fact::ApprovalRequested {
            approval: number,
            ref role,
            expires,
            ..
        } => {
            format!(
                "{} is asked of the role `{role}`, due in {}",
                approval(number),
                after(expires)
            )
        }
        Fact::ApprovalGranted {
            approval: number,
            ref by,
            ..
        } => format!("{by} granted {}", approval(number)),
        Fact::ApprovalDenied {
            approval: number,
            ref by,
            ..
        } => format!("{by} denied {}", approval(number)),
        Fact::ApprovalExpired { approval: number } => format!("{} has expired", approval(number)),
        Fact::ApprovalCanceled {
            approval: number, ..
        } => format!("{} is canceled", approval(number)),
        Fact::ApprovalSuperseded {
            approval: number, ..
        } => format!("{} is superseded", approval(number)),
        Fact::Restored => {
            "restored from a backup, so what was done after the copy is not known".to_owned()
        }
        Fact::Claimed { epoch, .. } => format!("resumed by a new owner, in epoch {epoch}"),
        Fact::FrameOpened {
            run,
            slot: index,
            round: Some(round),
            ..
        } => {
            format!("{} began round {round}", slot((run, index)))
        }
        Fact::FrameOpened {
            run, slot: index, ..
        } => format!("{} began its steps", slot((run, index))),
        Fact::FrameEnded {
            frame,
            outcome,
            again,
            ..
        } => {
            let place = state.slot_of(frame).map(slot).unwrap_or_default();
            if again {
                format!("{place} needs another round")
            } else {
                format!("{place} {outcome}")
            }
        }
        Fact::StepStarted {
            run,
            items: Some(items),
            ..
        } => {
            format!("{} started, for {}", step(run.0), counted(items, "item"))
        }
        Fact::StepStarted { run, .. } => format!("{} started", step(run.0)),
        Fact::StepSkipped { run, .. } => format!("{} {}", step(run.0), StepEnd::Skipped),
        Fact::StepCompleted { run } => format!("{} {}", step(run.0), StepEnd::Completed),
        Fact::StepFailed { run, .. } => format!("{} {}", step(run.0), StepEnd::Failed),
        Fact::SlotOpened { run, ref agents } => {
            format!(
                "{} opened a slot for {}",
                step(run.0),
                agents
                    .iter()
                    .map(|agent| agent.as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Fact::SlotEnded {
            run,
            slot,
            outcome: Outcome::Accepted,
            ..
        } => format!("{} filled slot {slot}", step(run.0)),
        Fact::SlotEnded {
            run, slot, outcome, ..
        } => format!("{} left slot {slot} unfilled ({outcome})", step(run.0)),
        Fact::SlotComputed { run, outcome, .. } => {
            format!("{} ended a slot with no call, {outcome}", step(run.0))
        }
        Fact::ChildStarted { child, .. } => format!("{} began", who(state, state.child(child))),
        Fact::UndoStarted { child, of, .. } => {
            format!(
                "{} began, for attempt {}",
                who(state, state.child(child)),
                of.1
            )
        }
        Fact::ChildEnded {
            child,
            outcome: Outcome::Accepted,
            ..
        } => {
            format!(
                "{} keeps the result of the same call, from earlier",
                who(state, state.child(child))
            )
        }
        Fact::ChildEnded { child, outcome, .. } => {
            format!("{} {outcome}", who(state, state.child(child)))
        }
        Fact::Cleared {
            child,
            happened,
            ref by,
            ..
        } => {
            format!(
                "{} {}, says {}",
                who(state, state.child(child)),
                if happened {
                    "happened"
                } else {
                    "did not happen"
                },
                resolver(by.as_ref())
            )
        }
        Fact::Queued {
            attempt: id,
            until: None,
        } => format!("{} waits for a place at its agent", attempt(id)),
        Fact::Queued {
            attempt: id,
            until: Some(until),
        } => {
            format!(
                "{} waits for its agent, for up to {}",
                attempt(id),
                after(until)
            )
        }
        Fact::AttemptStarted {
            attempt: id,
            deadline,
            manner,
            ..
        } => {
            let protocol = if manner.v03 { " over A2A 0.3" } else { "" };
            format!(
                "{} is being sent{protocol}, due in {}",
                attempt(id),
                after(deadline)
            )
        }
        Fact::QuestionAsked {
            attempt: id,
            ref payload,
        } => {
            format!(
                "{} asks: {}",
                attempt(id),
                payload
                    .question
                    .as_ref()
                    .map(|asked| clip(&asked.words(), 2000))
                    .unwrap_or_default()
            )
        }
        Fact::QuestionClosed {
            attempt: id,
            ref by,
            ref payload,
            ..
        } if payload.reply.is_some() => {
            format!("{} is given a reply{}", attempt(id), by_whom(by.as_ref()))
        }
        Fact::QuestionClosed { attempt: id, .. } => {
            format!("{} no longer waits for a reply", attempt(id))
        }
        Fact::SendResumed { attempt: id, .. } | Fact::Acknowledged { attempt: id, .. }
            if state.is_talking(id) =>
        {
            let is_sent = matches!(event.fact, Fact::SendResumed { .. });
            format!(
                "{} {}",
                attempt(id),
                if is_sent {
                    "is being sent the reply"
                } else {
                    "has taken the reply"
                }
            )
        }
        Fact::SendDeferred {
            attempt: id,
            until,
            cause: Some(_),
            ..
        } => {
            let limit = state.wait_limit(id).unwrap_or(until).timestamp();
            format!(
                "{} waits for its agent until {limit:.0}, and goes again in {}",
                attempt(id),
                after(until)
            )
        }
        Fact::SendDeferred {
            attempt: id, until, ..
        } => {
            format!(
                "{} goes again, with the same id, in {}",
                attempt(id),
                after(until)
            )
        }
        Fact::SendDoubted {
            attempt: id,
            seek_until: Some(_),
            ..
        } => {
            format!("{} is in doubt, and is looked for", attempt(id))
        }
        Fact::SendDoubted { attempt: id, .. } => format!("{} is in doubt", attempt(id)),
        Fact::ContactLost { attempt: id, .. } => format!("{} is out of reach", attempt(id)),
        Fact::ContactRegained { attempt: id } => format!("{} is within reach again", attempt(id)),
        Fact::Resolved {
            attempt: id,
            again_until: None,
            ref by,
            ..
        } => {
            format!(
                "{} happened, says {}, whose result is accepted",
                attempt(id),
                resolver(by.as_ref())
            )
        }
        Fact::Resolved {
            attempt: id,
            ref by,
            ..
        } => {
            format!(
                "{} did not happen, says {}",
                attempt(id),
                resolver(by.as_ref())
            )
        }
        Fact::AttemptEnded {
            attempt: id,
            outcome,
            escalated: true,
            ..
        } => {
            format!("{} {outcome}, and waits for an operator", attempt(id))
        }
        Fact::SendResumed { attempt: id, .. } => format!("{} is being sent again", attempt(id)),
        Fact::Acknowledged { attempt: id, .. } => {
            let remote = event.fact.remote().map_or("", |remote| remote.as_str());
            format!("{} was taken on as task {remote:.100}", attempt(id))
        }
        Fact::AttemptEnded {
            attempt: id,
            outcome,
            work,
            retry_at,
            ref payload,
            ..
        } => {
            let stop = if matches!(work, Fate::Stopping(_)) {
                ", and is asked to stop"
            } else {
                ""
            };
            let retry = retry_at
                .map(|time| format!(", to be tried again in {}", after(time)))
                .unwrap_or_default();
            let found = match payload.found_in {
                Some(FoundIn::Status) => ", from the final status",
                Some(FoundIn::History) => ", from an earlier message",
                Some(FoundIn::Artifacts | FoundIn::Reply) | None => "",
            };
            format!("{} {outcome}{found}{stop}{retry}", attempt(id))
        }
        Fact::CancelAnswered {
            attempt: id,
            cancel: Cancel::Refused,
            ..
        } => format!("{} refused the cancel", attempt(id)),
        Fact::CancelRequested { attempt: id, .. } => format!(
            "{} has not begun since its agent's error, so its task is to be canceled",
            attempt(id)
        ),
        Fact::AgentRefusesContexts { ref agent, .. } => {
            format!("`{agent}` takes no `contextId`, so later messages go without one")
        }
        Fact::CancelAnswered { attempt: id, .. } => {
            format!("{} took the cancel, but has not stopped", attempt(id))
        }
        Fact::AnswerIgnored {
            attempt: id, why, ..
        } => {
            format!("{} gave a {why} answer, which changes nothing", attempt(id))
        }
        Fact::WatchEnded {
            attempt: id,
            work,
            cancel,
            ..
        } => {
            let fate = match work {
                Fate::NeverStarted => "had never started",
                Fate::Ended if cancel == Some(Cancel::Confirmed) => "stopped",
                Fate::Ended => "ended by itself",
                Fate::Stopping(_) | Fate::StillRunning | Fate::InDoubt => "is unresolved",
            };
            format!(
                "{} {fate}{}",
                attempt(id),
                cancel
                    .map(|cancel| format!(", cancel {cancel}"))
                    .unwrap_or_default()
            )
        }
        Fact::TaskEnded {
            state: end,
            reason: Some(reason),
            ..
        } if end != TaskEnd::Canceled => {
            format!("task {end} ({reason})")
        }
        Fact::TaskEnded { state: end, .. } => format!("task {end}"),
        Fact::ReplyTurnedAway { ref by } => {
            format!(
                "a reply{} was turned away, since it may have been for a withdrawn question",
                by_whom(by.as_ref())
            )
        }
        Fact::TaskSettled => "task settled".to_owned(),
    };
    with_cause(words, event.fact.detail())
}
