//! `muster models` and `muster tools`.

use super::agents::state;
use super::api::Api;
use super::args::{AddModelArgs, AddToolsArgs, ModelsCommand, TermsArgs, ToolsCommand};
use super::terminal::{Out, one_line, row};
use super::{Exit, Outcome};
use muster_base::AgentName;
use muster_engine::registry::{Model, Pace, Program, Tools};
use muster_server::service::{AddModel, AddTools, AgentView, Code, Done, Failure, Removed, Terms};
use std::path::Path;

fn terms(
    TermsArgs {
        name,
        rate,
        max_concurrent,
        approval_role,
        replace,
        credentials,
    }: TermsArgs,
) -> Terms {
    let (credentials, pace) = (
        credentials.seen_from(Path::new("")),
        Pace {
            rate,
            max_concurrent,
        },
    );
    Terms {
        name,
        replace,
        approval_role,
        credentials,
        pace,
        unknown: Default::default(),
    }
}

async fn remove(api: &Api, path: &str, name: &AgentName, out: Out) -> Result<(), Failure> {
    let done: Done<Removed> = api.delete(&format!("{path}/{name}")).await?;
    out.warn(&done.warnings);
    out.either(&done, |_| format!("removed `{name}`"));
    Ok(())
}

pub(super) async fn models(api: &Api, command: ModelsCommand, out: Out) -> Outcome {
    match command {
        ModelsCommand::Add(args) => {
            let AddModelArgs {
                base_url: url,
                model: id,
                key_env,
                options,
                no_structured_output,
                terms: mut given,
            } = *args;
            given.credentials.bearer_env = key_env.or(given.credentials.bearer_env);
            let model = Model {
                id,
                options: options.into_iter().collect(),
                no_structured_output,
            };
            let done: Done<AgentView> = api
                .post(
                    "/models",
                    &AddModel {
                        url,
                        model,
                        terms: terms(given),
                    },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |Done { what, .. }| {
                one_line(&format!(
                    "added `{}`: {} at {}",
                    what.name, what.version, what.endpoint
                ))
            });
        }
        ModelsCommand::List => {
            let (all, none) = (
                api.get::<Vec<AgentView>>("/models").await?,
                "No models yet. `muster models add` registers one.",
            );
            out.list(&all, &["NAME", "STATE", "MODEL", "ENDPOINT"], none, |one| {
                row([&one.name, &state(one), &one.version, &one.endpoint])
            });
        }
        ModelsCommand::Remove { name } => remove(api, "/models", &name, out).await?,
    }
    Ok(Exit::Done)
}

/// It is found now, since a server that is started later has another `PATH` and another folder.
fn program(command: Vec<String>, env: Vec<String>) -> Result<Option<Program>, Failure> {
    let Some((name, arguments)) = command.split_first() else {
        return Ok(None);
    };
    let unfound = |error: &dyn std::fmt::Display| {
        Code::Invalid.because(format!("cannot run `{name:.200}`: {error}"))
    };
    let (path, folder) = (
        which::which(name).map_err(|error| unfound(&error))?,
        std::env::current_dir().map_err(|error| unfound(&error))?,
    );
    Ok(Some(Program {
        path: folder.join(path),
        arguments: arguments.to_vec(),
        folder,
        env,
    }))
}

pub(super) async fn tools(api: &Api, command: ToolsCommand, out: Out) -> Outcome {
    match command {
        ToolsCommand::Add(args) => {
            let AddToolsArgs {
                url,
                allow,
                env,
                terms: given,
                command,
            } = *args;
            let tools = Tools {
                program: program(command, env)?,
                allow,
            };
            let done: Done<AgentView> = api
                .post(
                    "/tools",
                    &AddTools {
                        url,
                        tools,
                        terms: terms(given),
                    },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |Done { what, .. }| {
                one_line(&format!(
                    "pinned the tools of `{}`: {}",
                    what.name,
                    what.skills.join(", ")
                ))
            });
        }
        ToolsCommand::List => {
            let (all, none) = (
                api.get::<Vec<AgentView>>("/tools").await?,
                "No tool servers yet. `muster tools add` registers one.",
            );
            out.list(&all, &["NAME", "STATE", "SERVER", "TOOLS"], none, |one| {
                row([
                    &one.name,
                    &state(one),
                    &one.endpoint,
                    &one.skills.join(", "),
                ])
            });
        }
        ToolsCommand::Remove { name } => remove(api, "/tools", &name, out).await?,
    }
    Ok(Exit::Done)
}
