//! Signals through erasure, backups and damage.

use super::{add_order_plan, amount_paid, pay, post_payment, signal_states, start_order};
use crate::storage::backups::restore_backup;
use crate::support::harness::*;
use serde_json::json;

#[test]
fn erasing_a_task_leaves_nothing_of_its_signals() {
    let muster = Muster::new();
    add_order_plan(&muster, "check: '${{ result.amount > 0 }}'");
    let server = muster.serve("");
    let token = muster.operator_token();
    let id = start_order(&muster, &server, "private-key");
    for amount in [0, 1] {
        let body = json!({"amount": amount, "card": "private-body"});
        let query = format!("key=private-key&id=private-id-{amount}");
        post_payment(&server, &token, &query, &body);
    }
    muster.wait_for_task(&id, is_settled);
    assert_eq!(signal_states(&muster), json!(["used", "rejected"]));
    assert!(muster.stored_text().contains("private-body"));

    let erase = format!("ledger erase {} --yes", id.as_str().unwrap());
    muster.run(&erase).exits(0);
    assert_eq!(signal_states(&muster), json!([]));
    assert!(!muster.stored_text().contains("private-"));
    muster.run("ledger verify").exits(0);
}

#[test]
fn a_backup_keeps_open_waits_pending_signals_and_their_ids() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    let server = muster.serve("");
    let waiting = start_order(&muster, &server, "waiting");
    pay(&muster, 1, "--key early --id evt").exits(0);
    muster.run("ledger backup copy.db").exits(0);

    let copy = restore_backup(&muster, "copy.db");
    let server = copy.serve("");
    pay(&copy, 1, "--key early --id evt").stderr_has("sent before");
    pay(&copy, 2, "--key waiting").exits(0);
    assert_eq!(amount_paid(&copy, &waiting), 2);
    let late = server.start_task(json!({"order": "early"}));
    assert_eq!(amount_paid(&copy, &late), 1);
}

#[test]
fn a_damaged_task_passes_its_signal_on_to_the_next() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    let server = muster.serve("");
    start_order(&muster, &server, "k");
    let healthy = start_order(&muster, &server, "k");
    wait_until(|| muster.sql("SELECT count(*) FROM chains WHERE owner = 0") == "2");
    muster.sql("UPDATE records SET at = at + 1 WHERE chain = 1");
    pay(&muster, 1, "--key k").exits(0);
    assert_eq!(amount_paid(&muster, &healthy), 1);
}
