//! Tests of reading inputs.

use super::results_table::{guarded, item_column, key_of_item_column, unguarded};
use super::*;
use serde_json::json;

fn parse(format: InputFormat, text: &str, schema: &Value) -> Result<ParsedInput, InputError> {
    let file = InputText {
        text: text.to_owned(),
        format,
        decimal: None,
    };
    file.read(Some(schema).filter(|schema| !schema.is_null()))
}

#[track_caller]
fn csv(text: &str, schema: &Value) -> Value {
    match parse(InputFormat::Csv, text, schema) {
        Ok(parsed) => parsed.value,
        Err(error) => panic!("{text:?}: {error}"),
    }
}

#[track_caller]
fn assert_refused(text: &str, schema: &Value, expected: &str) {
    let message = match parse(InputFormat::Csv, text, schema) {
        Ok(parsed) => panic!("{text:?} gave {}", parsed.value),
        Err(error) => error.to_string(),
    };
    assert!(message.contains(expected), "{text:?}: {message}");
}

fn rows_of(properties: Value) -> Value {
    json!({"type": "array", "items": {"type": "object", "properties": properties}})
}

fn suppliers() -> Value {
    let mut schema = rows_of(json!({
        "supplier_id": {"type": "string", "minLength": 1},
        "name": {"type": "string"},
        "limit": {"type": "number", "minimum": 0},
    }));
    schema["items"]["required"] = json!(["supplier_id", "limit"]);
    schema
}

/// The values of a table with one typed column. A row that lacks the key gives `"absent"`.
#[track_caller]
fn column(schema: Value, cells: &[&str]) -> Result<Value, String> {
    let text = format!("v\tother\n{}\tx", cells.join("\tx\n"));
    let parsed = parse(InputFormat::Tsv, &text, &rows_of(json!({"v": schema})));
    let rows = parsed.map_err(|error| error.to_string())?.value;
    let value_of = |row: &Value| row.get("v").cloned().unwrap_or("absent".into());
    Ok(rows.as_array().unwrap().iter().map(value_of).collect())
}

#[test]
fn a_file_as_spreadsheets_save_it_reads_as_a_clean_one() {
    let expected = json!([
        {"supplier_id": "01234", "name": "Faro, Lda", "limit": 1234.5},
        {"supplier_id": "7", "name": "a \"b\"\nc", "limit": 2},
    ]);
    let clean = "supplier_id,name,limit\n01234,\"Faro, Lda\",1234.5\n7,\"a \"\"b\"\"\nc\",2\n";
    let german = "supplier_id;name;limit\n01234;Faro, Lda;1.234,50\n7;\"a \"\"b\"\"\nc\";2,00";
    for text in [
        clean.to_owned(),
        german.to_owned(),
        format!("\u{feff}{clean}"),
        format!("sep=;\n{german}"),
        german.replace(';', "\t"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("Suppliers, March\nSaved;today\n\n{german}\n;;\n\n"),
        clean.replace(
            "supplier_id,name,limit",
            " Supplier ID , NAME,Limit\u{a0}\n,,\n",
        ),
        ",supplier_id,,name,limit,\n,01234 ,,\"Faro, Lda\" , 1234.5,\n,7,,\"a \"\"b\"\"\nc\",2,"
            .to_owned(),
    ] {
        assert_eq!(csv(&text, &suppliers()), expected, "{text:?}");
    }
}

#[test]
fn with_no_schema_every_cell_is_text_and_a_title_is_named_in_a_warning() {
    let parsed = parse(
        InputFormat::Csv,
        "Prices\n\nzip;net\n01234;1,5\n2;",
        &Value::Null,
    )
    .unwrap();
    assert_eq!(
        parsed.value,
        json!([{"zip": "01234", "net": "1,5"}, {"zip": "2", "net": ""}])
    );
    assert_eq!(
        parsed.warnings,
        ["row 1 is above the header, and is left out: `Prices`"]
    );
}

#[test]
fn a_single_column_keeps_its_rows_and_its_commas() {
    assert_eq!(
        csv("name\nAcme\nFaro, Lda\nA; B\nZeta", &Value::Null),
        json!([{"name": "Acme"}, {"name": "Faro, Lda"}, {"name": "A; B"}, {"name": "Zeta"}])
    );
    assert_eq!(
        csv(
            "net\n1,5\n2,5",
            &rows_of(json!({"net": {"type": "number"}}))
        ),
        json!([{"net": 1.5}, {"net": 2.5}])
    );
}

#[test]
fn a_broken_table_is_refused_with_its_row_and_column() {
    let header = "supplier_id,name,limit\n";
    for (rows, expected) in [
        (
            "1,\"a\nb\",2\n\n2,b,x",
            "row 4, column C (`limit`): `x` is not a number",
        ),
        ("1,a,-1", "row 2, column C (`limit`): -1 is less than"),
        (",a,1", "row 2, column A (`supplier_id`): it is empty"),
        ("1,a,1\n2,b", "row 3: it has 2 cells"),
        ("1,a,1\n2,b,3,4", "row 3, column D: `4` has no header"),
        ("1,a,1\n2,b,3,", "row 3: it has 4 cells"),
        ("1,\"a,1\n2,b,3", "row 2, column B: this cell opens a quote"),
        (
            "1,\"a,1\n2,\"b\",3",
            "row 2, column B: this cell opens a quote",
        ),
        ("1, \"a\",1", "row 2, column B: a space comes before"),
        (
            "1,a,1\nsupplier_id,name,limit\n2,b,3",
            "row 3: it repeats the header",
        ),
        ("1,a,1\nTotal,,1", "row 3: it looks like a row of totals"),
        ("1,a,1\nSumme,,1", "row 3: it looks like a row of totals"),
        ("", "no rows below it"),
    ] {
        assert_refused(&format!("{header}{rows}"), &suppliers(), expected);
    }
    for (text, expected) in [
        ("", "it is empty"),
        (
            "supplier_id,limit,limit\n1,2,3",
            "column C (`limit`): column B has the same name",
        ),
        (
            "supplier_id,LIMIT,Limit\n1,2,3",
            "column B has the same name",
        ),
        ("supplier_id,name,limt\n1,a,2", "rename `limt`"),
        ("1,a,2\n2,b,3", "the header has no column `supplier_id`"),
    ] {
        assert_refused(text, &suppliers(), expected);
    }
    let mut closed = suppliers();
    closed["items"]["additionalProperties"] = false.into();
    let text = "supplier_id,limit,note\n1,2,a\n2,3,b";
    assert_refused(
        text,
        &closed,
        "row 1, column C (`note`): the input schema allows no such",
    );
}

#[test]
fn a_schema_that_requires_nothing_lets_no_row_be_lost_or_made_up() {
    let schema = rows_of(json!({"name": {"type": "string"}, "limit": {"type": "number"}}));
    for (text, expected) in [
        (
            "Acme,2\nZeta,3",
            "row 1: it is taken for the header, but has none",
        ),
        (
            "name,limit\na,2\nb,3\nTotal,5",
            "row 4: it looks like a row of totals",
        ),
        ("muster.item,muster.state\na,done", "cannot be read back"),
        (
            "muster.index,muster.state\n0,done",
            "keep the items' own too",
        ),
    ] {
        assert_refused(text, &schema, expected);
    }
}

#[test]
fn faults_of_every_kind_are_listed_in_the_order_of_their_rows_and_the_rest_are_counted() {
    let text = format!("supplier_id,limit\n{}", "1,-1\n2,x\n".repeat(15));
    let error = parse(InputFormat::Csv, &text, &suppliers()).unwrap_err();
    let rows: Vec<_> = error.faults.iter().filter_map(|fault| fault.row).collect();
    assert_eq!(rows, (2..22).collect::<Vec<_>>());
    assert_eq!(error.unlisted, 10);
}

#[test]
fn numbers_are_read_in_each_countrys_spelling_and_never_guessed() {
    let number = || json!({"type": "number"});
    let integer = || json!({"type": "integer"});
    let spellings = [
        "1,234.5",
        "1.234,5",
        "1 234,5",
        "1'234.5",
        "+1234.50",
        "1,2345E+3",
    ];
    assert_eq!(column(number(), &spellings), Ok(json!(vec![1234.5; 6])));
    assert_eq!(
        column(number(), &["0.125", "\u{2212}3", ".5", "12,34,567"]),
        Ok(json!([0.125, -3, 0.5, 1234567]))
    );
    assert_eq!(column(number(), &["1.234", "2,5"]), Ok(json!([1234, 2.5])));
    assert_eq!(column(number(), &["1.234", "2.5"]), Ok(json!([1.234, 2.5])));
    assert_eq!(column(integer(), &["007", "3.0"]), Ok(json!([7, 3])));
    for (schema, cells, expected) in [
        (
            number(),
            &["1.234"][..],
            "1.234 with a decimal point and 1234 with a decimal comma",
        ),
        (number(), &["1,234", "2.5", "2,5"], "say which"),
        (integer(), &["1,000"], "say which"),
        (integer(), &["1.2E+11"], "shortens a long number"),
        (integer(), &["1.5"], "is not a whole number"),
        (
            integer(),
            &["123456789012345678901234"],
            "`123456789012345678901234`",
        ),
        (number(), &["1e999"], "too many digits"),
        (number(), &["12%"], "is not a number"),
        (number(), &["1.2.3"], "is not a number"),
        (number(), &["NaN"], "is not a number"),
    ] {
        let message = column(schema, cells).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_decimal_mark_comes_from_the_user_or_cautiously_from_other_columns() {
    let schema = rows_of(json!({
        "a": {"type": "number"}, "b": {"type": "number"}, "n": {"type": "integer"},
    }));
    assert_eq!(
        csv("a;b;n\n2,5;1,234;1.234", &schema),
        json!([{"a": 2.5, "b": 1.234, "n": 1234}])
    );
    assert_refused("a;b\n2,5;52.520", &schema, "say which");

    let with_comma = |text: &str| {
        let file = InputText {
            text: text.to_owned(),
            format: InputFormat::Csv,
            decimal: Some(DecimalMark::Comma),
        };
        file.read(Some(&schema))
    };
    assert_eq!(with_comma("a\n1.234").unwrap().value, json!([{"a": 1234}]));
    let message = with_comma("a\n1.5").unwrap_err().to_string();
    assert!(
        message.contains("with `,` as its decimal mark"),
        "{message}"
    );
}

#[test]
fn a_cell_gets_the_type_of_its_column() {
    for (schema, cells, expected) in [
        (
            json!({"type": "boolean"}),
            ["TRUE", "no", ""],
            json!([true, false, "absent"]),
        ),
        (
            json!({"type": ["integer", "null"]}),
            ["1", "02", ""],
            json!([1, 2, null]),
        ),
        (
            json!({"type": ["integer", "string"]}),
            ["1", "02", ""],
            json!(["1", "02", ""]),
        ),
        (
            json!({"enum": ["net", "gross"]}),
            ["Net", "gross", ""],
            json!(["net", "gross", "absent"]),
        ),
        (
            json!({"enum": [1, 2]}),
            ["1", "2", ""],
            json!([1, 2, "absent"]),
        ),
        (
            json!({"type": "array"}),
            ["[1]", "[]", ""],
            json!([[1], [], "absent"]),
        ),
        (json!({}), ["1", "true", ""], json!(["1", "true", ""])),
    ] {
        assert_eq!(column(schema, &cells), Ok(expected));
    }
    let message = column(json!({"type": "string", "format": "date"}), &["01/02/2030"]).unwrap_err();
    assert!(message.starts_with("row 2, column A (`v`)"), "{message}");
}

#[test]
fn types_are_found_through_references_and_a_map_gets_the_rows_as_its_only_list() {
    let mut schema = json!({
        "type": "object",
        "properties": {
            "note": {"type": "string"},
            "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        },
        "$defs": {
            "count": {"type": "integer", "maximum": 9},
            "row": {"allOf": [{"properties": {
                "n": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]},
                "parent": {"$ref": "#/$defs/row"},
            }}]},
        },
    });
    assert_eq!(
        csv("N,x\n3,a\n,b", &schema),
        json!({"rows": [{"n": 3, "x": "a"}, {"n": null, "x": "b"}]})
    );
    assert_refused("n\n1\n10", &schema, "row 3, column A (`n`)");
    schema["required"] = json!(["note", "rows"]);
    assert_refused("n\n1", &schema, "requires `note` beside `rows`");
    assert_refused("n\n1", &json!({"type": "object"}), "takes no list");
    assert_refused(
        "n\n1",
        &json!({"items": {"type": "string"}}),
        "list of other values",
    );
}

#[test]
fn json_lines_and_yaml_name_the_line_at_fault() {
    let lines = "{\"supplier_id\": \"1\", \"limit\": 2}\r\n\r\n";
    let parsed = parse(InputFormat::Jsonl, lines, &suppliers()).unwrap();
    assert_eq!(parsed.value, json!([{"supplier_id": "1", "limit": 2}]));

    let text = format!("{lines}{{\"supplier_id\": 1, \"limit\": 2}}\n{{");
    let message = parse(InputFormat::Jsonl, &text, &suppliers())
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("line 3, `supplier_id`: 1 is not of type"),
        "{message}"
    );
    assert!(
        message.contains("line 4: it is not valid JSON"),
        "{message}"
    );

    let parsed = parse(InputFormat::Yaml, "- {a: 1, b: no}", &Value::Null).unwrap();
    assert_eq!(parsed.value, json!([{"a": 1, "b": "no"}]));
    let error = parse(InputFormat::Yaml, "a: 1\na: 2", &Value::Null).unwrap_err();
    assert_eq!(error.faults[0].line, Some(2));
    let error = parse(InputFormat::Yaml, "a: 0\nb: '01'\nzip: 01234", &Value::Null).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("line 3: YAML would read `01234`"),
        "{error}"
    );
    let error = parse(InputFormat::Jsonl, "[\n  1\n]", &Value::Null).unwrap_err();
    assert!(error.to_string().contains("not JSON Lines"), "{error}");
}

#[test]
fn a_small_file_that_would_be_huge_as_json_is_refused() {
    let text = format!("{}\n{}", "h".repeat(100_000), "1\n".repeat(1000));
    assert_refused(&text, &Value::Null, "larger than the limit of 40 MiB");
}

#[test]
fn the_escapes_in_a_table_of_results_can_be_undone() {
    for text in ["=1+1", "+49", "-x", "@a", " =a", "'=a", "-1+1"] {
        assert_eq!(guarded(text), format!("'{text}"));
        assert_eq!(unguarded(&guarded(text)), text);
    }
    for (text, expected) in [("a;=1+1;b", "a;'=1+1;b"), ("a;\"=1", "a;'\"=1")] {
        assert_eq!(guarded(text), expected);
        assert_eq!(unguarded(expected), text);
    }
    for text in ["-1.5", "a=b", "a; b", "'tis", ""] {
        assert_eq!(guarded(text), text);
        assert_eq!(unguarded(text), text);
    }
    for key in [
        "state",
        "result",
        "result.a",
        "results",
        "muster.state",
        "item",
        "item.a",
    ] {
        assert_eq!(key_of_item_column(&item_column(key)), Some(key));
    }
}
