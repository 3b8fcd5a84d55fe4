//! Schedules' progress and inputs.

use super::TestStore;
use crate::ScheduleRow;
use muster_base::Moment;

on_both_stores!(
    progress_is_saved_only_over_the_version_that_was_read,
    an_input_is_read_by_its_digest_until_it_is_altered_or_deleted,
);

async fn progress_is_saved_only_over_the_version_that_was_read(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let row = |version, progress: &str| ScheduleRow {
        id: 7,
        version,
        progress: progress.into(),
    };
    for (version, progress, is_saved) in [
        (1, "too early", false),
        (0, "first", true),
        (0, "a rival", false),
        (1, "second", true),
        (1, "stale", false),
    ] {
        let saved = ledger.save_schedule_row(row(version, progress)).await;
        assert_eq!(saved.unwrap(), is_saved, "{progress}");
    }
    assert_eq!(ledger.schedule_rows().await.unwrap(), [row(2, "second")]);

    ledger.delete_schedule_row(7).await.unwrap();
    assert!(!ledger.save_schedule_row(row(2, "late")).await.unwrap());
    assert_eq!(ledger.schedule_row(7).await.unwrap(), None);
}

async fn an_input_is_read_by_its_digest_until_it_is_altered_or_deleted(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let put = |at| ledger.put_schedule_input("same \0 text".into(), Moment(at));
    let first = put(1).await.unwrap();
    let second = put(2).await.unwrap();
    assert_ne!(first, second);
    let older = ledger.schedule_inputs_before(Moment(2)).await.unwrap();
    assert_eq!(older, [first]);

    ledger.delete_schedule_input(first).await.unwrap();
    assert_eq!(ledger.schedule_input(first).await.unwrap(), None);
    let kept = ledger.schedule_input(second).await.unwrap();
    assert_eq!(kept.as_deref(), Some("same \0 text"));

    let alter = "UPDATE schedule_inputs SET content = 'other'";
    store.execute(alter).unwrap();
    assert_eq!(ledger.schedule_input(second).await.unwrap(), None);
}
