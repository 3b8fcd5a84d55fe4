//! The tree that an expression is lowered to. Every name in it is resolved.

use super::functions::Function;
use super::operators::Operator;
use super::types::ValueType;
use super::{Scope, StepField, Variable};
use muster_base::StepName;
use serde_json::Value;

pub(in crate::plan) enum ExprNode {
    Literal(Value),
    /// A literal such as `b'abc'`.
    Bytes(Vec<u8>),
    /// The name of a type, such as `string`.
    Type(ValueType),
    Variable(Variable),
    /// `now()`.
    Now,
    /// A variable of a [`Loop`] or a [`Binding`]. 0 is the one that was declared last, 1 the one
    /// before it, and so on. Its name is only for messages.
    Local(usize, Box<str>),
    /// `steps.NAME.FIELD`.
    Step(StepName, StepField),
    /// `has(container.key)`.
    Has(Box<ExprNode>, String),
    /// `container[key]`, or `container.key`. If the container is an optional, so is the result.
    Index(Box<[ExprNode; 2]>),
    /// `container[?key]`, or `container.?key`. It gives an optional.
    OptionalIndex(Box<[ExprNode; 2]>),
    List(Vec<ExprNode>),
    /// Each entry is a key and its value.
    Map(Vec<[ExprNode; 2]>),
    /// The optional `x` of `[?x]` or `{?key: x}`. It is only ever an item of a `List` or a value of
    /// a `Map`, which takes its value or else leaves it out.
    IfPresent(Box<ExprNode>),
    Not(Box<ExprNode>),
    /// `a || b` or `a && b`.
    Logic(Quantifier, Box<[ExprNode; 2]>),
    /// `condition ? if_true : if_false`.
    Conditional(Box<[ExprNode; 3]>),
    Binary(Operator, Box<[ExprNode; 2]>),
    Call(Call),
    /// The list or map to loop over, and what to do with each item.
    Loop(Box<ExprNode>, Box<Loop>),
    /// A value, and a body that sees it as `Local(0)`.
    Bind(Binding, Box<[ExprNode; 2]>),
}

impl ExprNode {
    /// Adds the value of each variable and step that it names, in any branch, to `values`.
    pub(in crate::plan) fn collect_reads(&self, scope: &dyn Scope, values: &mut Vec<Value>) {
        let operands: Vec<&Self> = match self {
            Self::Variable(variable) => return values.push(scope.variable(*variable).into_owned()),
            Self::Now => return values.push(scope.variable(Variable::Now).into_owned()),
            Self::Step(name, field) => return values.push(scope.step(name, *field).into_owned()),
            Self::Literal(_) | Self::Bytes(_) | Self::Type(_) | Self::Local(..) => return,
            Self::Has(operand, _) | Self::IfPresent(operand) | Self::Not(operand) => vec![operand],
            Self::Index(pair)
            | Self::OptionalIndex(pair)
            | Self::Logic(_, pair)
            | Self::Binary(_, pair)
            | Self::Bind(_, pair) => pair.iter().collect(),
            Self::Conditional(operands) => operands.iter().collect(),
            Self::List(items) => items.iter().collect(),
            Self::Map(entries) => entries.iter().flatten().collect(),
            Self::Call(call) => call.args.iter().collect(),
            Self::Loop(over, each) => [&**over, &each.body]
                .into_iter()
                .chain(&each.filter)
                .collect(),
        };
        for operand in operands {
            operand.collect_reads(scope, values);
        }
    }
}

/// A call of a function or a method.
pub(in crate::plan) struct Call {
    pub function: &'static Function,
    /// It was written as `target.name(…)`. A namespace, as in `math.abs(x)`, is no target.
    pub is_method: bool,
    /// A method's target is the first.
    pub args: Vec<ExprNode>,
}

impl Call {
    /// Whether it is written in the function's style, with a number of arguments that it takes.
    pub(in crate::plan) fn is_well_formed(&self) -> bool {
        let mut signatures = self.function.signatures.iter();
        self.function.style.allows(self.is_method)
            && signatures.any(|signature| signature.takes(self.args.len()))
    }
}

/// How many of several conditions must be true.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Quantifier {
    /// `||` and `exists`.
    Any,
    /// `&&` and `all`.
    All,
}

/// With one variable, `Local(0)` is a list's item or a map's key. With two, `Local(1)` is the
/// position or the key, and `Local(0)` is the item or the value.
pub(in crate::plan) struct Loop {
    pub action: LoopAction,
    pub has_two_variables: bool,
    /// Items for which this is false are passed over.
    pub filter: Option<ExprNode>,
    pub body: ExprNode,
}

/// What a loop makes of the values of its body.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum LoopAction {
    /// `exists` or `all`.
    Test(Quantifier),
    ExistsOne,
    /// A list of the items for which the body is true.
    Filter,
    /// `map` and `transformList`: a list of the body's values.
    TransformList,
    /// A map from each key or position to the body's value.
    TransformMap,
    /// One map with the entries of all the maps that the body gives.
    TransformMapEntry,
    /// A list of the items, in the order of the body's values.
    SortBy,
    /// A map from each of the body's values to a list of the items that gave it.
    GroupBy,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Binding {
    /// `cel.bind(name, value, body)`.
    Plain,
    /// `optional.optMap(name, body)`. The body sees the optional's value, and is run only if there
    /// is one.
    OptMap,
    /// As `OptMap`, with a body that gives an optional itself.
    OptFlatMap,
}
