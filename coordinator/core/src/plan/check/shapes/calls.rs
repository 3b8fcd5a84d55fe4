//! Checks operators, and calls against the table of functions.

use super::expressions::Inference;
use super::keys::Access;
use super::kinds::Kinds;
use super::shape::ShapeId;
use crate::plan::expr::tree::{Call, ExprNode};
use crate::plan::expr::{Operator, Signature};
use crate::plan::problem::Problem;
use muster_base::counted;
use serde_json::Value;

/// The kinds on the left and the right of an operator, and of its result.
type Form = (Kinds, Kinds, Kinds);

const fn closed(kind: Kinds) -> Form {
    (kind, kind, kind)
}

const fn compared(kind: Kinds) -> Form {
    (kind, kind, Kinds::BOOL)
}

const ADD: &[Form] = &[
    closed(Kinds::NUMBER),
    closed(Kinds::STRING),
    closed(Kinds::LIST),
    closed(Kinds::BYTES),
    closed(Kinds::DURATION),
    (Kinds::TIMESTAMP, Kinds::DURATION, Kinds::TIMESTAMP),
    (Kinds::DURATION, Kinds::TIMESTAMP, Kinds::TIMESTAMP),
];
const SUBTRACT: &[Form] = &[
    closed(Kinds::NUMBER),
    closed(Kinds::DURATION),
    (Kinds::TIMESTAMP, Kinds::DURATION, Kinds::TIMESTAMP),
    (Kinds::TIMESTAMP, Kinds::TIMESTAMP, Kinds::DURATION),
];
const MULTIPLY: &[Form] = &[closed(Kinds::NUMBER)];
const ORDER: &[Form] = &[
    compared(Kinds::NUMBER),
    compared(Kinds::STRING),
    compared(Kinds::BOOL),
    compared(Kinds::BYTES),
    compared(Kinds::TIMESTAMP),
    compared(Kinds::DURATION),
];
const EQUAL: &[Form] = &[compared(Kinds::all())];
const IN: &[Form] = &[
    (Kinds::all(), Kinds::LIST, Kinds::BOOL),
    (Kinds::all(), Kinds::MAP, Kinds::BOOL),
];

fn forms_of(operator: Operator) -> &'static [Form] {
    match operator {
        Operator::Add => ADD,
        Operator::Subtract => SUBTRACT,
        Operator::Multiply | Operator::Divide | Operator::Remainder => MULTIPLY,
        Operator::Less | Operator::AtMost | Operator::Greater | Operator::AtLeast => ORDER,
        Operator::Equal | Operator::NotEqual => EQUAL,
        Operator::In => IN,
    }
}

/// Where a string is wanted, a type stands for its name.
fn fits(given: Kinds, wanted: Kinds) -> bool {
    !given.is_never(wanted) || (wanted == Kinds::STRING && given.intersects(Kinds::TYPE))
}

fn may_take(signature: &Signature, given: &[Kinds]) -> bool {
    let repeats = signature.parameters.last().into_iter().cycle();
    let mut pairs = given.iter().zip(signature.parameters.iter().chain(repeats));
    signature.takes(given.len()) && pairs.all(|(given, wanted)| fits(*given, (*wanted).into()))
}

impl Inference<'_> {
    pub(super) fn binary(&mut self, operator: Operator, operands: &[ExprNode; 2]) -> ShapeId {
        let sides = operands.each_ref().map(|operand| self.infer(operand));
        let [left, right] = sides.map(|side| self.shapes.kinds(side));
        if operator == Operator::In
            && let [ExprNode::Literal(Value::String(key)), container] = operands
            && right.intersects(Kinds::MAP)
        {
            self.key(container, sides[1], key, Access::Test);
        }
        let forms = forms_of(operator).iter();
        let result = forms
            .filter(|(on_left, on_right, _)| fits(left, *on_left) && fits(right, *on_right))
            .fold(Kinds::empty(), |all, (_, _, result)| all | *result);
        if result == Kinds::empty() {
            let symbol = operator.symbol();
            let what = format!("uses `{symbol}` on {left} and {right}, which can never work");
            let help = if left == Kinds::OPTIONAL || right == Kinds::OPTIONAL {
                "take the optional's value with `.orValue(…)`"
            } else if operator == Operator::In {
                "`in` looks in a list or a map; to look in a string, write `text.contains(part)`"
            } else {
                "convert one side, as with `string(x)`, `double(x)` or `timestamp(x)`"
            };
            return self.type_error(symbol, what, help);
        }
        if result != Kinds::LIST {
            return self.shapes.of(result);
        }
        let items = sides.map(|side| self.shapes.content(side, Kinds::LIST));
        let item = self.shapes.any_of(items.into());
        self.shapes.list(item)
    }

    pub(super) fn call(&mut self, call: &Call) -> ShapeId {
        let function = call.function;
        let name = function.name;
        let args: Vec<_> = call.args.iter().map(|arg| self.infer(arg)).collect();
        self.tests_types |= name == "type";
        if !call.is_well_formed() {
            let count = counted(args.len() - usize::from(call.is_method), "argument");
            let style = if call.is_method { "method" } else { "function" };
            let what = format!("calls `{name}` as a {style} with {count}");
            let problem = Problem::about(self.path, what).on_text(name);
            let help = format!("write {}", function.usage());
            self.findings.add(problem.help(help));
            return ShapeId::ANY;
        }
        let given: Vec<_> = args.iter().map(|arg| self.shapes.kinds(*arg)).collect();
        let signatures = function.signatures.iter();
        let result = signatures
            .filter(|signature| may_take(signature, &given))
            .fold(Kinds::empty(), |all, signature| {
                all | signature.result.into()
            });
        if result == Kinds::empty() {
            let given: Vec<_> = given.iter().map(Kinds::to_string).collect();
            let what = format!("calls `{name}` with {}", given.join(" and "));
            return self.type_error(name, what, &format!("write {}", function.usage()));
        }
        self.result_from_arguments(name, &args, result)
            .unwrap_or_else(|| self.shapes.of(result))
    }

    /// For the functions whose result holds what their arguments did. `result` has its kinds.
    fn result_from_arguments(
        &mut self,
        name: &str,
        args: &[ShapeId],
        result: Kinds,
    ) -> Option<ShapeId> {
        let shapes = &mut *self.shapes;
        Some(match (name, args) {
            ("optional.of" | "optional.ofNonZeroValue", &[value]) => shapes.optional(value),
            ("value", &[optional]) => shapes.content(optional, Kinds::OPTIONAL),
            ("or", &[one, other]) => shapes.any_of(vec![one, other]),
            ("orValue", &[optional, fallback]) => {
                let value = shapes.content(optional, Kinds::OPTIONAL);
                shapes.any_of(vec![value, fallback])
            }
            ("first" | "last", &[list]) => {
                let item = shapes.content(list, Kinds::LIST);
                shapes.optional(item)
            }
            ("slice" | "reverse" | "sort" | "distinct", &[list, ..]) if result == Kinds::LIST => {
                let item = shapes.content(list, Kinds::LIST);
                shapes.list(item)
            }
            ("chunk", &[list, _]) => shapes.list(list),
            ("flatten", &[list]) => {
                let inner = shapes.content(list, Kinds::LIST);
                if shapes.kinds(inner) != Kinds::LIST {
                    return None;
                }
                let item = shapes.content(inner, Kinds::LIST);
                shapes.list(item)
            }
            ("merge", _) => {
                // A key of the result is one of some argument's, with the value that it has there.
                let parts = vec![shapes.of(Kinds::MAP), shapes.any_of(args.to_vec())];
                shapes.all_of(parts)
            }
            ("json.decode", _) => shapes.of(Kinds::JSON),
            ("split" | "regex.extractAll", _) => {
                let piece = shapes.of(Kinds::STRING);
                shapes.list(piece)
            }
            _ => return None,
        })
    }
}
