use crate::spec::document::{Entry, Kind, Value};
use crate::spec::syntax::{self, Parser, Text};
use crate::spec::{Dtype, Error, Keys, Result, RuleId, Span, limits};

/// A table whose keys are all known. A JSON null counts as absent.
pub struct Fields<'a> {
    entries: &'a [Entry],
    pub span: Span,
}

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value, known: &[&str]) -> Result<Self> {
        let entries = value.entries()?;
        if let Some(stray) = entries.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            let error = Error::unknown(stray.key_span, "key", &stray.key, known.iter().copied());
            // In TOML a key after a [header] belongs to that header, which is easy to miss.
            let misplaced = [super::KEYS, super::program::OWN_KEYS].concat().contains(&stray.key.as_str());
            return Err(if misplaced && known.contains(&"format") {
                error.help("that is a key of programs: add `format = 2`")
            } else if misplaced {
                error.help(format!("`{}` belongs at the top, before any [header]", stray.key))
            } else {
                error
            });
        }
        Ok(Fields { entries, span: value.span })
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        let value = self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        value.filter(|value| !matches!(value.kind, Kind::Null))
    }

    pub fn require(&self, key: &str) -> Result<&'a Value> {
        self.get(key).ok_or_else(|| Error::at(self.span, format!("missing key `{key}`")))
    }

    pub fn list(&self, key: &str) -> Result<&'a [Value]> {
        let Some(value) = self.get(key) else { return Ok(&[]) };
        value.list().map_err(|error| match value.kind {
            Kind::Map(_) => error.help(format!("write [[{key}]], with two brackets")),
            _ => error,
        })
    }

    /// A list, or one value that stands for a list of one.
    pub fn one_or_more(&self, key: &str) -> &'a [Value] {
        self.get(key).map_or(&[], |value| value.list().unwrap_or(std::slice::from_ref(value)))
    }

    /// As plain data, without the keys in `but`.
    pub fn written(&self, but: &[&str]) -> Keys {
        let kept = self.entries.iter().filter(|entry| !but.contains(&entry.key.as_str()));
        kept.map(|entry| (entry.key.clone(), entry.value.to_json())).filter(|(_, value)| !value.is_null()).collect()
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        self.get(key).map_or(Ok(false), Value::flag)
    }

    pub fn dtype(&self) -> Result<Dtype> {
        let Some(value) = self.get("dtype") else { return Ok(Dtype::FLOAT32) };
        let name = last_part(value.text()?).trim_end_matches('_');
        let found = Dtype::all().find(|dtype| dtype.name == name);
        found.ok_or_else(|| Error::unknown(value.span, "dtype", name, Dtype::all().map(|dtype| dtype.name)))
    }
}

fn last_part(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or(dotted)
}

/// One of `options`, in any case and under any module, so that `pltpu.PARALLEL` can be pasted.
pub fn choice<T: Copy>(value: &Value, what: &str, options: &[(&str, T)]) -> Result<T> {
    let word = last_part(value.text()?);
    let found = options.iter().find(|option| option.0.eq_ignore_ascii_case(word)).map(|option| option.1);
    found.ok_or_else(|| Error::unknown(value.span, what, word, options.iter().map(|option| option.0)))
}

/// A list with one entry for each axis.
pub fn axes(value: &Value) -> Result<&[Value]> {
    match value.list()? {
        items if items.len() > limits::RANK => {
            Err(Error::at(value.span, format!("more than the limit of {} axes", limits::RANK)))
        }
        items => Ok(items),
    }
}

/// Refuses a name that no expression could refer to.
pub fn identifier(name: &str, span: Span) -> Result<()> {
    match Parser::run(&Text::bare(name), |parser| parser.expression()).map(|ast| ast.kind) {
        Ok(syntax::Kind::Name(parsed))
            if parsed == name && !name.contains('.') && !["None", "True", "False"].contains(&name) =>
        {
            Ok(())
        }
        _ => Err(Error::at(
            span,
            format!("`{name}` cannot be a name: use letters, digits and `_`, and no Python keyword"),
        )),
    }
}

pub fn rule_id(value: &Value) -> Result<RuleId> {
    let name = value.text()?;
    RuleId::parse(name).ok_or_else(|| Error::unknown(value.span, "rule", name, RuleId::names()))
}

/// A rule's id, or a family's name.
pub fn rule_ids(value: &Value) -> Result<Vec<RuleId>> {
    let word = value.text()?;
    RuleId::select(word).ok_or_else(|| Error::unknown(value.span, "rule", word, RuleId::words()))
}
