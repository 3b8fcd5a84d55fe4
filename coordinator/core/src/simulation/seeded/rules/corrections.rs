//! The rule on a redrive whose input has other rows: work stays with its row.

use super::RuleResult;
use crate::machine::{Child, EventKind};
use crate::simulation::calls::SentMessage;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{GeneratedPlan, data_of};
use a2a_types::Coordination;
use serde_json::Value;

const RULE: &str = "work stays with its row";

fn row_of(sent: &SentMessage) -> Option<&str> {
    data_of(&sent.message)["row"].as_str()
}

fn key_of(sent: &SentMessage) -> Value {
    let coordination = Coordination::of(&sent.message).unwrap().unwrap();
    coordination.idempotency_key.into()
}

/// The path without the position of the row: `a[0].b[2]#1` gives `a[0].b` and `#1`.
fn path_around_row(sent: &SentMessage) -> Option<(&str, &str)> {
    let (before, rest) = sent.step_path.rsplit_once('[')?;
    Some((before, rest.split_once(']')?.1))
}

/// `rows` are those of the redrive's input.
pub(in crate::simulation::seeded) fn check_corrected_redrive(
    plan: &GeneratedPlan,
    first: &ChaosWorld<'_>,
    redrive: &ChaosWorld<'_>,
    rows: &[&str],
) -> RuleResult {
    check_reused_results(first, redrive)?;
    for original in first.sent.iter().filter(|sent| row_of(sent).is_some()) {
        for sent in redrive.sent.iter().filter(|sent| row_of(sent).is_some()) {
            ensure!(
                key_of(sent) != key_of(original) || row_of(sent) == row_of(original),
                "{RULE}: {} has the key of another row",
                sent.step_path
            );
            let count = rows
                .iter()
                .filter(|row| row_of(sent) == Some(**row))
                .count();
            let is_same_work = count == 1
                && sent.agent == original.agent
                && sent.message.parts == original.message.parts
                && path_around_row(sent) == path_around_row(original);
            if is_same_work {
                check_sent_again(plan, first, original, redrive, sent)?;
            }
        }
    }
    Ok(())
}

/// A result is reused only for a row that the same step had sent.
fn check_reused_results(first: &ChaosWorld<'_>, redrive: &ChaosWorld<'_>) -> RuleResult {
    let state = &redrive.state;
    for child in state.workers().filter(|child| child.is_reused()) {
        let Some(row) = state.tree().small_item_of(child).and_then(Value::as_str) else {
            continue;
        };
        let path = state.paths().of_child(child);
        let step = path.step.rsplit('.').next().unwrap();
        let is_its_send = |sent: &SentMessage| {
            row_of(sent) == Some(row) && data_of(&sent.message)["step"] == step
        };
        ensure!(
            first.sent.iter().any(is_its_send),
            "{RULE}: {path} has a result, and the row `{row}` was never sent"
        );
    }
    Ok(())
}

/// An unchanged row is sent again only if it has no result that stands, and then keeps its key.
fn check_sent_again(
    plan: &GeneratedPlan,
    first: &ChaosWorld<'_>,
    original: &SentMessage,
    redrive: &ChaosWorld<'_>,
    sent: &SentMessage,
) -> RuleResult {
    let child = first.state.child(original.attempt.child);
    let was_undone = first.events().any(
        |event| matches!(event, EventKind::UndoStarted { of, .. } if of.child == child.number),
    );
    let is_recheck = |world: &ChaosWorld<'_>, sent: &SentMessage| {
        let run = world.state.child(sent.attempt.child).run;
        world.state.run(run).recheck_for.is_some()
    };
    // A recheck may change the message after it was first composed.
    let is_plain = plan
        .spec_of(&original.message)
        .is_some_and(|spec| spec.has_single_agent && !spec.has_recheck);
    if !is_plain || was_undone || is_recheck(first, original) || is_recheck(redrive, sent) {
        return Ok(());
    }
    ensure!(
        !child.is_accepted(),
        "{RULE}: {} was accepted, and is sent again as {}",
        original.step_path,
        sent.step_path
    );
    // Of two equal rows either one's key will do, even one that was never sent.
    let has_old_key = |earlier: &SentMessage| key_of(earlier) == key_of(sent);
    let has_twin = |other: &Child| {
        let tree = first.state.tree();
        other.slot != child.slot && tree.small_item_of(other) == tree.small_item_of(child)
    };
    ensure!(
        first.sent.iter().any(has_old_key) || first.state.workers().any(has_twin),
        "{RULE}: {} is sent again with a new key",
        original.step_path
    );
    Ok(())
}
