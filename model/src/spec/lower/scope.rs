use rustc_hash::FxHashMap;

use crate::spec::graph::{Expr, LocalId, ParamId, TableId, Var};
use crate::spec::{Error, Span};

/// What a name stands for.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    Fixed(i128),
    Range { id: ParamId, min: i128, max: i128 },
    Table { id: TableId, rank: usize },
    Var(Var),
    Local { id: LocalId, rank: usize, boolean: bool },
    Value(Expr),
}

/// Names in scope. Inner ones hide outer ones, as a lambda's arguments do in Python.
#[derive(Default)]
pub struct Scope<'a> {
    outer: Option<&'a Scope<'a>>,
    names: FxHashMap<String, Meaning>,
}

impl<'a> Scope<'a> {
    pub fn inner(&'a self) -> Self {
        Scope { outer: Some(self), names: FxHashMap::default() }
    }

    pub fn bind(&mut self, name: &str, meaning: Meaning) {
        self.names.insert(name.to_owned(), meaning);
    }

    /// Binds a name that this level must not have yet.
    pub fn declare(&mut self, name: &str, span: Span, meaning: Meaning) -> Result<(), Error> {
        if self.names.insert(name.to_owned(), meaning).is_some() && name != "_" {
            return Err(Error::at(span, format!("duplicate name `{name}`")));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<Meaning> {
        self.names.get(name).copied().or_else(|| self.outer?.get(name))
    }

    pub fn unknown(&self, name: &str, span: Span) -> Error {
        let levels = std::iter::successors(Some(self), |scope| scope.outer);
        let mut known: Vec<&str> = levels.flat_map(|scope| scope.names.keys().map(String::as_str)).collect();
        known.sort_unstable();
        known.dedup();
        let error = Error::unknown(span, "name", name, known);
        if error.help.is_some() { error } else { error.help("declare it under [params]") }
    }
}
