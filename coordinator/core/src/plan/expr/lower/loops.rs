//! Lowers the calls that declare a variable: loops and bindings. CEL calls them macros.
//!
//! The parser expands the standard ones, such as `list.map(x, x + 1)`, into folds. It leaves the
//! others as calls.

use super::{Lowered, Lowering, identifier_name};
use crate::plan::expr::tree::{Binding, ExprNode, Loop, LoopAction, Quantifier};
use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, LiteralValue};

pub(in crate::plan::expr) struct Macro {
    pub name: &'static str,
    form: Form,
    example: &'static str,
}

#[derive(Clone, Copy)]
enum Form {
    /// The parser expands every correct use, so a call of it is a mistake.
    Expanded,
    /// `list.name(item, body)`.
    OneVariable(LoopAction),
    /// `list.name(position, item, body)`.
    TwoVariables(LoopAction),
    /// Likewise, and a filter may come before the body.
    Transform(LoopAction),
    Bind(Binding),
}

const fn known(name: &'static str, form: Form, example: &'static str) -> Macro {
    Macro {
        name,
        form,
        example,
    }
}

pub(in crate::plan::expr) const MACROS: [Macro; 14] = [
    known("map", Form::Expanded, "list.map(x, x + 1)"),
    known("filter", Form::Expanded, "list.filter(x, x > 0)"),
    known(
        "all",
        Form::TwoVariables(LoopAction::Test(Quantifier::All)),
        "list.all(x, x > 0)",
    ),
    known(
        "exists",
        Form::TwoVariables(LoopAction::Test(Quantifier::Any)),
        "list.exists(x, x > 0)",
    ),
    known(
        "exists_one",
        Form::TwoVariables(LoopAction::ExistsOne),
        "list.exists_one(x, x > 0)",
    ),
    known(
        "existsOne",
        Form::TwoVariables(LoopAction::ExistsOne),
        "list.existsOne(x, x > 0)",
    ),
    known(
        "transformList",
        Form::Transform(LoopAction::TransformList),
        "list.transformList(i, x, i * x)",
    ),
    known(
        "transformMap",
        Form::Transform(LoopAction::TransformMap),
        "map.transformMap(key, x, x + 1)",
    ),
    known(
        "transformMapEntry",
        Form::Transform(LoopAction::TransformMapEntry),
        "list.transformMapEntry(i, x, {x.id: x})",
    ),
    known(
        "sortBy",
        Form::OneVariable(LoopAction::SortBy),
        "list.sortBy(x, x.price)",
    ),
    known(
        "groupBy",
        Form::OneVariable(LoopAction::GroupBy),
        "list.groupBy(x, x.country)",
    ),
    known(
        "cel.bind",
        Form::Bind(Binding::Plain),
        "cel.bind(x, input.a + 1, x * x)",
    ),
    known(
        "optMap",
        Form::Bind(Binding::OptMap),
        "input.?a.optMap(x, x + 1)",
    ),
    known(
        "optFlatMap",
        Form::Bind(Binding::OptFlatMap),
        "input.?a.optFlatMap(x, x.?b)",
    ),
];

/// A loop as it is written.
struct LoopSyntax<'e> {
    action: LoopAction,
    collection: &'e IdedExpr,
    variables: Vec<&'e str>,
    filter: Option<&'e IdedExpr>,
    body: &'e IdedExpr,
}

impl Lowering<'_> {
    pub(super) fn macro_call(
        &mut self,
        known: &Macro,
        target: Option<&IdedExpr>,
        args: &[IdedExpr],
    ) -> Lowered {
        if let Form::Bind(binding) = known.form
            && let (None, Binding::Plain, [variable, value, body])
            | (Some(value), _, [variable, body]) = (target, binding, args)
            && let Some(variable) = identifier_name(variable)
        {
            self.mark_costly();
            let value = self.lower(value)?;
            let body = self.lower_with(&[variable], body)?;
            return Ok(ExprNode::Bind(binding, Box::new([value, body])));
        }
        match target.and_then(|collection| loop_syntax(known.form, collection, args)) {
            Some(syntax) => self.lower_loop(&syntax),
            None => {
                let what = format!("calls `{}` in the wrong form", known.name);
                let help = format!("it is written like `{}`", known.example);
                Err(self.problem(known.name, &what, help))
            }
        }
    }

    pub(super) fn expanded_loop(&mut self, fold: &ComprehensionExpr) -> Lowered {
        let syntax = syntax_of_fold(fold).ok_or_else(|| self.unsupported())?;
        self.lower_loop(&syntax)
    }

    fn lower_loop(&mut self, syntax: &LoopSyntax<'_>) -> Lowered {
        self.mark_costly();
        let variables = &syntax.variables;
        let collection = self.lower(syntax.collection)?;
        let filter = syntax
            .filter
            .map(|filter| self.lower_with(variables, filter));
        let lowered = Loop {
            action: syntax.action,
            has_two_variables: variables.len() == 2,
            filter: filter.transpose()?,
            body: self.lower_with(variables, syntax.body)?,
        };
        Ok(ExprNode::Loop(Box::new(collection), Box::new(lowered)))
    }

    /// Lowers an expression that can see more variables.
    fn lower_with(&mut self, variables: &[&str], expr: &IdedExpr) -> Lowered {
        let outer_count = self.locals.len();
        self.locals
            .extend(variables.iter().map(|name| (*name).to_owned()));
        let lowered = self.lower(expr);
        self.locals.truncate(outer_count);
        lowered
    }
}

/// `None` if the arguments do not fit the form.
fn loop_syntax<'e>(
    form: Form,
    collection: &'e IdedExpr,
    args: &'e [IdedExpr],
) -> Option<LoopSyntax<'e>> {
    let (action, variables, filter) = match (form, args) {
        (Form::OneVariable(action), [_, _]) => (action, &args[..1], None),
        (Form::TwoVariables(action) | Form::Transform(action), [_, _, _]) => {
            (action, &args[..2], None)
        }
        (Form::Transform(action), [_, _, filter, _]) => (action, &args[..2], Some(filter)),
        _ => return None,
    };
    let variables: Vec<_> = variables
        .iter()
        .map(identifier_name)
        .collect::<Option<_>>()?;
    if matches!(variables[..], [first, second] if first == second) {
        return None;
    }
    Some(LoopSyntax {
        action,
        collection,
        variables,
        filter,
        body: args.last()?,
    })
}

/// A fold's initial value and the shape of its step show which macro the parser expanded.
fn syntax_of_fold(fold: &ComprehensionExpr) -> Option<LoopSyntax<'_>> {
    let Expr::Call(step) = &fold.loop_step.expr else {
        return None;
    };
    let (action, filter, body) = match (&fold.accu_init.expr, step.args.as_slice()) {
        // `all` starts from true, with `@result && test`. `exists` starts from false, with `||`.
        (Expr::Literal(LiteralValue::Boolean(initial)), [_, test]) => {
            let quantifier = if **initial {
                Quantifier::All
            } else {
                Quantifier::Any
            };
            (LoopAction::Test(quantifier), None, test)
        }
        // `test ? @result + 1 : @result`
        (Expr::Literal(LiteralValue::Int(_)), [test, _, _]) => (LoopAction::ExistsOne, None, test),
        // `@result + [element]`
        (Expr::List(_), [_, _]) => (
            LoopAction::TransformList,
            None,
            appended_element(&fold.loop_step)?,
        ),
        // `test ? @result + [element] : @result`
        (Expr::List(_), [test, append, _]) => {
            let element = appended_element(append)?;
            if identifier_name(element) == Some(fold.iter_var.as_str()) {
                (LoopAction::Filter, None, test)
            } else {
                (LoopAction::TransformList, Some(test), element)
            }
        }
        _ => return None,
    };
    Some(LoopSyntax {
        action,
        collection: &fold.iter_range,
        variables: vec![fold.iter_var.as_str()],
        filter,
        body,
    })
}

/// The `x` of `@result + [x]`.
fn appended_element(append: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::Call(add) = &append.expr else {
        return None;
    };
    match &add.args.last()?.expr {
        Expr::List(list) => list.elements.first(),
        _ => None,
    }
}
