//! TOML or JSON as one tree of values that remember where they were written.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast as json};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Error, Result, Source, Span};

#[derive(Debug)]
pub struct Value {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Null,
    Bool(bool),
    Int(i128),
    Float,
    Date,
    Text(String),
    List(Vec<Value>),
    Map(Vec<Entry>),
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Value,
}

pub fn is_json(source: &Source) -> bool {
    (!source.derived && source.path.to_lowercase().ends_with(".json")) || source.text.trim_start().starts_with('{')
}

pub fn parse(source: &Source) -> Result<Value> {
    let parsed = if is_json(source) { parse_json(source) } else { parse_toml(source) };
    parsed.map_err(|error| match error.span.and_then(|span| pasting_damage(source, span)) {
        Some(help) if error.help.is_none() => error.help(help),
        _ => error,
    })
}

/// What a web page or a word processor left on the line of an error. It is hard to see there.
fn pasting_damage(source: &Source, span: Span) -> Option<&'static str> {
    let (before, after) = source.text.split_at_checked(span.start as usize)?;
    let line = [before.rsplit('\n').next()?, after.split('\n').next()?].concat();
    if line.starts_with("```") {
        Some("delete the Markdown fence around the spec")
    } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')) {
        Some("this line has a no-break or other special space; retype it with plain spaces")
    } else {
        line.contains(['“', '”', '‘', '’']).then_some("this line has curly quotes; retype them as straight ones")
    }
}

fn parse_toml(source: &Source) -> Result<Value> {
    let table = DeTable::parse(&source.text).map_err(|error| Error {
        span: error.span().map(|range| source.snap(range)),
        ..Error::whole_file(format!("invalid TOML: {}", error.message().trim()))
    })?;
    from_toml(Spanned::new(0..0, DeValue::Table(table.into_inner())))
}

fn from_toml(value: Spanned<DeValue>) -> Result<Value> {
    let span = Span::from(value.span());
    let kind = match value.into_inner() {
        DeValue::String(text) => Kind::Text(text.into_owned()),
        DeValue::Integer(n) => integer(n.as_str(), n.radix(), span)?,
        DeValue::Float(_) => Kind::Float,
        DeValue::Boolean(flag) => Kind::Bool(flag),
        DeValue::Datetime(_) => Kind::Date,
        DeValue::Array(items) => Kind::List(items.into_iter().map(from_toml).collect::<Result<_>>()?),
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                let key_span = key.span().into();
                Ok(Entry { key: key.into_inner().into_owned(), key_span, value: from_toml(value)? })
            });
            Kind::Map(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Value { span, kind })
}

fn parse_json(source: &Source) -> Result<Value> {
    // A missing comma could join two numbers' meanings; comments and trailing commas cannot.
    let options = ParseOptions { allow_missing_commas: false, ..Default::default() };
    let parsed = jsonc_parser::parse_to_ast(&source.text, &CollectOptions::default(), &options).map_err(|error| {
        Error::at(source.snap(error.range().start..error.range().end), format!("invalid JSON: {}", error.kind()))
    })?;
    from_json(parsed.value.ok_or_else(|| Error::whole_file("nothing to check: the file is empty"))?)
}

fn from_json(value: json::Value) -> Result<Value> {
    let span = Span::from(value.start()..value.end());
    let kind = match value {
        json::Value::NullKeyword(_) => Kind::Null,
        json::Value::BooleanLit(flag) => Kind::Bool(flag.value),
        json::Value::StringLit(text) => Kind::Text(text.value.into_owned()),
        json::Value::NumberLit(n) if n.value.bytes().all(|c| c.is_ascii_digit() || c == b'-') => {
            integer(n.value, 10, span)?
        }
        json::Value::NumberLit(_) => Kind::Float,
        json::Value::Array(list) => Kind::List(list.elements.into_iter().map(from_json).collect::<Result<_>>()?),
        json::Value::Object(object) => {
            let mut seen = rustc_hash::FxHashSet::default();
            let entries = object.properties.into_iter().map(|property| {
                let key_span = Span::from(property.name.start()..property.name.end());
                let key = property.name.into_string();
                if !seen.insert(key.clone()) {
                    return Err(Error::at(key_span, format!("duplicate key `{key}`")));
                }
                Ok(Entry { key, key_span, value: from_json(property.value)? })
            });
            Kind::Map(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Value { span, kind })
}

fn integer(digits: &str, radix: u32, span: Span) -> Result<Kind> {
    i128::from_str_radix(digits, radix)
        .map(Kind::Int)
        .map_err(|_| Error::at(span, "this integer is malformed or too large"))
}

impl Value {
    pub fn mismatch(&self, wanted: &str) -> Error {
        let found = match self.kind {
            Kind::Null => "null",
            Kind::Bool(_) => "a boolean",
            Kind::Int(_) => "an integer",
            Kind::Float => "a float",
            Kind::Date => "a date",
            Kind::Text(_) => "a string",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a table of keys",
        };
        Error::at(self.span, format!("expected {wanted}, found {found}"))
    }

    /// A float or a date, which no key takes, becomes null.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.kind {
            Kind::Null | Kind::Float | Kind::Date => serde_json::Value::Null,
            Kind::Bool(flag) => (*flag).into(),
            Kind::Int(n) => i64::try_from(*n).map_or_else(|_| n.to_string().into(), Into::into),
            Kind::Text(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Value::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }

    pub fn text(&self) -> Result<&str> {
        match &self.kind {
            Kind::Text(text) => Ok(text),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.kind {
            Kind::Bool(flag) => Ok(flag),
            _ => Err(self.mismatch("true or false")),
        }
    }

    pub fn list(&self) -> Result<&[Value]> {
        match &self.kind {
            Kind::List(items) => Ok(items),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match &self.kind {
            Kind::Map(entries) => Ok(entries),
            _ => Err(self.mismatch("a table of keys")),
        }
    }
}
