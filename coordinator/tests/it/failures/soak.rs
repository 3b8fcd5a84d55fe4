//! The real binary under load, while it is killed, stopped, or left without room.

use crate::server::traffic::Traffic;
use crate::support::harness::*;
use std::collections::BTreeMap;
use std::time::Duration;

/// The most further kills that are made while none has met an open send.
const MOST_EXTRA_KILLS: usize = 200;

/// Kills a server under load, again and again. `MUSTER_KILLS` sets how often, and `MUSTER_SOAK_SEED` the moments.
fn kill_under_load(traffic: &Traffic) {
    let muster = &traffic.muster;
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.parse::<u64>().expect("a whole number"))
    };
    let (least, seed) = (
        setting("MUSTER_KILLS").unwrap_or(15) as usize,
        setting("MUSTER_SOAK_SEED").unwrap_or(1),
    );
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut pause = |most| std::thread::sleep(Duration::from_millis(rng.u64(..most)));
    let doubts = || {
        muster
            .run("ledger export")
            .stdout
            .matches("send_doubted")
            .count()
    };
    let mut kills = 0;
    // Kills that never met an open send would prove little.
    while kills < least || doubts() == 0 {
        assert!(
            kills < least + MOST_EXTRA_KILLS,
            "seed {seed}: no kill has met an open send"
        );
        if kills % 5 == 4 {
            // This one dies while it starts, or while it takes the tasks over.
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

/// Counts the children by outcome.
pub(crate) fn soak(traffic: &Traffic) -> BTreeMap<String, u64> {
    kill_under_load(traffic);
    traffic.audit(&traffic.muster.serve(""), &traffic.muster.token())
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
            traffic.let_run();
            server.process.signal("TERM");
        });
        server.process.finish().exits(0);
    }
    traffic.audit_spotless(&traffic.muster.serve(""));
}

#[test]
#[ignore = "mounts a small disk, which needs Linux and `unshare -rm`: add `-- --include-ignored`"]
fn a_full_disk_is_a_clear_error_and_work_resumes_when_there_is_room() {
    let (traffic, folder) = (Traffic::new(Muster::on(None)), "small");
    let mount = format!(
        "mkdir {folder} && mount -t tmpfs -o size=32m,mode=700 none {folder} && cp -p .muster/* {folder}; exec \"$@\""
    );
    let serve = [
        env!("CARGO_BIN_EXE_muster"),
        "serve",
        "--json",
        "--listen",
        "127.0.0.1:0",
        "--data",
        folder,
    ];
    let server = Server::of(traffic.muster.start_program(
        "unshare",
        &[&["-rm", "sh", "-c", &mount, "sh"], &serve[..]].concat(),
    ));
    (0..20).for_each(|_| assert_eq!(traffic.call(&server.url), None));

    let filler = format!("/proc/{}/cwd/{folder}/filler", server.process.id());
    assert_eq!(
        std::fs::write(&filler, vec![1; 32 << 20])
            .unwrap_err()
            .kind(),
        std::io::ErrorKind::StorageFull
    );
    let refusal = eventually(|| traffic.call(&server.url));
    assert!(
        refusal.contains("disk is full") && refusal.contains("free some space"),
        "{refusal}"
    );

    std::fs::remove_file(filler).unwrap();
    assert!(traffic.audit(&server, &traffic.muster.token())["accepted"] >= 40);
}
