//! A data directory that is not there, and one that two servers want.

use crate::support::harness::*;

#[test]
fn a_command_that_reads_refuses_a_directory_that_is_not_there_and_one_that_makes_it_says_so() {
    let mut muster = Muster::with_database(None);
    muster.write("p.yaml", "name: p\nsteps: { s: { value: 1 } }");
    let commands_that_read = [
        "tasks list",
        "agents list",
        "agents show a",
        "models list",
        "tools list",
        "plans list",
        "plans show p",
        "plans graph p",
        "keys list",
        "keys public",
        "approvals list",
        "contexts list",
        "usage",
        "ledger verify",
        "run p",
    ];
    for command in commands_that_read {
        muster
            .run(&format!("{command} --data typo"))
            .exits(2)
            .stderr_has("typo");
    }
    muster.run("plans check p.yaml --data typo").exits(0);
    muster.run("tasks list").exits(0).stderr_has("No tasks");
    muster.env.push(("MUSTER_DATA", "typo".into()));
    muster
        .run("tasks list")
        .exits(2)
        .stderr_has("there is no data directory typo");
    // Nothing has been created: the folder holds only the plan.
    assert_eq!(std::fs::read_dir(muster.folder.path()).unwrap().count(), 1);

    muster
        .run("plans add p.yaml")
        .exits(0)
        .stderr_has("Made the data directory typo.");
    assert_eq!(muster.run("plans add p.yaml").exits(0).stderr, "");
}

#[test]
fn of_servers_that_start_together_on_one_directory_one_stays_up() {
    let muster = Muster::with_database(None);
    let mut servers: Vec<_> = (0..6)
        .map(|_| muster.start("serve --listen 127.0.0.1:0"))
        .collect();
    while servers.len() > 1 {
        let refused = eventually(|| servers.iter_mut().position(Process::has_ended));
        servers
            .remove(refused)
            .finish()
            .exits(1)
            .stderr_has("a server is running on .muster already");
    }
    wait_until(|| muster.path(".muster/server.json").exists());
    assert!(!servers[0].has_ended());
}
