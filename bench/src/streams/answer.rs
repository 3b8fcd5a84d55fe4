//! The text of one stream, and when each of its tokens is due.
//!
//! A token such as ` a17w3@2500000;` names its answer, its position and its send time in
//! microseconds. So no two are alike, and the send times are all that must be stored to write the
//! text again.

use super::clock;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const TIME_MARK: char = '@';
const TOKEN_END: char = ';';

/// The first token is due at once. Later ones are due at `phase` past each multiple of `period` on
/// the shared clock, so streams that a server starts in one batch do not go on in step.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub period: Duration,
    /// Less than `period`.
    pub phase: Duration,
}

impl Pace {
    /// When the token at `index` is due, if the first was sent at `start`. `index` is at least 1.
    fn due_time(self, start: Duration, index: usize) -> Duration {
        let past_beat = (start + self.period - self.phase).as_nanos() % self.period.as_nanos();
        start + self.period * index as u32 - Duration::from_nanos(past_beat as u64)
    }
}

/// The stub agent sends it, and its caller checks against it.
pub(super) struct Answer {
    /// The text of the message that asks for it, and the id of its task.
    pub id: String,
    pub pace: Pace,
    progress: Mutex<Progress>,
}

struct Progress {
    /// How many tokens there will be.
    length: usize,
    send_times: Vec<Duration>,
}

pub(super) struct Token<'a> {
    answer_id: &'a str,
    index: usize,
    send_time: Duration,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            answer_id, index, ..
        } = self;
        let space = if *index == 0 { "" } else { " " };
        let micros = self.send_time.as_micros() as u64;
        write!(
            f,
            "{space}{answer_id}w{index}{TIME_MARK}{micros}{TOKEN_END}"
        )
    }
}

/// Adds the send time of each whole token in `text` to `times`, and gives those tokens' length.
pub(super) fn read_send_times(text: &str, times: &mut Vec<Duration>) -> usize {
    let length = text.rfind(TOKEN_END).map_or(0, |end| end + 1);
    let micros = text[..length]
        .split_terminator(TOKEN_END)
        .filter_map(|token| token.rsplit_once(TIME_MARK)?.1.parse().ok());
    times.extend(micros.map(Duration::from_micros));
    length
}

impl Answer {
    /// An answer of `length` tokens, which must be at least 1.
    pub(super) fn new(id: String, length: usize, pace: Pace) -> Self {
        let send_times = Vec::new();
        Self {
            id,
            pace,
            progress: Mutex::new(Progress { length, send_times }),
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn token(&self, index: usize, send_time: Duration) -> Token<'_> {
        Token {
            answer_id: &self.id,
            index,
            send_time,
        }
    }

    /// Makes the first token, unless that has been done. Gives the time when the second is due.
    pub(super) fn start(&self) -> Duration {
        let first = self
            .send(0)
            .map_or_else(clock::now, |token| token.send_time);
        self.pace.due_time(first, 1)
    }

    /// The token at `index`, or `None` past the end. A new token gets the present time. Tokens
    /// must be asked for in order.
    pub(super) fn send(&self, index: usize) -> Option<Token<'_>> {
        let mut progress = self.progress();
        if index >= progress.length {
            return None;
        }
        if index == progress.send_times.len() {
            progress.send_times.push(clock::now());
        }
        Some(self.token(index, progress.send_times[index]))
    }

    /// Makes the tokens that are due by `now`, for a server that polls. Each counts as sent when it
    /// was due, so the wait for the poll is part of its latency. Says whether the answer is whole.
    pub(super) fn catch_up(&self, now: Duration) -> bool {
        let mut progress = self.progress();
        while progress.send_times.len() < progress.length {
            let due = match progress.send_times.first() {
                Some(&start) => self.pace.due_time(start, progress.send_times.len()),
                None => now,
            };
            if due > now {
                return false;
            }
            progress.send_times.push(due);
        }
        true
    }

    /// Ends the answer with the tokens that have been sent.
    pub(super) fn cut_short(&self) {
        let mut progress = self.progress();
        progress.length = progress.send_times.len();
    }

    /// All that has been sent so far.
    pub(super) fn text(&self) -> String {
        let progress = self.progress();
        let times = progress.send_times.iter().enumerate();
        times
            .map(|(index, &time)| self.token(index, time).to_string())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polled_tokens_keep_their_phase_and_carry_the_times_when_they_were_due() {
        let ms = Duration::from_millis;
        let pace = Pace {
            period: ms(10),
            phase: ms(3),
        };
        let answer = Answer::new("a1".into(), 4, pace);
        assert!(!answer.catch_up(ms(1)));
        assert!(!answer.catch_up(ms(22)));
        assert_eq!(answer.text(), "a1w0@1000; a1w1@3000; a1w2@13000;");
        assert!(answer.catch_up(ms(500)));

        let mut times = Vec::new();
        read_send_times(&answer.text(), &mut times);
        assert_eq!(times, [1, 3, 13, 23].map(ms));
    }
}
