//! What the variables are called in a kernel's specs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::terms::{Leaf, Var};
use crate::spec::Spec;
use crate::spec::graph::TableId;

/// The keywords, and the functions that terms are printed with.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "and", "else", "for", "if", "in", "is", "lambda", "not", "or", "None", "True", "False", "_",
    "range", "unknown", "ds", "min", "max", "abs", "where", "div", "rem", "udiv", "urem", "exact", "traced",
    "multiple_of", "shift_right_logical", "int8", "int16", "int32", "uint8", "uint16", "uint32", "cumsum",
];

#[derive(Clone)]
pub struct Names<'p> {
    launch: &'p Spec,
    taken: FxHashSet<String>,
    /// How to write each variable that means the same in the whole spec.
    pub everywhere: FxHashMap<Var, String>,
    local: FxHashMap<(Option<String>, usize), String>,
    /// The tables that follow the launch's own.
    added: Vec<String>,
}

impl<'p> Names<'p> {
    pub fn new(launch: &'p Spec) -> Self {
        let declared = launch.params.iter().map(|it| &it.name).chain(launch.tables.iter().map(|it| &it.name));
        let axes = launch.grid.iter().chain(&launch.cluster).flat_map(|axis| &axis.name);
        let taken = declared.chain(axes).cloned().chain(RESERVED.iter().map(|&name| name.into())).collect();
        Names { launch, taken, everywhere: FxHashMap::default(), local: FxHashMap::default(), added: vec![] }
    }

    pub fn fresh(&mut self, wanted: &str) -> String {
        let mut names = [wanted.to_owned()].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
        names.find(|name| self.taken.insert(name.clone())).expect("the numbers never end")
    }

    pub fn new_table(&mut self, wanted: &str) -> (TableId, String) {
        let (id, name) = (TableId(self.launch.tables.len() + self.added.len()), self.fresh(wanted));
        self.added.push(name.clone());
        (id, name)
    }

    /// For a site's `number`th variable with this hint, or its `number`th `let`. Every site may use these again.
    pub fn local(&mut self, hint: Option<&str>, number: usize) -> String {
        let key = (hint.map(str::to_owned), number);
        if !self.local.contains_key(&key) {
            let stem = hint.unwrap_or("x");
            let name = self.fresh(&if number == 0 { stem.to_owned() } else { format!("{stem}{}", number + 1) });
            self.local.insert(key.clone(), name);
        }
        self.local[&key].clone()
    }

    pub fn of(&self, leaf: Leaf) -> String {
        match leaf {
            Leaf::Param(id) => self.launch.params[id.0].name.clone(),
            Leaf::Table(id) => match id.0.checked_sub(self.launch.tables.len()) {
                Some(added) => self.added[added].clone(),
                None => self.launch.tables[id.0].name.clone(),
            },
            Leaf::Var(var) => self.everywhere[&var].clone(),
        }
    }
}
