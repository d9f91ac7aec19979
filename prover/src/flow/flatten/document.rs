//! Collects the entries of one spec.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::flow::record::{Note, Use};
use crate::spec::program::RefId;
use crate::spec::{Keys, NoteKind, Origin, RuleId};

const SITES: [&str; 4] = ["accesses", "copies", "barriers", "values"];

#[derive(Default)]
pub struct Document {
    /// By section, and then by the name that each entry was given and its keys.
    sections: IndexMap<&'static str, IndexMap<(String, Keys), Entry>>,
    counts: FxHashMap<(&'static str, String), usize>,
}

#[derive(Default)]
pub struct Entry {
    name: String,
    pub uses: Vec<Use>,
    pub block: Option<RefId>,
}

/// Leaves out the keys that are null, false or empty, which are the defaults.
pub fn keys_of(value: Value) -> Keys {
    let Value::Object(mut keys) = value else { unreachable!("keys are written as an object") };
    keys.retain(|key, value| key == "shape" || ![Value::Null, json!(false), json!([]), json!({})].contains(value));
    keys
}

pub fn source(origin: Option<&Origin>) -> Value {
    origin.map(|origin| json!({ "file": origin.file, "line": origin.line, "text": origin.text })).into()
}

impl Document {
    /// An entry that repeats an earlier one is that one.
    pub fn add(&mut self, section: &'static str, name: &str, keys: Keys) -> &mut Entry {
        self.sections.entry(section).or_default().entry((name.to_owned(), keys)).or_insert_with(|| {
            let mut own = name.to_owned();
            while let Some(count) = self.counts.get_mut(&(section, own.clone())) {
                *count += 1;
                own = format!("{own} #{count}");
            }
            self.counts.insert((section, own.clone()), 1);
            Entry { name: own, ..Entry::default() }
        })
    }

    pub fn note(&mut self, note: &Note, allow: &[RuleId]) {
        let (section, said) =
            if note.kind == NoteKind::Rejected { ("rejected", "message") } else { ("unchecked", "reason") };
        let keys = json!({
            "rule": note.rule.name(),
            said: note.text,
            "optional": note.kind == NoteKind::Optional,
            "internal": note.kind == NoteKind::Internal,
            "allow": allow.iter().map(|rule| rule.name()).collect::<Vec<_>>(),
            "source": source(note.origin.as_ref()),
        });
        self.add(section, &note.name, keys_of(keys));
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    fn entries(&self, sections: &[&'static str]) -> impl Iterator<Item = &Entry> {
        sections.iter().filter_map(|section| self.sections.get(section)).flat_map(IndexMap::values)
    }

    /// In the order of the spec's sites.
    pub fn uses(&self) -> Vec<Vec<Use>> {
        self.entries(&SITES).map(|entry| entry.uses.clone()).collect()
    }

    pub fn blocks(&self) -> Vec<RefId> {
        self.entries(&["inputs", "outputs"]).flat_map(|entry| entry.block).collect()
    }

    pub fn into_keys(self) -> Keys {
        let named = |((_, keys), entry): ((String, Keys), Entry)| -> Value {
            [("name".to_owned(), entry.name.into())]
                .into_iter()
                .chain(keys.into_iter().filter(|(key, _)| key != "name"))
                .collect::<Keys>()
                .into()
        };
        self.sections
            .into_iter()
            .map(|(section, entries)| (section.to_owned(), entries.into_iter().map(named).collect()))
            .collect()
    }
}
