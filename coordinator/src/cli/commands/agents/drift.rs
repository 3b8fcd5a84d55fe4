//! `muster agents check` and `diff`.

use crate::cli::client::Api;
use crate::cli::output::terminal::{Out, columns, one_line, row};
use crate::cli::{Exit, Outcome};
use muster_base::AgentName;
use muster_server::service::{CheckAgents, Checked, Comparison, Finding};

fn summary(
    Checked {
        name,
        state,
        comparison,
        ..
    }: &Checked,
) -> (&'static str, String) {
    match state {
        Finding::Unchanged => ("unchanged", "its card is one that is approved".into()),
        Finding::Drifted => (
            "drifted",
            format!("{}; see `muster agents diff {name}`", comparison.gist()),
        ),
        Finding::Approved => (
            "approved",
            format!("its policy has let these through: {}", comparison.gist()),
        ),
        Finding::Unreachable => (
            "unreachable",
            "its card cannot be fetched, which is no drift".into(),
        ),
        Finding::Unchecked => (
            "unchecked",
            "its card came from a file; `agents add --replace` reads that again".into(),
        ),
    }
}

fn warn_if_unfetched(checked: &Checked, out: Out) {
    out.warn(
        checked
            .error
            .iter()
            .map(|why| format!("`{}`: {why}", checked.name)),
    );
}

pub(crate) async fn check(api: &Api, names: Vec<AgentName>, out: Out) -> Outcome {
    let all: Vec<Checked> = api.post("/agent-checks", &CheckAgents { names }).await?;
    all.iter()
        .for_each(|checked| warn_if_unfetched(checked, out));
    out.list(
        &all,
        &["NAME", "STATE", "DETAIL"],
        "No agents yet. `muster agents add NAME URL` registers one.",
        |checked| {
            let (state, detail) = summary(checked);
            row([&checked.name, &state, &detail])
        },
    );
    Ok(
        if all.iter().any(|checked| checked.state == Finding::Drifted) {
            Exit::Fault
        } else {
            Exit::Done
        },
    )
}

pub(crate) async fn diff(api: &Api, name: &AgentName, out: Out) -> Outcome {
    let checked: Checked = api.post(&format!("/agents/{name}/diff"), &()).await?;
    warn_if_unfetched(&checked, out);
    out.either(&checked, in_words);
    Ok(if checked.state == Finding::Unreachable {
        Exit::Fault
    } else {
        Exit::Done
    })
}

fn in_words(checked: &Checked) -> String {
    let Checked {
        name,
        digest,
        comparison:
            Comparison {
                changes,
                breaks,
                joins,
                obstacle,
            },
        ..
    } = checked;
    if checked.state != Finding::Drifted {
        return format!("`{name}`: {}", summary(checked).1);
    }
    let verdict = |is_compatible| {
        if is_compatible {
            "compatible"
        } else {
            "needs a person"
        }
    };
    let changes: Vec<_> = changes
        .iter()
        .map(|change| row([&change.aspect, &verdict(change.compatible), &change.what]))
        .collect();
    let mut plans: Vec<_> = breaks
        .iter()
        .map(|problem| format!("It would break {}", one_line(problem)))
        .collect();
    plans.extend(
        joins
            .iter()
            .map(|plan| format!("Plan `{plan}` would begin to send it work, for a new skill.")),
    );
    let (plans, next) = match obstacle {
        Some(why) => (
            String::new(),
            format!("It cannot be approved as it is: {}", one_line(why)),
        ),
        None => (
            if plans.is_empty() {
                "It would break no stored plan.".into()
            } else {
                plans.join("\n")
            },
            format!("To pin exactly this card: muster agents approve {name} --digest {digest:.23}"),
        ),
    };
    let sections = [
        format!("`{name}` has drifted, to {digest}"),
        columns(&changes),
        plans,
        next,
    ];
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}
