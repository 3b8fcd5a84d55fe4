//! Keeps a running total of the numbers in a conversation. It streams each token as a `WORKING`
//! status after a progress note, and then gives the whole answer as an artifact.

use super::tokens::send_tokens;
use super::{Memory, counted};
use crate::skill::{JobResult, SkillInfo, round_to_hundredths};
use a2a_server::Job;
use a2a_types::Part;
use std::time::Duration;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "add-up",
    description: "Adds up the numbers in a message, and keeps a running total.",
    example: "Add 12, 30 and 8.5",
};

/// How long the progress note stands alone, so that a person can see it.
const NOTE_TIME: Duration = Duration::from_millis(250);
/// Past this size, an `f64` no longer holds hundredths.
const MAX_AMOUNT: f64 = 1e12;

/// The numbers of the conversation so far.
#[derive(Default)]
pub(crate) struct Account {
    count: usize,
    total: f64,
}

impl Account {
    /// Adds the amounts, and says where the account stands.
    fn add(&mut self, amounts: &[f64]) -> String {
        let sum = amounts.iter().fold(0.0, |sum, amount| sum + amount);
        self.count += amounts.len();
        self.total += sum;
        format!(
            "Your message has {}, for a sum of {}. In this conversation you have given me {} so \
             far, and the running total is {}.",
            counted(amounts.len(), "number"),
            round_to_hundredths(sum),
            counted(self.count, "number"),
            round_to_hundredths(self.total),
        )
    }
}

/// The numbers among the words of a text, such as `12`, `-3`, `$8.50` and `1,200`.
fn amounts_in(text: &str) -> Result<Vec<f64>, String> {
    let mut amounts = Vec::new();
    for word in text.split(|c: char| c.is_whitespace() || c == '+') {
        let bare = word.replace(['$', '€', '£', '(', ')'], "");
        let bare = bare.trim_end_matches(['.', ',', ';', ':', '?', '!']);
        if bare.starts_with(char::is_alphabetic) || !bare.contains(char::is_numeric) {
            continue;
        }
        let groups = bare.split('.').next().unwrap_or_default().split(',');
        let commas_mark_thousands = groups.skip(1).all(|group| group.len() == 3);
        match bare.replace(',', "").parse::<f64>() {
            Ok(amount) if commas_mark_thousands && amount.abs() < MAX_AMOUNT => {
                amounts.push(amount)
            }
            _ => {
                return Err(format!(
                    "cannot add `{word:.40}`; write numbers under a trillion with spaces between \
                     them, such as 12 -3 8.5"
                ));
            }
        }
    }
    Ok(amounts)
}

pub(crate) async fn work(job: Job, memory: Memory<Account>) -> JobResult {
    job.progress("Checking the figures...");
    let amounts = amounts_in(&job.message().text())?;
    let answer = memory.update(job.context_id(), |account| account.add(&amounts));
    tokio::time::sleep(NOTE_TIME).await;
    send_tokens(&answer, |token| job.progress(token)).await;
    Ok(vec![Part::text(answer)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them_or_refused() {
        assert_eq!(
            amounts_in("Add $8.50, -3 and 1,200+4 for Q3. Not infinity!"),
            Ok(vec![8.5, -3.0, 1200.0, 4.0])
        );
        for unclear in ["1,5", "3x4", "1e400"] {
            assert!(amounts_in(unclear).unwrap_err().contains(unclear));
        }
    }
}
