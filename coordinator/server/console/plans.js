// Stored plans, and the form that runs one.

import { confirm, typedJson } from "./actions.js";
import { get, message, newId, post } from "./api.js";
import { h, path, to } from "./dom.js";
import { graph } from "./graph.js";
import { agentLink, button, facts, field, heading, nothing, planLink, section, table } from "./parts.js";
import { text } from "./values.js";
import { sentence } from "./words.js";

const agentsOf = (plan) => h("span.badges", plan.agents.map(agentLink));

export async function plans() {
  const all = await get("/plans");
  const about = (plan) => [plan.description, plan.problems.map((problem) => h("p.caution", sentence(problem)))];
  const columns = [
    ["Plan", (plan) => planLink(plan.name), "narrow"],
    ["What it does", about, "prose"],
    ["Agents", agentsOf],
  ];
  return [
    heading("Plans"),
    all.length
      ? table(columns, all, (plan) => plan.name)
      : nothing("There are no plans. ", h("code", "muster plans add"), " stores one."),
  ];
}

/** A control for one property of the input, and how to read it. */
function property([label, schema], position, required) {
  const common = { name: `p${position}`, required: required.includes(label) };
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const control = choices
    ? h(
        "select",
        common,
        h("option"),
        choices.map((value) =>
          h("option", { value: JSON.stringify(value) }, typeof value === "string" ? value : JSON.stringify(value)),
        ),
      )
    : ["string", "number", "integer"].includes(schema.type)
      ? h("input", { ...common, autocomplete: "off" })
      : h("textarea.code", { ...common, rows: 4, placeholder: "JSON" });
  const read = () =>
    control.value === ""
      ? []
      : [[label, schema.type === "string" && !choices ? control.value : typedJson(`\`${label}\``, control.value)]];
  return { control: field(common.required ? label : `${label} (optional)`, control, schema.description), read };
}

/** The controls for the plan's input, and how to make a part of them. */
function inputForm(schema) {
  if (schema?.type === "object" && schema.properties) {
    const all = Object.entries(schema.properties).map((entry, position) =>
      property(entry, position, schema.required ?? []),
    );
    return [all.map((one) => one.control), () => ({ data: Object.fromEntries(all.flatMap((one) => one.read())) })];
  }
  const typed = h("textarea.code", { rows: 6, required: true });
  const isJson = h("input", { type: "checkbox", checked: Boolean(schema?.type) && schema.type !== "string" });
  const part = () => (isJson.checked ? { data: typedJson("The input", typed.value) } : { text: typed.value });
  return [[field("Input", typed), h("label.option", isJson, "It is JSON data, and not text")], part];
}

function run(plan) {
  const [[controls, part], id] = [inputForm(plan.document.input), newId()];
  confirm({
    title: `Run ${plan.name}`,
    body: controls,
    verb: "Start the task",
    act: async () => {
      const task = await post("/tasks", { plan: { name: plan.name }, message: message([part()], id) });
      location.hash = to(path`/tasks/${task.id}`);
      return "The task has started.";
    },
  });
}

export async function plan(_, name) {
  const [plan, { steps }] = await Promise.all([get(path`/plans/${name}`), get(path`/plans/${name}/graph`)]);
  const actions = [
    h("a.button", { href: to("/tasks", { plan: name }) }, "Its tasks"),
    button("Run", () => run(plan), "primary"),
  ];
  return [
    heading(name, { above: h("a", { href: "#/plans" }, "Plans"), actions }),
    plan.description && h("p.status", plan.description),
    plan.problems.map((problem) => h("p.caution", sentence(problem))),
    facts({ Agents: plan.agents.length > 0 && agentsOf(plan), Digest: h("code", plan.digest) }),
    graph(steps),
    section("Source", h(".tall", text(plan.source))),
  ];
}
