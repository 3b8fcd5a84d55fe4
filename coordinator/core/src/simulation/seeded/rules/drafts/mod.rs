//! The rules on what a task's subscribers are shown.
//!
//! They read each subscriber's record. The label at the start of a draft shows which work it is
//! from, and `fates` says what became of that work.

mod fates;

pub(in crate::simulation::seeded) use fates::DraftFates;

use super::RuleResult;
use crate::machine::EventKind;
use crate::simulation::agents::RemoteWork;
use crate::simulation::director::WorkEnd;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{GeneratedPlan, step_name_of};
use crate::simulation::seeded::speeches::{ASIDE_LABEL, PROGRESS_NOTE, REASONING_WORD};
use crate::simulation::seeded::subscribers::{Closing, Retraction, SubscriberRecord, text_of};
use a2a_types::Part;
use fates::drafts_in;
use muster_base::to_json;
use std::collections::BTreeSet;

fn records<'a>(world: &'a ChaosWorld<'_>) -> impl Iterator<Item = &'a SubscriberRecord> {
    let subscribers = world.director.subscribers.all.iter();
    subscribers.map(|subscriber| &subscriber.record)
}

/// Each subscriber ends with exactly the result, or with nothing if the task has none.
pub(super) fn check_result(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let result = with_texts_joined(&world.state.output().parts().unwrap_or_default());
    for subscriber in &world.director.subscribers.all {
        let assembled = with_texts_joined(&subscriber.parts);
        ensure!(
            assembled == result,
            "it has {assembled:?}, and the result is {result:?}"
        );
    }
    Ok(())
}

/// The parts, with adjacent texts as one, and without empty ones.
fn with_texts_joined(parts: &[Part]) -> Vec<Part> {
    let is_text = |part: &Part| part.as_text().is_some() && part.filename.is_none();
    let join = |adjacent: &[Part]| match adjacent {
        [only] if !is_text(only) => only.clone(),
        texts => Part::text(text_of(texts)),
    };
    parts
        .chunk_by(|part, next| is_text(part) && is_text(next))
        .map(join)
        .filter(|part| *part != Part::text(""))
        .collect()
}

/// Each draft that a subscriber ever has is a beginning of what a step that streams meant for
/// people. So it has no gap, no repeat and no reasoning. No draft is there twice, and each note is
/// an agent's own.
pub(super) fn check_only_answers(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let fates = DraftFates::new(world);
    let texts: BTreeSet<_> = records(world).flat_map(|record| &record.texts).collect();
    for text in texts {
        let mut attempts = BTreeSet::new();
        for draft in drafts_in(text) {
            let author = fates.author_of(draft);
            let author = author.ok_or_else(|| format!("no agent's text begins with {draft:?}"))?;
            let step = step_name_of(author.first_message());
            let streams = step.is_some_and(|name| plan.streaming_calls.contains(name));
            ensure!(
                streams && fates.is_of_a_step(author.attempt),
                "{draft:?} is from {:?}, which does not stream",
                author.attempt
            );
            ensure!(
                attempts.insert(author.attempt),
                "{text:?} has two drafts of {:?}",
                author.attempt
            );
        }
    }
    for note in records(world).flat_map(|record| &record.notes) {
        ensure!(note == PROGRESS_NOTE, "{note:?} is given as a note");
    }
    Ok(())
}

/// A subscriber that has caught up has no draft that was rejected, retried, canceled or beaten.
pub(super) fn check_withdrawals(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let fates = DraftFates::new(world);
    let views: BTreeSet<_> = records(world).flat_map(|it| &it.caught_up).collect();
    for (event_count, text) in views {
        if let Some((draft, why)) = fates.first_withdrawn(text, *event_count) {
            return Err(format!(
                "{draft:?} is still shown after {event_count} events ({why:?})"
            ));
        }
    }
    Ok(())
}

/// On one connection, text is replaced only for a reason, and a result that goes on from it is
/// appended.
pub(super) fn check_sent_once(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let fates = DraftFates::new(world);
    for retraction in records(world).flat_map(|record| &record.retractions) {
        ensure!(
            has_reason(retraction, &fates, world),
            "{:?} is replaced after {} events",
            text_of(&retraction.parts),
            retraction.at
        );
    }

    let result = with_texts_joined(&world.state.output().parts().unwrap_or_default());
    let first_text = result.first().and_then(Part::as_text).unwrap_or_default();
    for record in records(world) {
        if let Some(Closing::Replaced(Some(replaced))) = &record.closing {
            let text = text_of(replaced);
            ensure!(
                !first_text.starts_with(&text),
                "the result repeats {text:?}"
            );
        }
    }
    Ok(())
}

fn has_reason(retraction: &Retraction, fates: &DraftFates<'_>, world: &ChaosWorld<'_>) -> bool {
    let text = text_of(&retraction.parts);
    let events: Vec<_> = world.events().take(retraction.at).collect();
    let authors: Vec<_> = drafts_in(&text)
        .filter_map(|draft| fates.author_of(draft))
        .collect();
    let events_of_authors = || {
        let is_of_an_author = |event: &&&EventKind| {
            let mut attempts = authors.iter().map(|work| Some(work.attempt));
            attempts.any(|attempt| attempt == event.attempt())
        };
        events.iter().filter(is_of_an_author)
    };

    // A reply, or a message that is sent again, starts another draft.
    let has_started_over = events_of_authors().any(|event| {
        matches!(
            event,
            EventKind::QuestionAsked { .. } | EventKind::SendDeferred { .. }
        )
    });
    if has_started_over || fates.first_withdrawn(&text, retraction.at).is_some() {
        return true;
    }

    // A subscriber on another node may have connected while that node still had the old owner's
    // text, so any earlier takeover counts.
    let was_taken_over = events
        .iter()
        .any(|event| matches!(event, EventKind::Claimed { .. }));
    let was_out_of_reach = events_of_authors().any(|event| {
        matches!(
            event,
            EventKind::SendDoubted { .. } | EventKind::ContactLost { .. }
        )
    });
    // A snapshot that has only one token does not show whether that is the first.
    let ends_with_lone_token = drafts_in(&text).any(|draft| !draft.contains(' '));
    let can_be_restored = authors.iter().all(|work| answers_in_text(work))
        && !was_out_of_reach
        && !ends_with_lone_token
        && !have_children_overlapped(&events);
    was_taken_over && !can_be_restored
}

/// The ledger has the text of no other draft.
fn answers_in_text(work: &RemoteWork) -> bool {
    matches!(&work.end, Some(WorkEnd::Answer(part)) if part.as_text().is_some())
}

/// If so, the ledger does not show in what order they spoke.
fn have_children_overlapped(events: &[&EventKind]) -> bool {
    let mut open_children = 0;
    for event in events {
        if matches!(event, EventKind::ChildStarted { .. }) {
            open_children += 1;
        } else if event.ends_child() {
            open_children -= 1;
        }
        if open_children > 1 {
            return true;
        }
    }
    false
}

/// No event has text that was only streamed.
pub(super) fn check_never_stored(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    if !world.state.streams {
        return Ok(());
    }
    for event in world.events() {
        let payload = to_json(&event.payload());
        for words in [ASIDE_LABEL, REASONING_WORD, PROGRESS_NOTE] {
            ensure!(!payload.contains(words), "an event has {payload}");
        }
    }
    Ok(())
}
