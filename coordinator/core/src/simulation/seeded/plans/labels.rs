//! Writes the `labels` of generated plans. `rules/labels.rs` knows what each must give.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// Gives each plan some labels, or none. It draws nothing from `main`, so they have no effect on a
/// seed's steps or its faults.
pub(super) fn add_labels(documents: &mut [Value], main: &Rng) {
    let mut rng = Rng::with_seed(main.get_seed() ^ u64::from_be_bytes(*b"  labels"));
    for document in documents {
        let choices = [
            ("plan", document["name"].clone()),
            ("tier", json!(2)),
            ("said", json!("${{ message.text }}!")),
            ("first_task", json!("${{ task.id }}")),
            ("nothing", json!("${{ null }}")),
        ];
        let chosen = choices.into_iter().filter(|_| rng.bool());
        let labels: Map<_, _> = chosen.map(|(key, value)| (key.to_owned(), value)).collect();
        if !labels.is_empty() {
            document["labels"] = labels.into();
        }
    }
}
