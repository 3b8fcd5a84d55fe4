//! Getting to PostgreSQL: addresses, TLS, the cluster's key, and moving a ledger there.

use crate::server::push_notifications::{WebhookReceiver, send_with_webhook};
use crate::server::streams::add_five_held_children;
use crate::server::tls::write_certificates;
use crate::storage::recorded::recorded_database;
use crate::support::harness::*;
use crate::support::mock::Mock;
use crate::support::mock::gated;
use crate::support::relay::Relay;
use scratch_postgres::{Postgres, SHARED, sql};
use serde_json::json;
use std::sync::atomic::Ordering::SeqCst;

#[test]
fn a_wrong_url_is_refused_without_its_password() {
    let muster = Muster::with_database(None);
    for (url, code, expected_error) in [
        (
            "mysql://u:canary@127.0.0.1/d",
            2,
            "postgres://USER@HOST/DATABASE",
        ),
        (
            "postgres://u:canary@127.0.0.1/d?sslmode=prefer",
            2,
            "never falls back",
        ),
        (
            "postgres://u:canary@127.0.0.1/d?sslrootcert=absent.pem",
            2,
            "absent.pem",
        ),
        (
            "postgres://u:canary@/d?host=/absent",
            1,
            "cannot open postgres:///absent:5432/d",
        ),
    ] {
        let refused = muster
            .run(&format!("tasks list --database {url}"))
            .exits(code)
            .stderr_has(expected_error);
        assert!(!refused.stderr.contains("canary"));
    }
    muster.run("ledger move").exits(2);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn tls_is_verified_and_each_refusal_names_its_fix() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let muster = Muster::with_database(None);
    let url = postgres.create_database();
    let list = |url: &str, query: &str| muster.run(&format!("tasks list --database {url}?{query}"));
    for name in ["db", "other"] {
        write_certificates(name, [&muster; 2]);
    }
    // So far the server has no TLS.
    list(&url, "sslrootcert=db-ca.pem")
        .exits(1)
        .stderr_has("sslmode=disable");
    // No database has this name.
    list(&format!("{url}0"), "").exits(1).stderr_has("createdb");
    let other = postgres.create_database();
    sql(
        &other,
        "CREATE SCHEMA muster; CREATE TABLE muster.theirs ()",
    )
    .unwrap();
    list(&other, "").exits(1).stderr_has("another program's");

    // This user owns the schema, and nothing else.
    sql(
        &url,
        "CREATE USER u PASSWORD 'a@b'; CREATE SCHEMA muster AUTHORIZATION u",
    )
    .unwrap();
    // From here on the server requires TLS, a password and a client certificate.
    for file in ["db.pem", "db.key", "db-ca.pem"] {
        let pem = std::fs::read_to_string(muster.folder.path().join(file)).unwrap();
        postgres.write_private_file(file, pem.trim_start_matches('\u{feff}'));
    }
    postgres.write_private_file(
        "pg_hba.conf",
        "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca",
    );
    postgres.configure(
        "ssl = on\nssl_cert_file = 'db.pem'\nssl_key_file = 'db.key'\nssl_ca_file = 'db-ca.pem'",
    );
    postgres.pg_ctl("restart", "fast").unwrap();
    let url = url.replace("//postgres@", "//u:a%40b@");
    let tls = "sslrootcert=db-ca.pem&sslcert=db.pem&sslkey=db.key";
    list(&url, tls).exits(0);
    list(&url, "").exits(1).stderr_has("no encryption");
    list(&url, "sslmode=require&sslrootcert=other-ca.pem")
        .exits(1)
        .stderr_has("sslrootcert=FILE");
    list(&url.replace("127.0.0.1", "localhost"), tls)
        .exits(1)
        .stderr_has("not valid for name");
    list(&url.replace("a%40b", "wrong"), tls)
        .exits(1)
        .stderr_has("PGPASSWORD");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_goes_on_to_the_next_host_when_the_first_falls_silent() {
    let muster = Muster::with_database(None);
    let url = SHARED.create_database();
    let relay = Relay::to(&url);
    // A URL with two hosts: first the relay, and then the database itself.
    let relay_address = relay.url.split(['@', '/']).nth(3).unwrap();
    let both = url.replace('@', &format!("@{relay_address},"));
    let node = muster.serve(&format!("--database {both}"));
    muster.run_step("value: 1").exits(0);
    relay.is_silent.send_replace(true);
    wait_until(|| muster.run_step("value: 1").code == 0);
    muster
        .run(&format!("tasks list --data other --database {both}"))
        .exits(0)
        .stdout_has("step");
    wait_until(|| node.get("/readyz", &[]).0 == 200);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_whose_lease_outlives_its_silent_connections_does_not_wait_on_them() {
    let muster = Muster::with_database(None);
    let relay = Relay::to(&SHARED.create_database());
    let node = muster.serve(&format!("--database {}", relay.url));
    muster.run_step("value: 1").exits(0);
    // The open connections go silent for good, but new ones work.
    relay.abandoned.send_replace(());
    wait_until(|| muster.run_step("value: 2").code == 0);
    wait_until(|| node.get("/readyz", &[]).0 == 200);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_cluster_key_keeps_the_signing_key_from_those_who_read_the_database() {
    let mut muster = Muster::with_database(Some(SHARED.create_database()));
    muster
        .env
        .push(("MUSTER_CLUSTER_KEY", "one two three four five".into()));
    for command in [
        "ledger backup copy.db",
        "ledger restore --in-place",
        "ledger verify",
    ] {
        muster
            .run(command)
            .exits(2)
            .stderr_has("there is no ledger in postgres://");
    }
    muster.run("tasks list").exits(0);
    muster.run("ledger seal kept.seal").exits(0);
    muster
        .run("ledger verify --seal kept.seal --data elsewhere")
        .exits(0);
    assert!(!muster.stored_text().contains("PRIVATE KEY"));
    for (key, code, expected_error) in [
        ("five four three two one", 1, "is not the one"),
        ("", 2, "openssl rand"),
        ("short", 2, "16 characters"),
    ] {
        muster.env[0] = ("MUSTER_CLUSTER_KEY", key.into());
        muster
            .run("serve --listen 127.0.0.1:0")
            .exits(code)
            .stderr_has(expected_error);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn no_signing_key_is_stored_without_a_cluster_key_and_one_that_is_in_the_clear_is_encrypted() {
    let mut muster = Muster::with_database(Some(SHARED.create_database()));
    muster.env.push(("MUSTER_CLUSTER_KEY", String::new()));
    muster.run("tasks list").exits(0);
    muster
        .run("keys public")
        .exits(1)
        .stderr_has("a cluster needs MUSTER_CLUSTER_KEY");
    assert_eq!(muster.sql("SELECT count(signing_key) FROM settings"), "0");

    let pem = agent_card::SigningKey::generate().unwrap();
    muster.sql(&format!("UPDATE settings SET signing_key = '{pem}'"));
    muster
        .run("keys public")
        .exits(1)
        .stderr_has("a cluster needs MUSTER_CLUSTER_KEY");
    // This brings back the cluster key that the harness sets.
    muster.env.clear();
    let published = muster
        .run("keys public")
        .exits(0)
        .stderr_has("encrypted now")
        .json();
    assert_eq!(
        published["keys"][0],
        json!(agent_card::SigningKey::from_pem(&pem).unwrap().public())
    );
    assert!(!muster.stored_text().contains("PRIVATE KEY"));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn no_content_is_in_the_statistics_of_a_new_or_a_migrated_database() {
    // PostgreSQL's statistics hold sample values of each column, which would outlast an erasure.
    let sampled_content = "SELECT count(*) FROM pg_stats WHERE schemaname = 'muster' \
                   AND attname IN ('payload', 'salt', 'body', 'context', 'content', 'dedupe', \
                   'secret', 'shown', 'signing_key')";
    let migrated = Muster::with_database(Some(recorded_database()));
    migrated.sql("UPDATE nodes SET expires = now(); ANALYZE");
    assert_ne!(migrated.sql(sampled_content), "0");
    for muster in [
        migrated,
        Muster::with_database(Some(SHARED.create_database())),
    ] {
        muster.run_step("value: a canary").exits(0);
        assert_eq!(muster.sql(sampled_content), "0");
        muster.sql("ANALYZE");
        assert_eq!(muster.sql(sampled_content), "0");
        // A column that holds no content still has statistics.
        let sampled_state =
            "SELECT count(*) FROM pg_stats WHERE tablename = 'chains' AND attname = 'state'";
        assert_eq!(muster.sql(sampled_state), "1");
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_ledger_moves_to_postgres_with_its_open_tasks_its_webhooks_and_its_key() {
    let mut muster = Muster::with_database(None);
    let url = SHARED.create_database();
    let (receiver, webhook_url) = WebhookReceiver::start();
    let (agent, released) = add_five_held_children(&muster);
    let sqlite_server = muster.serve("--allow-webhook 127.0.0.0/8");
    let id = send_with_webhook(&sqlite_server, json!({"url": webhook_url}))["task"]["id"].take();
    muster.wait_for_newest_task(has_remote_tasks(5));
    let keys = sqlite_server.get("/.well-known/jwks.json", &[]);
    let move_command = format!("ledger move --database {url}");
    muster
        .run(&move_command)
        .exits(1)
        .stderr_has("stop it first");
    drop(sqlite_server);

    let occupied = Muster::with_database(Some(SHARED.create_database()));
    occupied.run_step("value: 1").exits(0);
    muster
        .run(&format!(
            "ledger move --database {}",
            occupied.database.unwrap()
        ))
        .exits(1)
        .stderr_has("has a ledger already");
    let export = muster.run("ledger export").exits(0).stdout;
    muster
        .run(&move_command)
        .exits(0)
        .stdout_has("copied 1 task");
    muster
        .run("serve --listen 127.0.0.1:0")
        .exits(1)
        .stderr_has("has been moved to postgres://");

    muster.database = Some(url);
    assert_eq!(muster.run("ledger export").exits(0).stdout, export);
    let node = muster.serve("--allow-webhook 127.0.0.0/8 --data node");
    released.store(5, SeqCst);
    wait_until(|| receiver.has_seen_completion());
    assert_eq!(
        node.call("SendMessage", message("m", json!({})))["task"]["id"],
        id
    );
    assert_eq!(node.get("/.well-known/jwks.json", &[]), keys);
    assert_eq!(agent.calls("Send").len(), 5);
    muster.run_step("value: 1").exits(0);
    assert_eq!(node.call("ListTasks", json!({}))["totalSize"], 1);
    muster.run("ledger verify").exits(0).stdout_has("2 tasks");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_database_that_went_back_in_time_sends_nothing_blindly_once_it_is_told() {
    let muster = Muster::with_database(Some(SHARED.create_database()));
    let (first, may_finish) = gated();
    let pay = Mock::answering();
    muster.add_agent("first", &first.url);
    muster.add_agent("pay", &pay.url);
    muster.add_plan(
        "p",
        "steps: { first: { agent: first, expect: any }, \
         pay: { needs: first, agent: pay, expect: any } }",
    );
    let node = muster.serve("");
    node.call("SendMessage", without_waiting(message("m", json!({}))));
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    muster
        .run("ledger restore --in-place")
        .exits(0)
        .stdout_has("1 open task");
    // The restore ends the node's lease. The node refuses requests until it has joined again.
    wait_until(|| muster.sql("SELECT count(*) FROM nodes WHERE serving") == "1");
    wait_until(|| muster.events(&id, "restored").len() == 1);
    may_finish.store(true, SeqCst);
    let task = muster.wait_for_newest_task(|task| task["state"] == "input_required");
    assert_eq!(task["report"]["unresolved"][0]["step"], "pay");
    assert!(pay.calls("Send").is_empty());
}
