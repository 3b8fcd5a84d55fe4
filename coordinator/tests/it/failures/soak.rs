//! The real binary under load, while it is killed or stopped, or its disk fills.

use crate::server::traffic::Traffic;
use crate::support::harness::*;
use std::collections::BTreeMap;
use std::time::Duration;

const DEFAULT_KILLS: u64 = 15;

/// How many further kills are made, at most, while none has met an open send.
const MAX_EXTRA_KILLS: u64 = 200;

fn number_from_env(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().expect("a whole number"))
}

/// Kills a server under load, again and again. `MUSTER_KILLS` sets how many times, and
/// `MUSTER_SOAK_SEED` the pauses before the kills.
fn kill_under_load(traffic: &Traffic) {
    let muster = &traffic.muster;
    let min_kills = number_from_env("MUSTER_KILLS").unwrap_or(DEFAULT_KILLS);
    let seed = number_from_env("MUSTER_SOAK_SEED").unwrap_or(1);
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut pause = |max_ms| std::thread::sleep(Duration::from_millis(rng.u64(..max_ms)));
    let doubts = || {
        let export = muster.run("ledger export").stdout;
        export.matches("send_doubted").count()
    };
    let mut kills = 0;
    // Kills that never met an open send would prove little.
    while kills < min_kills || doubts() == 0 {
        assert!(
            kills < min_kills + MAX_EXTRA_KILLS,
            "seed {seed}: no kill has met an open send"
        );
        if kills % 5 == 4 {
            // Every fifth server is killed while it starts, or while it takes the tasks over.
            let _starting = muster.start("serve --listen 127.0.0.1:0");
            pause(100);
        } else {
            let server = muster.serve("");
            traffic.load(vec![server.url.clone()], |_| {
                pause(1000);
                server.process.signal("KILL");
            });
        }
        kills += 1;
    }
    println!("seed {seed}: {kills} kills put {} sends in doubt", doubts());
}

/// Kills servers under load, then lets one finish the work, and audits it. Returns the number of
/// children with each outcome.
pub(crate) fn soak(traffic: &Traffic) -> BTreeMap<String, u64> {
    kill_under_load(traffic);
    traffic.audit(&traffic.muster.serve(""), &traffic.muster.operator_token())
}

#[test]
fn kills_at_random_moments_lose_no_task_and_repeat_no_work() {
    assert!(soak(&Traffic::new(Muster::new()))["accepted"] > 0);
}

#[test]
fn sigterm_under_load_leaves_nothing_unknown() {
    let traffic = Traffic::new(Muster::new());
    for _ in 0..3 {
        let server = traffic.muster.serve("");
        traffic.load(vec![server.url.clone()], |_| {
            traffic.wait_for_more_work();
            server.process.signal("TERM");
        });
        server.process.finish().exits(0);
    }
    traffic.audit_strictly(&traffic.muster.serve(""));
}

#[test]
#[ignore = "mounts a small disk, which needs Linux and `unshare -rm`: add `-- --include-ignored`"]
fn a_full_disk_is_a_clear_error_and_work_resumes_when_there_is_room() {
    let traffic = Traffic::new(Muster::with_database(None));
    let folder = "small";
    // The server runs in a mount namespace of its own, with its data on a 32 MiB tmpfs.
    let mount = format!(
        "mkdir {folder} && mount -t tmpfs -o size=32m,mode=700 none {folder} && cp -p .muster/* \
         {folder}; exec \"$@\""
    );
    let mut args = vec![
        "-rm",
        "sh",
        "-c",
        &mount,
        "sh",
        env!("CARGO_BIN_EXE_muster"),
    ];
    args.extend([
        "serve",
        "--json",
        "--listen",
        "127.0.0.1:0",
        "--data",
        folder,
    ]);
    let server = Server::from_process(traffic.muster.start_program("unshare", &args));
    for _ in 0..20 {
        let refusal = traffic.send_request(&server.url);
        assert_eq!(refusal, None);
    }

    // From outside the namespace, the tmpfs is visible only through the server's `/proc` entry.
    let filler = format!("/proc/{}/cwd/{folder}/filler", server.process.id());
    let error = std::fs::write(&filler, vec![1; 32 << 20]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    let refusal = eventually(|| traffic.send_request(&server.url));
    assert!(refusal.contains("disk is full"), "{refusal}");
    assert!(refusal.contains("free some space"), "{refusal}");

    std::fs::remove_file(filler).unwrap();
    assert!(traffic.audit(&server, &traffic.muster.operator_token())["accepted"] >= 40);
}
