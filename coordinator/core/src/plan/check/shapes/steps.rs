//! Goes through a plan's steps, each after those that it depends on, and checks every template.
//!
//! The shapes here mirror the values in `machine/scope.rs`.

use super::Checker;
use super::kinds::Kinds;
use super::shape::ShapeId;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{
    Agents, Body, Call, Combine, Expect, MessageTemplate, OnFailure, Plan, Repeat, Step, Template,
    WaitTime, Work,
};
use muster_base::{PlanName, StepName};
use std::collections::BTreeMap;
use std::rc::Rc;

/// What is known of the variables and steps at one place in a plan.
#[derive(Clone)]
pub(super) struct Environment<'a> {
    pub input: ShapeId,
    pub item: ShapeId,
    pub result: ShapeId,
    /// The result of one round of the innermost `repeat`.
    pub round_result: ShapeId,
    /// The steps that have been checked. Nothing is known of any other.
    pub steps: Rc<BTreeMap<&'a StepName, StepShapes>>,
    /// An undo runs after the task has ended, and so can see any step's failure.
    pub is_undo: bool,
}

#[derive(Clone, Copy)]
pub(super) struct StepShapes {
    pub result: ShapeId,
    pub items: ShapeId,
    /// It has `on_failure: continue`.
    pub may_fail: bool,
}

impl<'a> Environment<'a> {
    fn with_result(&self, result: ShapeId) -> Self {
        Self {
            result,
            ..self.clone()
        }
    }

    fn steps_mut(&mut self) -> &mut BTreeMap<&'a StepName, StepShapes> {
        Rc::make_mut(&mut self.steps)
    }
}

impl<'a> Checker<'a> {
    /// Gives the shape of the plan's output.
    pub(super) fn plan(&mut self, plan: &'a Plan) -> ShapeId {
        let root = KeyPath::default();
        let input = plan.input.as_ref();
        let mut env = Environment {
            input: input.map_or(ShapeId::ANY, |schema| self.schema(schema)),
            item: ShapeId::ANY,
            result: ShapeId::ANY,
            round_result: ShapeId::ANY,
            steps: Rc::default(),
            is_undo: false,
        };
        for (key, label) in &plan.labels {
            self.template(label, &root.join("labels").join(key), &env);
        }
        let output = self.body(&plan.body, &root, &mut env);
        self.maybe(plan.text.as_ref(), &root.join("text"), &env);
        self.wanting(
            Kinds::LIST,
            plan.attach.as_ref(),
            &root.join("attach"),
            &env,
        );
        output
    }

    /// Adds the body's steps to `env`, and gives the shape of its output.
    fn body(&mut self, body: &'a Body, path: &KeyPath, env: &mut Environment<'a>) -> ShapeId {
        // Its steps shadow outer ones of the same name.
        for step in &body.steps {
            env.steps_mut().remove(&step.name);
        }
        let mut waiting: Vec<_> = body.steps.iter().collect();
        while let Some(position) = waiting.iter().position(|step| is_ready(step, env)) {
            let step = waiting.remove(position);
            let shapes = self.step(step, env);
            env.steps_mut().insert(&step.name, shapes);
        }
        if let Some(output) = &body.output {
            return self.template(output, &path.join("output"), env);
        }
        let results = body.steps.iter().map(|step| {
            let shapes = env.steps.get(&step.name);
            let result = shapes.map_or(ShapeId::ANY, |shapes| shapes.result);
            (step.name.as_str(), result)
        });
        self.shapes.record(results)
    }

    fn step(&mut self, step: &'a Step, outer: &Environment<'a>) -> StepShapes {
        let path = &step.path;
        self.wanting(
            Kinds::BOOL,
            step.condition.as_ref(),
            &path.join("if"),
            outer,
        );
        let mut env = outer.clone();
        let list = self.wanting(
            Kinds::LIST,
            step.for_each.as_ref(),
            &path.join("for_each"),
            outer,
        );
        if let Some(list) = list {
            env.item = self.shapes.content(list, Kinds::LIST);
        }
        let slot_result = self.slot(step, &env);

        let mut result = match list {
            Some(_) => self.shapes.list(slot_result),
            None => slot_result,
        };
        let may_fail = step.on_failure == OnFailure::Continue;
        if may_fail || step.condition.is_some() {
            result = self.shapes.or_null(result);
        }
        let entry = [
            ("index", self.shapes.of(Kinds::NUMBER)),
            ("item", list.map_or(ShapeId::ANY, |_| env.item)),
            ("ok", self.shapes.of(Kinds::BOOL)),
            ("result", self.shapes.or_null(slot_result)),
            ("outcome", self.shapes.of(Kinds::STRING)),
            ("detail", self.shapes.of(Kinds::STRING | Kinds::NULL)),
        ];
        let entry = self.shapes.record(entry);
        StepShapes {
            result,
            items: self.shapes.list(entry),
            may_fail,
        }
    }

    /// Checks the step's work and its `check`, and gives the shape of one slot's result.
    fn slot(&mut self, step: &'a Step, env: &Environment<'a>) -> ShapeId {
        let promised = self.promised_result(step);
        let computed = self.work(step, promised, env);
        let result = self.shapes.all_of(vec![promised, computed]);
        let with_result = env.with_result(result);
        for (position, check) in step.checks.iter().enumerate() {
            let path = step.path.join("check").join(position);
            self.wanting(Kinds::BOOL, Some(check), &path, &with_result);
        }
        self.combined(step, result)
    }

    fn combined(&mut self, step: &Step, answer: ShapeId) -> ShapeId {
        match step.call().map(|call| &call.combine) {
            Some(Combine::Collect) => self.shapes.list(answer),
            _ => answer,
        }
    }

    /// What is known of an accepted result without looking at the step's expressions.
    fn promised_result(&mut self, step: &'a Step) -> ShapeId {
        let expected = match (&step.expect, &step.work) {
            (Expect::Published, Work::Call(call)) => self.published_answer(call),
            (expect, _) => self.expected(expect),
        };
        let Work::Plan(name, ..) = &step.work else {
            return expected;
        };
        let output = self.stored_plan(name);
        self.shapes.all_of(vec![expected, output])
    }

    fn expected(&mut self, expect: &'a Expect) -> ShapeId {
        match expect {
            Expect::Schema(schema) => self.schema(schema),
            Expect::Text => self.shapes.of(Kinds::STRING),
            Expect::Parts => self.shapes.of(Kinds::LIST),
            Expect::Any | Expect::Published => ShapeId::ANY,
        }
    }

    /// What the cards of the call's agents say of their answers. An agent that is found by its
    /// skill may be one that is registered later.
    fn published_answer(&mut self, call: &Call) -> ShapeId {
        let (Some(pins), references @ [_, ..]) = (self.pins, call.references()) else {
            return ShapeId::ANY;
        };
        let mut answers = Vec::new();
        for reference in references {
            let pin = pins.get(&reference.name);
            let contracts = pin.and_then(|pin| pin.contracts.as_ref());
            let output = contracts.and_then(|contracts| contracts.output(call.skill.as_deref()));
            answers.push(output.map_or(ShapeId::ANY, |(_, expect)| self.expected(expect)));
        }
        self.shapes.any_of(answers)
    }

    /// A stored plan's own problems are not this plan's, so they are dropped.
    fn stored_plan(&mut self, name: &'a PlanName) -> ShapeId {
        let Some(program) = self.program else {
            return ShapeId::ANY;
        };
        if let Some(output) = self.stored_plans.get(name) {
            return *output;
        }
        let own_findings = std::mem::take(&mut self.findings);
        let output = self.plan(program.plan(name));
        self.findings = own_findings;
        self.stored_plans.insert(name, output);
        output
    }

    /// Gives the shape of what the work computes, if Muster computes it.
    fn work(&mut self, step: &'a Step, promised: ShapeId, env: &Environment<'a>) -> ShapeId {
        let path = &step.path;
        match &step.work {
            Work::Value(value) => return self.template(value, &path.join("value"), env),
            Work::Group(body, _) => return self.body(body, path, &mut env.clone()),
            Work::Repeat(round, repeat) => return self.repeat(&round.steps[0], repeat, env),
            Work::Sleep(time) => {
                self.wait_time(Some(time), &path.join("sleep"), env);
                return self.shapes.of(Kinds::NULL);
            }
            Work::Call(call) => self.call(call, path, promised, env),
            Work::Plan(_, message, _) => self.message(message, path, env),
            Work::Signal(signal) => {
                self.template(&signal.key, &path.join("signal").join("key"), env);
                self.wait_time(signal.deadline.as_ref(), &path.join("deadline"), env);
            }
            Work::Ask(ask) => {
                self.template(&ask.question, &path.join("ask"), env);
                self.wait_time(ask.deadline.as_ref(), &path.join("deadline"), env);
            }
            Work::Goal(_, goal) => {
                self.template(&goal.text, &goal.path.join("text"), env);
                self.maybe(goal.input.as_ref(), &path.join("send"), env);
            }
            Work::Fail(message) => self.maybe(Some(message), &path.join("fail"), env),
            Work::Proposed => {}
        }
        ShapeId::ANY
    }

    fn repeat(&mut self, round: &'a Step, repeat: &Repeat, outer: &Environment<'a>) -> ShapeId {
        // What a round computes may depend on `previous`, so that has only what is promised.
        let promised = self.promised_result(round);
        let mut env = Environment {
            round_result: self.combined(round, promised),
            ..outer.clone()
        };
        env.result = self.slot(round, &env);
        let path = round.path.join("repeat");
        self.wanting(
            Kinds::BOOL,
            repeat.until.as_ref(),
            &path.join("until"),
            &env,
        );
        self.wait_time(repeat.delay.as_ref(), &path.join("delay"), &env);
        env.result
    }

    fn call(&mut self, call: &'a Call, path: &KeyPath, answer: ShapeId, env: &Environment<'a>) {
        if let Agents::Chosen(choice, _) = &call.agents {
            self.wanting(
                Kinds::STRING | Kinds::LIST,
                Some(choice),
                &path.join("agent"),
                env,
            );
        }
        self.message(&call.message, path, env);
        let retry_if = call.retry.condition.as_ref();
        self.wanting(Kinds::BOOL, retry_if, &path.join("retry").join("if"), env);
        if let Some(approval) = &call.approval {
            let path = path.join("approval");
            self.wanting(
                Kinds::BOOL,
                approval.condition.as_ref(),
                &path.join("if"),
                env,
            );
            self.maybe(approval.show.as_ref(), &path.join("show"), env);
        }
        if let Combine::Vote { by } = &call.combine {
            self.maybe(by.as_ref(), &path.join("by"), &env.with_result(answer));
        }
        if let Some(undo) = &call.undo
            && let Some(undo_call) = undo.call()
        {
            let env = Environment {
                result: self.shapes.or_null(answer),
                is_undo: true,
                ..env.clone()
            };
            self.call(undo_call, &undo.path, ShapeId::ANY, &env);
        }
    }

    fn message(&mut self, message: &MessageTemplate, path: &KeyPath, env: &Environment<'a>) {
        self.maybe(message.send.as_ref(), &path.join("send"), env);
        self.wanting(
            Kinds::LIST,
            message.attach.as_ref(),
            &path.join("attach"),
            env,
        );
    }

    fn wait_time(&mut self, time: Option<&WaitTime>, path: &KeyPath, env: &Environment<'a>) {
        if let Some(WaitTime::Computed(template)) = time {
            self.template(template, path, env);
        }
    }

    /// Checks a key that the plan may not have, and whose value nothing reads.
    fn maybe(&mut self, template: Option<&Template>, path: &KeyPath, env: &Environment<'a>) {
        if let Some(template) = template {
            self.template(template, path, env);
        }
    }

    /// Checks a key whose value must be of one of these kinds.
    fn wanting(
        &mut self,
        wanted: Kinds,
        template: Option<&Template>,
        path: &KeyPath,
        env: &Environment<'a>,
    ) -> Option<ShapeId> {
        let shape = self.template(template?, path, env);
        let kinds = self.shapes.kinds(shape);
        if kinds.is_never(wanted) {
            let what = format!("needs {wanted}{}, but gives {kinds}", path.in_key());
            let help = match wanted {
                Kinds::BOOL => "compare it with something, as in `x > 0` or `x != null`",
                _ => "correct the expression, or the schema of what it reads",
            };
            self.findings.add(Problem::about(path, what).help(help));
        }
        Some(shape)
    }

    fn template(&mut self, template: &Template, path: &KeyPath, env: &Environment<'a>) -> ShapeId {
        match template {
            Template::Literal(value) => self.shapes.of(Kinds::of(value)),
            Template::Whole(expression) => {
                let shape = self.expression(expression, path, env);
                self.shapes.in_json(shape)
            }
            Template::Text(pieces) => {
                for piece in pieces {
                    self.template(piece, path, env);
                }
                self.shapes.of(Kinds::STRING)
            }
            Template::List(items) => {
                let items = items.iter().enumerate();
                let items = items.map(|(at, item)| self.template(item, &path.join(at), env));
                let items = items.collect();
                let item = self.shapes.any_of(items);
                self.shapes.list(item)
            }
            Template::Map(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(key, field)| (key.as_str(), self.template(field, &path.join(key), env)))
                    .collect();
                self.shapes.record(fields)
            }
        }
    }
}

fn is_ready(step: &Step, env: &Environment<'_>) -> bool {
    let mut dependencies = step.dependencies.iter().rev();
    dependencies.all(|dependency| env.steps.contains_key(&dependency.step))
}
