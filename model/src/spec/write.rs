//! Writes a spec's keys as the TOML that a person would have written.

use itertools::Itertools;
use serde_json::{Map, Value};

pub type Keys = Map<String, Value>;

const WIDTH: usize = 100;

/// Plain keys come first, then `[params]` and each `[[list]]`. A null in a list is Python's `None`.
pub fn to_toml(keys: &Keys) -> String {
    let is_section = |key: &str, value: &Value| match value {
        Value::Object(params) => key == "params" && !params.is_empty(),
        Value::Array(items) => !items.is_empty() && items.iter().all(Value::is_object),
        _ => false,
    };
    let mut text = lines(keys.iter().filter(|(key, value)| !is_section(key, value)));
    for (key, value) in keys.iter().filter(|(key, value)| is_section(key, value)) {
        let (header, tables) = match value {
            Value::Array(items) => (format!("[[{}]]", name(key)), &items[..]),
            _ => (format!("[{}]", name(key)), std::slice::from_ref(value)),
        };
        text.extend(
            tables.iter().filter_map(Value::as_object).map(|table| format!("\n{header}\n{}", lines(table.iter()))),
        );
    }
    text.trim_start().to_owned()
}

fn lines<'a>(entries: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let lines = entries.filter(|(_, value)| !value.is_null()).map(|(key, value)| match (value, inline(value)) {
        (Value::Array(items), long) if long.len() > WIDTH => {
            let each_line = if items.iter().all(Value::is_number) { 16 } else { 1 };
            let rows = items.chunks(each_line).map(|row| format!("  {},\n", row.iter().map(inline).format(", ")));
            format!("{} = [\n{}]\n", name(key), rows.format(""))
        }
        (Value::String(text), _) if text.contains('\n') && fits_a_literal(text) => {
            format!("{} = '''\n{text}'''\n", name(key))
        }
        (_, short) => format!("{} = {short}\n", name(key)),
    });
    lines.collect()
}

fn fits_a_literal(text: &str) -> bool {
    !text.contains("'''") && !text.contains(|c: char| c.is_control() && c != '\n')
}

fn inline(value: &Value) -> String {
    match value {
        Value::Null => "\"None\"".to_owned(),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).format(", ")),
        Value::Object(entries) => {
            let entries = entries.iter().filter(|(_, value)| !value.is_null());
            format!("{{ {} }}", entries.map(|(key, value)| format!("{} = {}", name(key), inline(value))).format(", "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn name(key: &str) -> String {
    let bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if bare { key.to_owned() } else { quoted(key) }
}

/// JSON's escapes are TOML's too, but TOML also forbids a bare DEL.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
