//! The labels that a new task gets, and the mistakes in a plan's `labels`.

use super::*;
use muster_base::Labels;

const ID: TaskId = TaskId(uuid::Uuid::from_u128(7));

fn plan_with(labels: &str) -> String {
    format!("labels: {labels}\nsteps: {{ s: {{ value: 1 }} }}")
}

/// The labels of a task, or why it is refused. `own` are those that Muster gives it.
fn labels_of(in_plan: &str, input: Value, callers: Value, own: &[&str]) -> Result<Value, String> {
    let plan = compile(&plan_with(in_plan)).root;
    let mut message = Message::user(vec![Part::data(input), Part::text("hello")]);
    let block = json!({"labels": callers});
    message
        .metadata
        .insert(a2a_types::COORDINATION_URI.into(), block);
    let options = RequestOptions {
        labels: Labels::from_iter(own.iter().map(|text| text.parse().unwrap())),
        ..RequestOptions::default()
    };
    let request = Request::admit(message, &plan).unwrap();
    let mut request = request.with_options(options, &plan);
    let completed = request.complete_labels(&plan, ID, &Caller::Anonymous);
    completed.map_err(|refusal| refusal.message)?;
    Ok(json!(request.labels))
}

#[test]
fn a_plans_labels_are_text_made_from_the_input_the_message_and_the_task() {
    let in_plan = "
  order: ${{ input.order }}
  rush: ${{ input.rush }}
  coupon: ${{ input.coupon }}
  said: ${{ message.text }}!
  who: ${{ task.caller }}
  own: ${{ task.id == task.context_id }}
  tier: 2";
    let input = json!({"order": 1042.0, "rush": true, "coupon": null});
    let expected = json!({
        "order": "1042", "rush": "true", "said": "hello!", "who": "anonymous", "own": "true",
        "tier": "2", "shop": "7.5",
    });
    let callers = json!({"shop": 7.5, "none": null});
    assert_eq!(labels_of(in_plan, input, callers, &[]), Ok(expected));
}

#[test]
fn musters_labels_win_over_the_plans_and_a_caller_overrides_neither() {
    let with = |order: Value, callers: Value| {
        let in_plan = "{ order: '${{ input.order }}', source: plan }";
        let own = ["source=muster", "schedule=nightly"];
        labels_of(in_plan, json!({"order": order}), callers, &own)
    };
    let expected = json!({"order": "1", "source": "muster", "schedule": "nightly"});
    assert_eq!(with(json!(1), json!({"order": "1"})), Ok(expected));
    for (order, callers, cause) in [
        (json!(1), json!({"order": 2}), "is set by plan `p`"),
        (json!(null), json!({"order": 2}), "is set by plan `p`"),
        (json!(1), json!({"schedule": "x"}), "is set by Muster"),
    ] {
        let refusal = with(order, callers).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_label_that_cannot_be_set_refuses_the_task_and_says_why() {
    let numbered = |count: usize| Value::from_iter((0..count).map(|n| (format!("k{n}"), n)));
    let with = |input, callers| labels_of("{ order: '${{ input.order }}' }", input, callers, &[]);
    let good = || json!({"order": 1});
    assert!(with(good(), numbered(31)).is_ok());
    for (input, callers, cause) in [
        (json!({}), json!({}), "labels.order: plan `p` cannot set"),
        (json!({"order": [1]}), json!({}), "`order` is a list"),
        (json!({"order": "x".repeat(257)}), json!({}), "limit of 256"),
        (good(), json!(["a=b"]), "must be an object"),
        (good(), json!({"a b": 1}), "cannot be a label's key"),
        (good(), json!({"schedule": "x"}), "`schedule` is reserved"),
        (good(), json!({"a": {}}), "`a` is a map"),
        (good(), numbered(32), "would have 33, past the limit of 32"),
    ] {
        let refusal = with(input, callers).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_plan_with_a_wrong_label_does_not_compile() {
    let too_many = Value::from_iter((0..33).map(|n| (format!("k{n}"), n)));
    for (labels, cause) in [
        ("[order]", "must be a map"),
        ("{ 'an order': 1 }", "cannot be a label's key"),
        ("{ schedule: nightly }", "`schedule` is reserved"),
        ("{ order: [1] }", "is a list"),
        ("{ order: '${{ steps.s.result }}' }", "before any step runs"),
        ("{ order: '${{ item }}' }", "item"),
        (&format!("{{ order: {} }}", "x".repeat(257)), "limit of 256"),
        (&too_many.to_string(), "limit of 32"),
    ] {
        let text = format!("name: p\n{}", plan_with(labels));
        let source = Source::gather("plan.yaml".into(), text, |_| Err(String::new()));
        let problems = source.check(&BTreeMap::new(), None).err().unwrap();
        assert_eq!(problems[0].line, 2);
        assert!(problems[0].message.contains(cause), "{labels}");
    }
}
