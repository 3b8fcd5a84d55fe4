//! The table of all functions. Each needs an example in `docs/expressions.md`.
//!
//! Loops, `has`, `cel.bind`, `optMap`, `optFlatMap` and `now` are not functions of values, and have
//! nodes of their own in the tree.

use super::Kind::{
    Any, Bool, Bytes, Duration, List, Map, Number, Optional, String, Timestamp, Type,
};
use super::{Code, Function, Kind, Signature, Style};
use super::{encoding, library, lists, numbers, optionals, regex, strings};
use crate::plan::expr::types::ValueType;
use crate::plan::expr::value::Val;
use std::cmp::Ordering::{Greater, Less};

const fn takes(parameters: &'static [Kind], result: Kind) -> Signature {
    Signature {
        parameters,
        is_variadic: false,
        result,
    }
}

const fn takes_many(parameters: &'static [Kind], result: Kind) -> Signature {
    Signature {
        is_variadic: true,
        ..takes(parameters, result)
    }
}

const fn global(name: &'static str, signatures: &'static [Signature], code: Code) -> Function {
    Function {
        name,
        style: Style::Global,
        signatures,
        compiles_with_any_arguments: false,
        is_cheap: false,
        has_lazy_fallback: false,
        code,
    }
}

const fn method(name: &'static str, signatures: &'static [Signature], code: Code) -> Function {
    Function {
        style: Style::Method,
        ..global(name, signatures, code)
    }
}

const fn either(name: &'static str, signatures: &'static [Signature], code: Code) -> Function {
    Function {
        style: Style::Either,
        ..global(name, signatures, code)
    }
}

/// A method such as `getHours`. It may be called as a global function too.
const fn time_field(name: &'static str, signatures: &'static [Signature]) -> Function {
    either(name, signatures, library::call_on_time).lenient()
}

impl Function {
    const fn lenient(mut self) -> Self {
        self.compiles_with_any_arguments = true;
        self
    }

    const fn cheap(mut self) -> Self {
        self.is_cheap = true;
        self
    }

    const fn lazy(mut self) -> Self {
        self.has_lazy_fallback = true;
        self
    }
}

type Signatures = &'static [Signature];

const SIZE: Signatures = &[
    takes(&[String], Number),
    takes(&[Bytes], Number),
    takes(&[List], Number),
    takes(&[Map], Number),
];
const TO_STRING: Signatures = &[
    takes(&[Bool], String),
    takes(&[Number], String),
    takes(&[String], String),
    takes(&[Bytes], String),
    takes(&[Timestamp], String),
    takes(&[Duration], String),
    takes(&[Type], String),
];
const TO_NUMBER: Signatures = &[takes(&[Number], Number), takes(&[String], Number)];
const TO_INT: Signatures = &[
    takes(&[Number], Number),
    takes(&[String], Number),
    takes(&[Timestamp], Number),
];
const TO_BOOL: Signatures = &[takes(&[Bool], Bool), takes(&[String], Bool)];
const TO_BYTES: Signatures = &[takes(&[String], Bytes), takes(&[Bytes], Bytes)];
const TO_TIMESTAMP: Signatures = &[
    takes(&[String], Timestamp),
    takes(&[Number], Timestamp),
    takes(&[Timestamp], Timestamp),
];
const TO_DURATION: Signatures = &[takes(&[String], Duration), takes(&[Duration], Duration)];
const DATE_FIELD: Signatures = &[
    takes(&[Timestamp], Number),
    takes(&[Timestamp, String], Number),
];
const CLOCK_FIELD: Signatures = &[
    takes(&[Timestamp], Number),
    takes(&[Timestamp, String], Number),
    takes(&[Duration], Number),
];
const STRING_TEST: Signatures = &[takes(&[String, String], Bool)];
const STRING_EDIT: Signatures = &[takes(&[String], String)];
const STRING_SEARCH: Signatures = &[
    takes(&[String, String], Number),
    takes(&[String, String, Number], Number),
];
const SUBSTRING: Signatures = &[
    takes(&[String, Number], String),
    takes(&[String, Number, Number], String),
];
const SPLIT: Signatures = &[
    takes(&[String, String], List),
    takes(&[String, String, Number], List),
];
const JOIN: Signatures = &[takes(&[List], String), takes(&[List, String], String)];
const REPLACE: Signatures = &[
    takes(&[String, String, String], String),
    takes(&[String, String, String, Number], String),
];
const REVERSE: Signatures = &[takes(&[List], List), takes(&[String], String)];
const LIST_EDIT: Signatures = &[takes(&[List], List)];
const FLATTEN: Signatures = &[takes(&[List], List), takes(&[List, Number], List)];
const SET_TEST: Signatures = &[takes(&[List, List], Bool)];
const ROUND: Signatures = &[takes(&[Number], Number), takes(&[Number, Number], Number)];
const EXTREME: Signatures = &[takes_many(&[Any], Any)];
const EXTREME_NUMBER: Signatures = &[takes_many(&[Number], Number), takes(&[List], Number)];
const ONE_NUMBER: Signatures = &[takes(&[Number], Number)];
const TWO_NUMBERS: Signatures = &[takes(&[Number, Number], Number)];
const NUMBER_TEST: Signatures = &[takes(&[Number], Bool)];
const WRAP: Signatures = &[takes(&[Any], Optional)];

pub(in crate::plan::expr) static FUNCTIONS: &[Function] = &[
    // Types
    either("type", &[takes(&[Any], Type)], |mut args| {
        Ok(Val::Type(ValueType::of(&args.take(0))))
    })
    .cheap(),
    global("dyn", &[takes(&[Any], Any)], |mut args| Ok(args.take(0))).cheap(),
    global("string", TO_STRING, library::call).lenient(),
    global("int", TO_INT, library::call).lenient(),
    global("uint", TO_NUMBER, library::call).lenient(),
    global("double", TO_NUMBER, library::call).lenient(),
    global("bool", TO_BOOL, library::call).lenient(),
    global("bytes", TO_BYTES, encoding::to_bytes),
    // Optionals
    global("optional.of", WRAP, optionals::of).cheap(),
    global(
        "optional.ofNonZeroValue",
        WRAP,
        optionals::of_non_zero_value,
    )
    .cheap(),
    global("optional.none", &[takes(&[], Optional)], optionals::none).cheap(),
    global("optional.unwrap", LIST_EDIT, optionals::unwrap_all),
    method("unwrapOpt", LIST_EDIT, optionals::unwrap_all),
    method(
        "hasValue",
        &[takes(&[Optional], Bool)],
        optionals::has_value,
    )
    .cheap(),
    method("value", &[takes(&[Optional], Any)], optionals::value).cheap(),
    method(
        "or",
        &[takes(&[Optional, Optional], Optional)],
        optionals::or,
    )
    .cheap()
    .lazy(),
    method(
        "orValue",
        &[takes(&[Optional, Any], Any)],
        optionals::or_value,
    )
    .cheap()
    .lazy(),
    // Strings
    method("contains", STRING_TEST, strings::contains).lenient(),
    method("startsWith", STRING_TEST, strings::starts_with).lenient(),
    method("endsWith", STRING_TEST, strings::ends_with).lenient(),
    method("lowerAscii", STRING_EDIT, strings::lower_ascii).lenient(),
    method("upperAscii", STRING_EDIT, strings::upper_ascii).lenient(),
    method("trim", STRING_EDIT, strings::trim).lenient(),
    method("split", SPLIT, strings::split).lenient(),
    method("join", JOIN, strings::join).lenient(),
    method("replace", REPLACE, strings::replace).lenient(),
    method("substring", SUBSTRING, library::call).lenient(),
    method("charAt", &[takes(&[String, Number], String)], library::call),
    method("indexOf", STRING_SEARCH, strings::index_of),
    method("lastIndexOf", STRING_SEARCH, strings::last_index_of),
    method("format", &[takes(&[String, List], String)], strings::format),
    global("strings.quote", STRING_EDIT, strings::quote),
    // Regular expressions
    either("matches", STRING_TEST, regex::matches).lenient(),
    global(
        "regex.extract",
        &[takes(&[String, String], Optional)],
        regex::extract,
    ),
    global(
        "regex.extractAll",
        &[takes(&[String, String], List)],
        regex::extract_all,
    ),
    global("regex.replace", REPLACE, regex::replace),
    // Lists, sets and maps
    either("size", SIZE, lists::size).cheap(),
    method("first", &[takes(&[List], Optional)], lists::first).cheap(),
    method("last", &[takes(&[List], Optional)], lists::last).cheap(),
    method(
        "slice",
        &[takes(&[List, Number, Number], List)],
        lists::slice,
    ),
    method("reverse", REVERSE, lists::reverse),
    method("sort", LIST_EDIT, lists::sort),
    method("distinct", LIST_EDIT, lists::distinct),
    method("flatten", FLATTEN, lists::flatten),
    method("chunk", &[takes(&[List, Number], List)], lists::chunk),
    global("lists.range", &[takes(&[Number], List)], lists::range),
    global("sets.contains", SET_TEST, lists::contains_all),
    global("sets.equivalent", SET_TEST, lists::are_equivalent),
    global("sets.intersects", SET_TEST, lists::intersect),
    method("merge", &[takes_many(&[Map, Map], Map)], lists::merge),
    // Numbers
    either("sum", &[takes(&[List], Any)], numbers::sum).cheap(),
    either("min", EXTREME, |args| numbers::extreme(args, Less)).cheap(),
    either("max", EXTREME, |args| numbers::extreme(args, Greater)).cheap(),
    either("round", ROUND, numbers::round).cheap(),
    global("math.least", EXTREME_NUMBER, |args| {
        numbers::extreme_number(args, Less)
    }),
    global("math.greatest", EXTREME_NUMBER, |args| {
        numbers::extreme_number(args, Greater)
    }),
    global("math.ceil", ONE_NUMBER, |args| {
        numbers::to_whole(args, f64::ceil)
    }),
    global("math.floor", ONE_NUMBER, |args| {
        numbers::to_whole(args, f64::floor)
    }),
    global("math.round", ONE_NUMBER, |args| {
        numbers::to_whole(args, f64::round)
    }),
    global("math.trunc", ONE_NUMBER, |args| {
        numbers::to_whole(args, f64::trunc)
    }),
    global("math.abs", ONE_NUMBER, numbers::abs),
    global("math.sign", ONE_NUMBER, numbers::sign),
    global("math.sqrt", ONE_NUMBER, numbers::sqrt),
    // JSON has only finite numbers.
    global("math.isFinite", NUMBER_TEST, |_| Ok(Val::owned(true))),
    global("math.isInf", NUMBER_TEST, |_| Ok(Val::owned(false))),
    global("math.isNaN", NUMBER_TEST, |_| Ok(Val::owned(false))),
    global("math.bitAnd", TWO_NUMBERS, |args| {
        numbers::combine_bits(args, |a, b| a & b)
    }),
    global("math.bitOr", TWO_NUMBERS, |args| {
        numbers::combine_bits(args, |a, b| a | b)
    }),
    global("math.bitXor", TWO_NUMBERS, |args| {
        numbers::combine_bits(args, |a, b| a ^ b)
    }),
    global("math.bitNot", ONE_NUMBER, numbers::invert_bits),
    global("math.bitShiftLeft", TWO_NUMBERS, |args| {
        numbers::shift_bits(args, u64::checked_shl)
    }),
    global("math.bitShiftRight", TWO_NUMBERS, |args| {
        numbers::shift_bits(args, u64::checked_shr)
    }),
    // Encodings
    global("json.encode", &[takes(&[Any], String)], encoding::to_json),
    global("json.decode", &[takes(&[String], Any)], encoding::from_json),
    global(
        "base64.encode",
        &[takes(&[Bytes], String)],
        encoding::to_base64,
    ),
    global(
        "base64.decode",
        &[takes(&[String], Bytes)],
        encoding::from_base64,
    ),
    // Times
    either("timestamp", TO_TIMESTAMP, library::call_on_time).lenient(),
    either("duration", TO_DURATION, library::call_on_time).lenient(),
    time_field("getFullYear", DATE_FIELD),
    time_field("getMonth", DATE_FIELD),
    time_field("getDate", DATE_FIELD),
    time_field("getDayOfMonth", DATE_FIELD),
    time_field("getDayOfWeek", DATE_FIELD),
    time_field("getDayOfYear", DATE_FIELD),
    time_field("getHours", CLOCK_FIELD),
    time_field("getMinutes", CLOCK_FIELD),
    time_field("getSeconds", CLOCK_FIELD),
    time_field("getMilliseconds", CLOCK_FIELD),
];
