//! Schedules as files.

use super::*;
use serde_json::json;

fn with_folder() -> Muster {
    let muster = Muster::new();
    muster
        .write("conf/plans/echo.yaml", format!("name: echo\n{ECHO}"))
        .write("conf/schedules/in.json", r#"{"word": "from a file"}"#)
        .write(
            "conf/schedules/daily.yaml",
            "plan: echo\ncron: 30 2 * * *\nzone: Europe/Berlin\ninput: in.json",
        )
        .write(
            "conf/schedules/often.yaml",
            "plan: echo\nevery: 1h\noverlap: allow\ninput: { word: inline }",
        );
    muster
}

fn names(muster: &Muster) -> Value {
    column(&muster.run("schedules list --json").exits(0).json(), "name")
}

#[test]
fn apply_adds_changes_and_prunes_schedules_with_their_plans() {
    let muster = with_folder();
    muster
        .run("apply conf")
        .exits(0)
        .stdout_has("3 changes made")
        .stderr_has("`muster serve`");
    assert_eq!(show(&muster, "daily")["input"]["word"], "from a file");
    muster.run("schedules pause daily").exits(0);
    muster
        .run("apply conf --locked")
        .exits(0)
        .stdout_has("as the files say");

    let often = show(&muster, "often");
    muster.write(
        "conf/schedules/often.yaml",
        "plan: echo\nevery: 60m\ninput: { word: new }",
    );
    muster
        .run("schedules add by-hand --plan echo --every 1h")
        .exits(0);
    muster
        .run("apply conf --dry-run --prune")
        .exits(0)
        .stdout_has("overlap: allow becomes skip")
        .stdout_has("its input changes")
        .stdout_has("2 changes would be made");
    assert_eq!(show(&muster, "often"), often);
    assert_eq!(muster.sql("SELECT count(*) FROM schedule_inputs"), "2");

    muster.run("apply conf").exits(0);
    assert_eq!(names(&muster), json!(["by-hand", "daily", "often"]));
    assert_eq!(show(&muster, "often")["next"], often["next"]);
    assert_eq!(show(&muster, "often")["input"]["word"], "new");
    muster.run("apply conf --prune").exits(0);
    assert_eq!(names(&muster), json!(["daily", "often"]));
    assert_eq!(show(&muster, "daily")["paused"], true);
    assert_eq!(muster.sql("SELECT count(*) FROM schedule_inputs"), "2");
}

#[test]
fn one_wrong_schedule_keeps_everything_from_being_applied() {
    let muster = with_folder();
    for (file, cause) in [
        ("plan: echo\nevery: 1h\ncorn: x", "unknown field `corn`"),
        ("plan: echo\ncron: */5 * * * *", "needs quotes"),
        ("plan: echo\ncron: 61 * * * *", "schedule `wrong`: the cron"),
        ("plan: echo", "say when it ticks"),
        ("plan: absent\nevery: 1h", "no plan is stored as `absent`"),
        ("plan: echo\nevery: 1h\ninput: { word: 1 }", "input/word"),
        ("plan: echo\nevery: 1h\ninput: absent.json", "absent.json"),
    ] {
        muster.write("conf/schedules/wrong.yaml", file);
        assert_ne!(muster.run("apply conf").stderr_has(cause).code, 0);
    }
    assert_eq!(muster.run("plans list --json").exits(0).json(), json!([]));
    assert_eq!(muster.sql("SELECT count(*) FROM schedule_inputs"), "0");
}
