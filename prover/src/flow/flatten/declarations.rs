//! Chooses the parameters, tables and assumptions that a spec needs. The rest would only slow its proofs.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::spec::{Keys, Program, limits};

/// The keys that hold no expression.
const PROSE: &[&str] =
    &["name", "source", "inexact", "reason", "message", "concrete", "may_not_run", "writes", "dtype"];

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Params,
    Tables,
    Assume,
}

#[derive(Clone)]
struct Declaration {
    section: Section,
    name: String,
    written: Value,
    mentions: Vec<String>,
    /// Every report must list it, since something was proved from it.
    relied_on: bool,
}

#[derive(Clone, Default)]
pub struct Declarations {
    all: Vec<Declaration>,
    /// For each name, the declarations that give it its values or narrow them.
    bearing_on: FxHashMap<String, Vec<usize>>,
    /// Parameters with one value, which nothing can narrow.
    fixed: FxHashSet<String>,
    computed: Vec<String>,
    pub attached: Vec<Arc<[i32]>>,
}

impl Declarations {
    pub fn of(program: &Program) -> Self {
        let fixed = program.launch.params.iter().filter(|param| param.min == param.max);
        let mut own = Declarations { fixed: fixed.map(|param| param.name.clone()).collect(), ..Self::default() };
        for (name, range) in program.written.get("params").and_then(Value::as_object).into_iter().flatten() {
            own.add(Section::Params, name, range.clone());
        }
        for (table, written) in program.launch.tables.iter().zip(listed(&program.written, "tables")) {
            let mut written = written.clone();
            if let Some(values) = table.values.as_ref().filter(|values| values.len() >= limits::LONG_TABLE) {
                written["shape"] = table.shape.iter().map(|&size| json!(program.launch.graph.constant(size))).collect();
                written["values"] = json!({ "attached": own.attached.len() });
                own.attached.push(values.clone());
            }
            own.add(Section::Tables, &table.name, written);
        }
        listed(&program.written, "assume").iter().for_each(|fact| own.add(Section::Assume, "", fact.clone()));
        own
    }

    pub fn add(&mut self, section: Section, name: &str, written: Value) {
        if section == Section::Tables && written.get("computed").is_some() {
            // What is proved of computed tables is kept for each set of them, so every spec takes all or none.
            self.computed.push(name.to_owned());
        }
        let mut narrowed = match section {
            Section::Tables => [names_in(&written["min"]), names_in(&written["max"])].concat(),
            _ => names_in(&written),
        };
        narrowed.retain(|other| !self.fixed.contains(*other));
        // An assumption about no table and no range is simply true or false.
        let is_plain = !narrowed.iter().any(|other| self.bearing_on.contains_key(*other));
        // One about a computed table narrows all that the table is computed from.
        let reaches_back = narrowed.iter().any(|other| self.computed.iter().any(|name| name == other));
        let relied_on = section == Section::Assume && (is_plain || reaches_back);
        for other in narrowed.into_iter().chain([name]).filter(|other| !other.is_empty()) {
            if other == name || section == Section::Params || self.bearing_on.contains_key(other) {
                self.bearing_on.entry(other.to_owned()).or_default().push(self.all.len());
            }
        }
        let mentions = names_in(&written).into_iter().chain([name]).map(str::to_owned).collect();
        self.all.push(Declaration { section, name: name.to_owned(), written, mentions, relied_on });
    }

    /// The parameters and tables that were added to the program's own.
    pub fn made_up(&self, program: &Program) -> Vec<String> {
        let launch = &program.launch;
        let own: FxHashSet<&String> =
            launch.params.iter().map(|it| &it.name).chain(launch.tables.iter().map(|it| &it.name)).collect();
        self.all.iter().map(|each| &each.name).filter(|name| !name.is_empty() && !own.contains(name)).cloned().collect()
    }

    /// Adds an assumption that every report lists.
    pub fn assume(&mut self, fact: String) {
        self.add(Section::Assume, "", fact.into());
        self.all.last_mut().expect("it was just added").relied_on = true;
    }

    /// Completes a spec. One that is `reported` also gets the assumptions that earlier specs needed.
    pub fn complete(&mut self, keys: &mut Keys, reported: bool) {
        let is_given = |each: &Declaration| (reported && each.relied_on) || self.fixed.contains(&each.name);
        let mut needed: Vec<bool> = self.all.iter().map(is_given).collect();
        let already = self.all.iter().filter(|each| is_given(each)).flat_map(|each| &each.mentions);
        let mut pending: Vec<&str> = names_in_keys(keys).chain(already.map(String::as_str)).collect();
        let mut seen = FxHashSet::default();
        while let Some(name) = pending.pop() {
            for &at in self.bearing_on.get(name).filter(|_| seen.insert(name)).into_iter().flatten() {
                if !std::mem::replace(&mut needed[at], true) {
                    pending.extend(self.all[at].mentions.iter().map(String::as_str));
                    let others = self.computed.iter().filter(|_| self.all[at].written.get("computed").is_some());
                    pending.extend(others.map(String::as_str));
                }
            }
        }
        let (mut params, mut tables, mut assume) = (Keys::new(), Vec::new(), Vec::new());
        for (each, needed) in self.all.iter_mut().zip(needed) {
            match each.section {
                Section::Params if needed => {
                    params.insert(each.name.clone(), each.written.clone());
                }
                Section::Tables if needed => tables.push(each.written.clone()),
                Section::Assume if needed => {
                    each.relied_on = true;
                    assume.push(each.written.clone());
                }
                _ => {}
            }
        }
        keys.extend(
            [("assume", assume.into()), ("params", params.into()), ("tables", tables.into())]
                .map(|(key, value)| (key.into(), value)),
        );
    }
}

/// A key that takes one value or a list.
pub fn listed<'a>(keys: &'a Keys, key: &str) -> &'a [Value] {
    keys.get(key).map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

fn names_in_keys(keys: &Keys) -> impl Iterator<Item = &str> {
    keys.iter().filter(|(key, _)| !PROSE.contains(&key.as_str())).flat_map(|(_, value)| names_in(value))
}

/// Every word outside quotes. One too many only costs a declaration.
fn names_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => {
            let code = text.split('\'').step_by(2);
            code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'))
                .filter(|word| !word.is_empty())
                .collect()
        }
        Value::Array(items) => items.iter().flat_map(names_in).collect(),
        Value::Object(keys) => names_in_keys(keys).collect(),
        _ => vec![],
    }
}
