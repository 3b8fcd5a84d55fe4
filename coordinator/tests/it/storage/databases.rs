//! Getting to PostgreSQL: addresses, TLS, the cluster's key, and moving a ledger there.

use crate::server::streams::gated;
use crate::support::harness::*;
use crate::support::mock::Mock;
use scratch_postgres::{Postgres, SHARED, sql};
use serde_json::json;
use std::sync::atomic::Ordering::SeqCst;

#[test]
fn a_wrong_url_is_refused_without_its_password() {
    let muster = Muster::on(None);
    for (url, code, words) in [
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
        assert!(
            !muster
                .run(&format!("tasks list --database {url}"))
                .exits(code)
                .stderr_has(words)
                .stderr
                .contains("canary")
        );
    }
    muster.run("ledger move").exits(2);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn tls_is_verified_and_each_refusal_names_its_mend() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let (muster, url) = (Muster::on(None), postgres.database());
    let list = |url: &str, query: &str| muster.run(&format!("tasks list --database {url}?{query}"));
    ["db", "other"]
        .iter()
        .for_each(|name| crate::server::tls::certify(name, [&muster; 2]));
    list(&url, "sslrootcert=db-ca.pem")
        .exits(1)
        .stderr_has("sslmode=disable");
    list(&format!("{url}0"), "").exits(1).stderr_has("createdb");
    let other = postgres.database();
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
    for file in ["db.pem", "db.key", "db-ca.pem"] {
        postgres.write(
            file,
            std::fs::read_to_string(muster.folder.path().join(file))
                .unwrap()
                .trim_start_matches('\u{feff}'),
        );
    }
    postgres.write(
        "pg_hba.conf",
        "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca",
    );
    postgres.configure(
        "ssl = on\nssl_cert_file = 'db.pem'\nssl_key_file = 'db.key'\nssl_ca_file = 'db-ca.pem'",
    );
    postgres.control("restart", "fast").unwrap();
    let (url, tls) = (
        url.replace("//postgres@", "//u:a%40b@"),
        "sslrootcert=db-ca.pem&sslcert=db.pem&sslkey=db.key",
    );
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
    let (muster, url) = (Muster::on(None), SHARED.database());
    let relay = crate::support::relay::Relay::to(&url);
    let both = url.replace(
        '@',
        &format!("@{},", relay.url.split(['@', '/']).nth(3).unwrap()),
    );
    let node = muster.serve(&format!("--database {both}"));
    muster.run_step("value: 1").exits(0);
    relay.is_silent.send_replace(true);
    until(|| muster.run_step("value: 1").code == 0);
    muster
        .run(&format!("tasks list --data other --database {both}"))
        .exits(0)
        .stdout_has("step");
    until(|| node.get("/readyz", &[]).0 == 200);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_whose_lease_outlives_its_silent_connections_does_not_wait_on_them() {
    let (muster, relay) = (
        Muster::on(None),
        crate::support::relay::Relay::to(&SHARED.database()),
    );
    let node = muster.serve(&format!("--database {}", relay.url));
    muster.run_step("value: 1").exits(0);
    relay.abandoned.send_replace(());
    until(|| muster.run_step("value: 2").code == 0);
    until(|| node.get("/readyz", &[]).0 == 200);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_cluster_key_keeps_the_signing_key_from_those_who_read_the_database() {
    let mut muster = Muster::on(Some(SHARED.database()));
    muster
        .env
        .push(("MUSTER_CLUSTER_KEY", "one two three four five".into()));
    for words in [
        "ledger backup copy.db",
        "ledger restore --in-place",
        "ledger verify",
    ] {
        muster
            .run(words)
            .exits(2)
            .stderr_has("there is no ledger in postgres://");
    }
    muster.run("tasks list").exits(0);
    muster.run("ledger seal kept.seal").exits(0);
    muster
        .run("ledger verify --seal kept.seal --data elsewhere")
        .exits(0);
    assert!(!muster.stored().contains("PRIVATE KEY"));
    for (key, code, words) in [
        ("five four three two one", 1, "is not the one"),
        ("", 2, "openssl rand"),
        ("short", 2, "16 characters"),
    ] {
        muster.env[0].1 = key.into();
        muster
            .run("serve --listen 127.0.0.1:0")
            .exits(code)
            .stderr_has(words);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn no_signing_key_is_stored_without_a_cluster_key_and_one_that_is_in_the_clear_is_encrypted() {
    let mut muster = Muster::on(Some(SHARED.database()));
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
    assert!(!muster.stored().contains("PRIVATE KEY"));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn no_content_is_in_the_statistics_of_a_new_or_a_migrated_database() {
    let sampled = "SELECT count(*) FROM pg_stats WHERE schemaname = 'muster' \
                   AND attname IN ('payload', 'salt', 'body', 'context', 'content', 'dedupe', 'secret', 'shown', 'signing_key')";
    let old = Muster::on(Some(crate::storage::recorded::recorded_database()));
    old.sql("UPDATE nodes SET expires = now(); ANALYZE");
    assert_ne!(old.sql(sampled), "0");
    for muster in [old, Muster::on(Some(SHARED.database()))] {
        muster.run_step("value: a canary").exits(0);
        assert_eq!(muster.sql(sampled), "0");
        muster.sql("ANALYZE");
        assert_eq!(muster.sql(sampled), "0");
        assert_eq!(
            muster.sql(
                "SELECT count(*) FROM pg_stats WHERE tablename = 'chains' AND attname = 'state'"
            ),
            "1"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_ledger_moves_up_with_its_open_tasks_its_webhooks_and_its_key() {
    let (mut muster, url, (receiver, webhook)) = (
        Muster::on(None),
        SHARED.database(),
        crate::server::pushes::Receiver::start(),
    );
    let ((agent, released), old) = (gated(&muster), muster.serve("--allow-webhook 127.0.0.0/8"));
    let id = crate::server::pushes::send_with(&old, json!({"url": webhook}))["task"]["id"].take();
    muster.task_once(acknowledged(5));
    let (keys, moving) = (
        old.get("/.well-known/jwks.json", &[]),
        format!("ledger move --database {url}"),
    );
    muster.run(&moving).exits(1).stderr_has("stop it first");
    drop(old);

    let taken = Muster::on(Some(SHARED.database()));
    taken.run_step("value: 1").exits(0);
    muster
        .run(&format!(
            "ledger move --database {}",
            taken.database.unwrap()
        ))
        .exits(1)
        .stderr_has("has a ledger already");
    let export = muster.run("ledger export").exits(0).stdout;
    muster.run(&moving).exits(0).stdout_has("copied 1 task");
    muster
        .run("serve --listen 127.0.0.1:0")
        .exits(1)
        .stderr_has("has been moved to postgres://");

    muster.database = Some(url);
    assert_eq!(muster.run("ledger export").exits(0).stdout, export);
    let node = muster.serve("--allow-webhook 127.0.0.0/8 --data node");
    released.store(5, SeqCst);
    until(|| receiver.has_the_end());
    assert_eq!(
        node.call("SendMessage", message("m", json!({})))["task"]["id"],
        id
    );
    assert_eq!(
        (
            node.get("/.well-known/jwks.json", &[]),
            agent.calls("Send").len()
        ),
        (keys, 5)
    );
    muster.run_step("value: 1").exits(0);
    assert_eq!(node.call("ListTasks", json!({}))["totalSize"], 1);
    muster.run("ledger verify").exits(0).stdout_has("2 tasks");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_database_that_went_back_in_time_sends_nothing_blindly_once_it_is_told() {
    let (muster, (first, is_open), pay) = (
        Muster::on(Some(SHARED.database())),
        crate::agents::drift::gated(),
        Mock::answering(),
    );
    [("first", &first), ("pay", &pay)]
        .iter()
        .for_each(|(name, agent)| muster.add_agent(name, &agent.url));
    muster.add_plan(
        "p",
        "steps: { first: { agent: first, expect: any }, pay: { needs: first, agent: pay, expect: any } }",
    );
    let node = muster.serve("");
    node.call("SendMessage", without_waiting(message("m", json!({}))));
    let id = muster.task_once(acknowledged(1))["id"].take();
    muster
        .run("ledger restore --in-place")
        .exits(0)
        .stdout_has("1 open task");
    // The node has been given up, and refuses requests until it has joined again.
    until(|| muster.sql("SELECT count(*) FROM nodes WHERE serving") == "1");
    until(|| muster.events(&id, "restored").len() == 1);
    is_open.store(true, SeqCst);
    assert_eq!(
        muster.task_once(|task| task["state"] == "input_required")["report"]["unresolved"][0]["step"],
        "pay"
    );
    assert!(pay.calls("Send").is_empty());
}
