//! What is relayed from agents, and what is withdrawn.

use super::*;

/// The fields of Muster's extension in an update's metadata.
fn marks(update: &Value) -> &Value {
    &update["metadata"][REPORT_URI]
}

#[test]
fn tokens_arrive_before_the_agent_ends_and_the_result_closes_them() {
    for make_agent in [EventScript::streaming_agent, EventScript::polled_agent] {
        let script = EventScript::default();
        let (muster, server) = serve(&make_agent(&script), &streaming_plan("agent: a"));
        let mut window = ChatWindow::send(&server);
        script.set_status("WORKING", "Looking up the bridges...");
        window.read_until(|window| !window.statuses().is_empty());
        script.say("<think>A secret.</think>Braga has");
        window.wait_for_text("Braga has");
        let id = json!(window.task.id);
        muster.wait_for_task(&id, has_remote_tasks(1));
        let records = muster.sql("SELECT count(*) FROM records");
        script.say(" nine");
        window.wait_for_text("Braga has nine");
        assert_eq!(muster.sql("SELECT count(*) FROM records"), records);

        script.say(" bridges.");
        script.set_status("COMPLETED", "");
        window.wait_for_state(TaskState::Completed);
        assert_eq!(window.text(), "Braga has nine bridges.");
        assert_eq!(window.printed(), "Braga has nine bridges.");
        assert_eq!(window.statuses(), ["Looking up the bridges..."]);
        let updates = window.artifact_updates();
        let (last, drafts) = updates.split_last().unwrap();
        assert!(
            drafts
                .iter()
                .all(|draft| *marks(draft) == json!({"provisional": true}))
        );
        assert_eq!(*marks(last), Value::Null);
        assert_eq!(last["lastChunk"], true);
        assert_contains(
            &window.task.metadata[REPORT_URI]["progress"],
            "1 of 1 child accepted",
        );
    }
}

#[test]
fn tokens_in_status_messages_are_relayed_from_a_stream_or_from_polls() {
    for make_agent in [EventScript::streaming_agent, EventScript::polled_agent] {
        let script = EventScript::default();
        let (_muster, server) = serve(&make_agent(&script), &streaming_plan("agent: a"));
        let mut window = ChatWindow::send(&server);
        script.set_status("WORKING", "Bra");
        script.set_status("WORKING", "ga has");
        window.wait_for_text("Braga has");
        script.set_status("WORKING", " nine.");
        script.set_status("COMPLETED", "");
        window.wait_for_state(TaskState::Completed);
        assert_eq!(window.printed(), "Braga has nine.");
    }
}

#[test]
fn a_file_is_relayed_as_it_comes_and_not_sent_again() {
    let script = EventScript::default();
    let plan = "steps: { s: { agent: a, stream: true, expect: parts } }\noutput: null\nattach: ${{ steps.s.result }}";
    let (_muster, server) = serve(&script.streaming_agent(), plan);
    let mut window = ChatWindow::send(&server);
    let file =
        json!({"raw": "AAEC", "filename": "map.bin", "mediaType": "application/octet-stream"});
    script.say("Here is");
    script.say(" the map.");
    script.add_part(file.clone());
    window.read_until(|window| window.parts().any(|part| json!(part) == file));
    script.set_status("COMPLETED", "");
    window.wait_for_state(TaskState::Completed);
    assert_eq!(window.printed(), "Here is the map.");
    assert_eq!(json!(window.events).to_string().matches("AAEC").count(), 1);
}

#[test]
fn a_rejected_draft_is_withdrawn_before_the_retry_and_is_nowhere_else() {
    let scripts = [EventScript::default(), EventScript::default()];
    let for_agent = scripts.clone();
    let agent = Mock::streaming(move |call| for_agent[call.nth.min(1)].answer(call));
    let plan = streaming_plan("agent: a, retry: 1, check: \"${{ result.contains('nine') }}\"");
    let (_muster, server) = serve(&agent, &plan);
    let mut window = ChatWindow::send(&server);
    scripts[0].say("Braga has ten.");
    window.wait_for_text("Braga has ten.");
    let stored = server.call("GetTask", json!({"id": window.task.id}));
    assert!(!stored.to_string().contains("Braga"), "{stored}");

    scripts[0].set_status("COMPLETED", "");
    window.wait_for_text("");
    assert_eq!(
        marks(window.artifact_updates().pop().unwrap())["withdrawn"],
        true
    );
    scripts[1].say("Braga has nine.");
    scripts[1].set_status("COMPLETED", "");
    window.wait_for_state(TaskState::Completed);
    assert_eq!(window.text(), "Braga has nine.");
}

#[test]
fn a_task_that_fails_or_is_canceled_leaves_no_text() {
    for state in [TaskState::Failed, TaskState::Canceled] {
        let script = EventScript::default();
        let (muster, server) = serve(&script.streaming_agent(), &streaming_plan("agent: a"));
        let mut window = ChatWindow::send(&server);
        script.say("A canary");
        window.wait_for_text("A canary");
        if state == TaskState::Failed {
            script.set_status("FAILED", "out of ink");
        } else {
            server.call("CancelTask", json!({"id": window.task.id}));
        }
        window.wait_for_state(state);
        assert_eq!(window.text(), "");
        assert_eq!(
            window.statuses().len(),
            1,
            "the last status says what went wrong"
        );
        assert!(!muster.stored_text().contains("canary"));
    }
}

#[test]
fn a_result_that_differs_from_the_draft_replaces_it() {
    let script = EventScript::default();
    let plan = "steps: { s: { agent: a, stream: true, expect: { type: object } } }";
    let (_muster, server) = serve(&script.streaming_agent(), plan);
    let mut window = ChatWindow::send(&server);
    script.say(r#"{"bridges": 9}"#);
    window.wait_for_text(r#"{"bridges": 9}"#);
    script.set_status("COMPLETED", "");
    window.wait_for_state(TaskState::Completed);
    assert_eq!(
        json!(Vec::from_iter(window.parts())),
        json!([{"data": {"s": {"bridges": 9}}}])
    );
}

#[test]
fn what_was_said_before_a_question_arrives_before_the_stream_ends() {
    let script = EventScript::default();
    let (muster, server) = serve(&script.streaming_agent(), &streaming_plan("agent: a"));
    let mut window = ChatWindow::send(&server);
    muster.wait_for_newest_task(has_remote_tasks(1));
    script.say("There are two towns of that name.");
    script.set_status("INPUT_REQUIRED", "Which one?");
    window.wait_for_state(TaskState::InputRequired);
    assert_eq!(window.text(), "There are two towns of that name.");
    assert_eq!(window.statuses(), ["Which one?"]);
}

#[test]
fn a_stored_plan_streams_only_if_the_step_that_runs_it_says_so() {
    for (keys, streams) in [("stream: true", true), ("", false)] {
        let [inner, other] = [EventScript::default(), EventScript::default()];
        let muster = Muster::new();
        muster.add_agent("a", &inner.streaming_agent().url);
        muster.add_agent("b", &other.streaming_agent().url);
        muster.add_plan("inner", &streaming_plan("agent: a"));
        let last = "last: { needs: nested, agent: b, expect: text, stream: true }";
        muster.add_plan(
            "outer",
            &format!("steps: {{ nested: {{ plan: inner, {keys} }}, {last} }}"),
        );
        let server = muster.serve("");
        let mut params = message("m", json!({}));
        params["message"]["metadata"] = json!({"skillId": "outer"});
        let mut window = ChatWindow::open(&server, Method::SendStreamingMessage, &params, "");
        inner.say("Inner.");
        inner.set_status("COMPLETED", "");
        other.say("Last.");
        window.read_until(|window| window.text().ends_with("Last."));
        assert_eq!(
            window.text(),
            if streams { "Inner.\n\nLast." } else { "Last." }
        );
    }
}

#[test]
fn drafts_pass_through_a_parent_muster_and_never_become_its_result() {
    for parent_keys in ["stream: true", "stream: false"] {
        let script = EventScript::default();
        let (child, child_server) = serve(&script.streaming_agent(), &streaming_plan("agent: a"));
        let parent = Muster::new();
        parent.add_agent("child", &format!("{}/plans/p/", child_server.url));
        let step = format!("{{ agent: child, expect: text, {parent_keys} }}");
        parent.add_plan(
            "p",
            &format!("steps: {{ s: {step} }}\noutput: ${{{{ steps.s.result }}}}"),
        );
        let server = parent.serve("");
        let mut window = ChatWindow::send(&server);
        let child_task = child.wait_for_newest_task(has_remote_tasks(1));
        let subscription = json!({"id": child_task["id"]});
        let mut at_child =
            ChatWindow::open(&child_server, Method::SubscribeToTask, &subscription, "");
        script.say("Braga has");
        at_child.wait_for_text("Braga has");
        if parent_keys == "stream: true" {
            window.wait_for_text("Braga has");
        }
        script.say(" nine.");
        script.set_status("COMPLETED", "");
        window.wait_for_state(TaskState::Completed);
        assert_eq!(window.printed(), "Braga has nine.");
        assert_eq!(
            parent.show_task(&json!(window.task.id))["result"],
            "Braga has nine."
        );
    }
}
