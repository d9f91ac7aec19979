//! A spec as it was written, and edits to it that leave the rest of the text alone.

use std::sync::Arc;

use itertools::Itertools;

use crate::check;
use crate::spec::document::{self, Kind, Value};
use crate::spec::syntax::{self, Ast, Binding, Parser, Text};
use crate::spec::{self, Block, Dim, Expr, Setting, Source, Span, Spec, Subject};

pub struct Draft<'a> {
    pub spec: &'a Spec,
    pub root: Value,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Edit {
    span: Span,
    text: String,
}

impl Edit {
    pub fn new(span: Span, text: impl ToString) -> Self {
        Edit { span, text: text.to_string() }
    }

    pub fn after(span: Span, text: impl ToString) -> Self {
        Edit::new(Span { start: span.end, end: span.end }, text)
    }
}

pub fn get<'v>(table: &'v Value, key: &str) -> Option<&'v Value> {
    table.entries().ok()?.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
}

/// The list under `key`, where one value stands for a list of one.
pub fn items<'v>(table: &'v Value, key: &str) -> &'v [Value] {
    let value = get(table, key).filter(|value| !matches!(value.kind, Kind::Null));
    value.map_or(&[], |value| value.list().unwrap_or(std::slice::from_ref(value)))
}

/// `text`, fit to stand beside any operator.
pub fn enclosed(text: impl ToString) -> String {
    use syntax::Kind::{Call, Int, Name, Subscript};
    let text = text.to_string();
    let parsed = Parser::run(&Text::bare(&text), |parser| parser.expression()).map(|ast| ast.kind);
    if matches!(parsed, Ok(Int(_) | Name(_) | Call { .. } | Subscript(..))) { text } else { format!("({text})") }
}

/// `a - b`, worked out if both are numbers.
pub fn minus(a: &str, b: &str) -> String {
    match (a.parse::<i128>(), b.parse::<i128>()) {
        (Ok(a), Ok(b)) => (a - b).to_string(),
        _ => format!("{a} - {}", enclosed(b)),
    }
}

/// `cdiv(a, b)`, worked out if both are numbers.
pub fn cdiv(a: &str, b: &str) -> String {
    match (a.parse::<u128>(), b.parse::<u128>()) {
        (_, Ok(1)) => a.to_owned(),
        (Ok(a), Ok(b @ 1..)) => a.div_ceil(b).to_string(),
        _ => format!("cdiv({a}, {b})"),
    }
}

impl<'a> Draft<'a> {
    pub fn new(spec: &'a Spec) -> Option<Self> {
        Some(Draft { spec, root: document::parse(&spec.source).ok()? })
    }

    /// The table of keys that a subject was read from.
    pub fn entry(&self, subject: Subject) -> &Value {
        let (keys, n): (&[&str], usize) = match subject {
            Subject::Operand(n) => (&["inputs", "outputs"], n),
            Subject::Site(n) => (&["accesses", "copies", "barriers", "values"], n),
            Subject::Grid | Subject::Note(_) => return &self.root,
        };
        keys.iter().flat_map(|key| items(&self.root, key)).nth(n).unwrap_or(&self.root)
    }

    pub fn text(&self, span: Span) -> &str {
        self.spec.source.slice(span)
    }

    /// A size in the author's own terms.
    pub fn size(&self, size: Expr) -> String {
        self.text(self.spec.graph[size].span).split_whitespace().join(" ")
    }

    /// How many indices an index map may return for a dimension of whole blocks.
    pub fn block_count(&self, dim: &Dim) -> Option<String> {
        match dim.block {
            Block::Whole => Some("1".into()),
            Block::Squeezed => Some(self.size(dim.extent)),
            Block::Blocked(size) => Some(cdiv(&self.size(dim.extent), &self.size(size))),
            Block::Element { .. } | Block::Bounded { .. } => None,
        }
    }

    pub fn parse<T>(&self, value: &Value, entry: impl FnOnce(&mut Parser) -> spec::Result<T>) -> Option<T> {
        Parser::run(&Text::in_file(value.text().ok()?, value.span, &self.spec.source), entry).ok()
    }

    pub fn index_map(&self, subject: Subject) -> Option<Ast> {
        self.parse(get(self.entry(subject), "index_map")?, |parser| parser.expression())
    }

    /// Each indexer's items, as written.
    pub fn indexers(&self, subject: Subject) -> Vec<Vec<Ast>> {
        let chain = get(self.entry(subject), "index").and_then(|index| self.parse(index, |parser| parser.indexers()));
        let items = |indexer: Ast| if let syntax::Kind::List(items) = indexer.kind { items } else { vec![] };
        chain.into_iter().flatten().map(items).collect()
    }

    pub fn lets(&self, subject: Subject) -> Vec<Binding> {
        items(self.entry(subject), "let").iter().filter_map(|each| self.parse(each, |p| p.assignment())).collect()
    }

    /// What `ast` stands for, if it is the name of a `let`.
    pub fn resolve(&self, subject: Subject, ast: &Ast) -> Ast {
        self.lets(subject).into_iter().rev().fold(ast.clone(), |ast, binding| match &ast.kind {
            syntax::Kind::Name(name) if *name == binding.name.text => binding.value,
            _ => ast,
        })
    }

    /// Calls `visit` on every node of every expression that a subject computes.
    pub fn each_node(&self, subject: Subject, visit: &mut dyn FnMut(&Ast)) {
        fn descend(ast: &mut Ast, visit: &mut dyn FnMut(&Ast)) {
            visit(ast);
            ast.children_mut().into_iter().for_each(|child| crate::deep(|| descend(child, visit)));
        }
        let entry = self.entry(subject);
        let loops = items(entry, "loops").iter().filter_map(|each| self.parse(each, |parser| parser.loop_header()));
        let guards = items(entry, "when").iter().filter_map(|each| self.parse(each, |parser| parser.expression()));
        let bound = self.lets(subject).into_iter().chain(loops).map(|binding| binding.value);
        let roots = bound.chain(guards).chain(self.index_map(subject)).chain(self.indexers(subject).concat());
        roots.for_each(|mut root| descend(&mut root, visit));
    }

    /// Replaces a value that holds an integer or an expression.
    pub fn set(&self, value: &Value, expression: &str) -> Edit {
        Edit::new(value.span, if expression.parse::<i64>().is_ok() { expression.into() } else { quoted(expression) })
    }

    /// Adds strings to the list under `key`. A new key goes after the value at `beside`, or else first in the file.
    pub fn append(&self, table: &Value, key: &str, more: &[String], beside: Option<Span>) -> Edit {
        let more = more.iter().map(|text| quoted(text)).join(", ");
        let (text, json) = (&self.spec.source.text, document::is_json(&self.spec.source));
        match (get(table, key), items(table, key).last(), beside) {
            (Some(value), None, _) => Edit::new(value.span, format!("[{more}]")),
            (Some(value), Some(last), _) if value.list().is_ok() => Edit::after(last.span, format!(", {more}")),
            (Some(value), ..) => Edit::new(value.span, format!("[{}, {more}]", self.text(value.span))),
            (None, _, Some(span)) if json => Edit::after(span, format!(", \"{key}\": [{more}]")),
            (None, _, Some(span)) if self.text(table.span).starts_with('{') => {
                Edit::after(span, format!(", {key} = [{more}]"))
            }
            (None, _, Some(span)) => {
                let end = text[span.end as usize..].find('\n').map_or(text.len(), |at| span.end as usize + at);
                Edit::new((end..end).into(), format!("\n{key} = [{more}]"))
            }
            (None, _, None) if json => {
                let inside = table.span.start as usize + 1;
                Edit::new((inside..inside).into(), format!("\"{key}\": [{more}], "))
            }
            (None, _, None) => Edit::new(Span::default(), format!("{key} = [{more}]\n")),
        }
    }

    /// The spec after some edits, read afresh. `None` if it is no longer a valid spec.
    pub fn apply(&self, edits: &[Edit], settings: &[Setting]) -> Option<Spec> {
        let old = &self.spec.source;
        check::load(Arc::new(Source { text: applied(&old.text, edits)?, ..Source::clone(old) }), settings).ok()
    }
}

/// `None` if two of the edits overlap.
pub fn applied(old: &str, edits: &[Edit]) -> Option<String> {
    let (mut new, mut done) = (String::new(), 0);
    for edit in edits.iter().sorted_by_key(|edit| (edit.span.start, edit.span.end)).dedup() {
        new += old.get(done..edit.span.start as usize)?;
        new += &edit.text;
        done = edit.span.end as usize;
    }
    Some(new + &old[done..])
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
