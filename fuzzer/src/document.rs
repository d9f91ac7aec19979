//! A spec as plain keys, for rewriting it.

use gridproof::spec::syntax::{Ast, Kind, Line, Parser, Text};
use itertools::Itertools;
use serde_json::{Map, Value};

pub type Keys = Map<String, Value>;

/// Keys whose strings are words, and not expressions.
const WORDS: &[&str] =
    &["name", "target", "jax", "dtype", "allow", "rule", "reason", "message", "inexact", "source", "writes"];

pub fn keys(toml: &str) -> Option<Keys> {
    toml::from_str(toml).ok()
}

pub fn parse(expression: &str) -> Option<Ast> {
    Parser::run(&Text::bare(expression), |parser| parser.expression()).ok()
}

/// A line of a body, as its indentation and the rest.
pub fn indented(line: &str) -> (&str, &str) {
    line.split_at(line.len() - line.trim_start().len())
}

pub fn parse_line(code: &str) -> Option<Line> {
    Parser::run(&Text::bare(code), |parser| parser.line()).ok()
}

/// Parses every expression, lets `change` edit it, and prints it again.
pub fn rewrite(keys: &mut Keys, change: &mut dyn FnMut(&mut Ast)) {
    for (key, value) in keys.iter_mut().filter(|(key, _)| !WORDS.contains(&key.as_str())) {
        rewrite_value(key, value, change);
    }
}

fn rewrite_value(key: &str, value: &mut Value, change: &mut dyn FnMut(&mut Ast)) {
    match value {
        Value::Object(inner) => rewrite(inner, change),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_value(key, item, change)),
        Value::String(text) => *text = rewrite_text(key, text, change).unwrap_or_else(|| text.clone()),
        _ => {}
    }
}

fn rewrite_text(key: &str, text: &str, change: &mut dyn FnMut(&mut Ast)) -> Option<String> {
    let mut changed = |mut ast: Ast| {
        change(&mut ast);
        ast
    };
    let bare = Text::bare(text);
    Some(match key {
        "let" => {
            Parser::run(&bare, |p| p.assignment()).map(|it| format!("{} = {}", it.name.text, changed(it.value))).ok()?
        }
        "loops" => Parser::run(&bare, |p| p.loop_header())
            .map(|it| format!("{} in {}", it.name.text, changed(it.value)))
            .ok()?,
        "index" => Parser::run(&bare, |p| p.indexers()).ok()?.into_iter().map(changed).join(""),
        "body" => {
            let lines = text.lines().map(indented).map(|(indent, code)| {
                format!("{indent}{}\n", rewrite_line(code, &mut changed).unwrap_or_else(|| code.to_owned()))
            });
            lines.collect()
        }
        _ => changed(parse(text)?).to_string(),
    })
}

fn rewrite_line(code: &str, changed: &mut dyn FnMut(Ast) -> Ast) -> Option<String> {
    Some(match parse_line(code)? {
        Line::Assign { targets, values } => {
            let [targets, values] = [targets, values].map(|side| side.into_iter().map(&mut *changed).join(", "));
            format!("{targets} = {values}")
        }
        Line::Call(call) => changed(call).to_string(),
        Line::If(test) => format!("if {}:", changed(test)),
        Line::Elif(test) => format!("elif {}:", changed(test)),
        Line::Break(test) => format!("if {}: break", changed(test)),
        Line::While(test) => format!("while {}:", changed(test)),
        Line::For { counters, over } => {
            format!("for {} in {}:", counters.iter().map(|name| &name.text).join(", "), changed(over))
        }
        Line::Blank | Line::Pass | Line::Else | Line::Scope(_) => return None,
    })
}

/// Calls `visit` on a node and then on everything inside it.
pub fn each_node(ast: &mut Ast, visit: &mut dyn FnMut(&mut Ast)) {
    visit(ast);
    ast.children_mut().into_iter().for_each(|child| each_node(child, visit));
}

pub fn is_integer(ast: &Ast) -> bool {
    matches!(
        ast.kind,
        Kind::Int(_)
            | Kind::Name(_)
            | Kind::Prefix(..)
            | Kind::Chain(..)
            | Kind::Conditional { .. }
            | Kind::Call { .. }
            | Kind::Subscript(..)
    )
}
