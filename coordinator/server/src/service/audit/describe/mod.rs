//! A task and its events in words.

use muster_base::{Caller, clip, counted, spell_duration};
use muster_core::machine::{
    AgentWait, ApprovalId, ApprovalNo, AttemptId, Cancel, Child, Event, EventKind, Fate, FoundIn,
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
pub fn event(state: &State, event: &Event) -> String {
    let after = |time: muster_base::Moment| spell_duration(time.since(event.at));
    let attempt = |id: AttemptId| match id.number {
        1 => who(state, state.child(id.child)),
        number => format!("{} attempt {number}", who(state, state.child(id.child))),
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
    let words = match event.kind {
        EventKind::TaskCreated {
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
        EventKind::AgentHeld {
            ref agent,
            until: None,
            ..
        } => format!("work for `{agent}` is held"),
        EventKind::AgentHeld {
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
        EventKind::AgentReleased { ref agent } => format!("work for `{agent}` goes on"),
        EventKind::TaskPaused { ref by } => format!("{by} paused the task"),
        EventKind::TaskResumed { ref by } => format!("{by} resumed the task"),
        EventKind::CommandUnreadable { .. } => {
            format!(
                "the task is paused, because {UNREADABLE}; `muster tasks resume {}` lets it go on",
                state.id
            )
        }
        EventKind::LookEnded => {
            "its children have been looked at, so deadlines count again".to_owned()
        }
        EventKind::ChildPassedOver { child } => format!(
            "{} gives way to another agent",
            who(state, state.child(child))
        ),
        EventKind::AgentRepinned { ref agent, pin } => {
            format!(
                "work for `{agent}` goes on, under the pin of registry record {}",
                pin.0
            )
        }
        EventKind::ApprovalRequested {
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
        EventKind::ApprovalGranted {
            approval: number,
            ref by,
            ..
        } => format!("{by} granted {}", approval(number)),
        EventKind::ApprovalDenied {
            approval: number,
            ref by,
            ..
        } => format!("{by} denied {}", approval(number)),
        EventKind::ApprovalExpired { approval: number } => {
            format!("{} has expired", approval(number))
        }
        EventKind::ApprovalCanceled {
            approval: number, ..
        } => format!("{} is canceled", approval(number)),
        EventKind::ApprovalSuperseded {
            approval: number, ..
        } => format!("{} is superseded", approval(number)),
        EventKind::Restored => {
            "restored from a backup, so what was done after the copy is not known".to_owned()
        }
        EventKind::Claimed { epoch, .. } => format!("resumed by a new owner, in epoch {epoch}"),
        EventKind::FrameOpened {
            run,
            slot: index,
            round: Some(round),
            ..
        } => {
            format!("{} began round {round}", slot((run, index)))
        }
        EventKind::FrameOpened {
            run, slot: index, ..
        } => format!("{} began its steps", slot((run, index))),
        EventKind::FrameEnded {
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
        EventKind::StepStarted {
            run,
            items: Some(items),
            ..
        } => {
            format!("{} started, for {}", step(run.0), counted(items, "item"))
        }
        EventKind::StepStarted { run, .. } => format!("{} started", step(run.0)),
        EventKind::StepSkipped { run, .. } => format!("{} {}", step(run.0), StepEnd::Skipped),
        EventKind::StepCompleted { run } => format!("{} {}", step(run.0), StepEnd::Completed),
        EventKind::StepFailed { run, .. } => format!("{} {}", step(run.0), StepEnd::Failed),
        EventKind::SlotOpened { run, ref agents } => {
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
        EventKind::SlotEnded {
            run,
            slot,
            outcome: Outcome::Accepted,
            ..
        } => format!("{} filled slot {slot}", step(run.0)),
        EventKind::SlotEnded {
            run, slot, outcome, ..
        } => format!("{} left slot {slot} unfilled ({outcome})", step(run.0)),
        EventKind::SlotComputed { run, outcome, .. } => {
            format!("{} ended a slot with no call, {outcome}", step(run.0))
        }
        EventKind::ChildStarted { child, .. } => {
            format!("{} began", who(state, state.child(child)))
        }
        EventKind::UndoStarted { child, of, .. } => {
            format!(
                "{} began, for attempt {}",
                who(state, state.child(child)),
                of.number
            )
        }
        EventKind::ChildEnded {
            child,
            outcome: Outcome::Accepted,
            ..
        } => {
            format!(
                "{} keeps the result of the same call, from earlier",
                who(state, state.child(child))
            )
        }
        EventKind::ChildEnded { child, outcome, .. } => {
            format!("{} {outcome}", who(state, state.child(child)))
        }
        EventKind::Cleared {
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
        EventKind::Queued {
            attempt: id,
            until: None,
        } => format!("{} waits for a place at its agent", attempt(id)),
        EventKind::Queued {
            attempt: id,
            until: Some(until),
        } => {
            format!(
                "{} waits for its agent, for up to {}",
                attempt(id),
                after(until)
            )
        }
        EventKind::AttemptStarted {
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
        EventKind::QuestionAsked {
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
        EventKind::QuestionClosed {
            attempt: id,
            ref by,
            ref payload,
            ..
        } if payload.reply.is_some() => {
            format!("{} is given a reply{}", attempt(id), by_whom(by.as_ref()))
        }
        EventKind::QuestionClosed { attempt: id, .. } => {
            format!("{} no longer waits for a reply", attempt(id))
        }
        EventKind::SendResumed { attempt: id, .. }
        | EventKind::Acknowledged { attempt: id, .. }
            if state.is_talking(id) =>
        {
            let is_sent = matches!(event.kind, EventKind::SendResumed { .. });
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
        EventKind::SendDeferred {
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
        EventKind::SendDeferred {
            attempt: id, until, ..
        } => {
            format!(
                "{} goes again, with the same id, in {}",
                attempt(id),
                after(until)
            )
        }
        EventKind::SendDoubted {
            attempt: id,
            seek_until: Some(_),
            ..
        } => {
            format!("{} is in doubt, and is looked for", attempt(id))
        }
        EventKind::SendDoubted { attempt: id, .. } => format!("{} is in doubt", attempt(id)),
        EventKind::ContactLost { attempt: id, .. } => format!("{} is out of reach", attempt(id)),
        EventKind::ContactRegained { attempt: id } => {
            format!("{} is within reach again", attempt(id))
        }
        EventKind::Resolved {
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
        EventKind::Resolved {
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
        EventKind::AttemptEnded {
            attempt: id,
            outcome,
            escalated: true,
            ..
        } => {
            format!("{} {outcome}, and waits for an operator", attempt(id))
        }
        EventKind::SendResumed { attempt: id, .. } => {
            format!("{} is being sent again", attempt(id))
        }
        EventKind::Acknowledged { attempt: id, .. } => {
            let remote = event.kind.remote().map_or("", |remote| remote.as_str());
            format!("{} was taken on as task {remote:.100}", attempt(id))
        }
        EventKind::AttemptEnded {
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
        EventKind::CancelAnswered {
            attempt: id,
            cancel: Cancel::Refused,
            ..
        } => format!("{} refused the cancel", attempt(id)),
        EventKind::CancelRequested { attempt: id, .. } => format!(
            "{} has not begun since its agent's error, so its task is to be canceled",
            attempt(id)
        ),
        EventKind::AgentRefusesContexts { ref agent, .. } => {
            format!("`{agent}` takes no `contextId`, so later messages go without one")
        }
        EventKind::CancelAnswered { attempt: id, .. } => {
            format!("{} took the cancel, but has not stopped", attempt(id))
        }
        EventKind::AnswerIgnored {
            attempt: id, why, ..
        } => {
            format!("{} gave a {why} answer, which changes nothing", attempt(id))
        }
        EventKind::WatchEnded {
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
        EventKind::TaskEnded {
            state: end,
            reason: Some(reason),
            ..
        } if end != TaskEnd::Canceled => {
            format!("task {end} ({reason})")
        }
        EventKind::TaskEnded { state: end, .. } => format!("task {end}"),
        EventKind::ReplyTurnedAway { ref by } => {
            format!(
                "a reply{} was turned away, since it may have been for a withdrawn question",
                by_whom(by.as_ref())
            )
        }
        EventKind::TaskSettled => "task settled".to_owned(),
    };
    with_cause(words, event.kind.detail())
}
