//! Checks a whole program again, with a repair in it.

use std::cell::Cell;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::check::{self, Kernel, Options, PartOf, Status};
use crate::spec::program::{Action, Statement};
use crate::spec::{self, Keys, Setting, Source, Spec};

const MOST_TRIES: usize = 6;
const NODES_TO_TRY: usize = 6000;

pub struct Again<'a> {
    pub kernel: &'a Kernel,
    pub whole: &'a PartOf,
    settings: &'a [Setting],
    options: &'a Options,
    tries: Cell<usize>,
}

fn keys(source: &Source) -> Option<Keys> {
    if let Value::Object(keys) = spec::document::parse(source).ok()?.to_json() { Some(keys) } else { None }
}

fn listed<'k>(keys: &'k Keys, key: &str) -> &'k [Value] {
    keys.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Gives `own` each of these keys that differs between `before` and `after`.
fn carry_over(own: &mut Keys, [before, after]: [&Keys; 2], keys: &[&str]) {
    let changed = keys.iter().filter(|&&key| before.get(key) != after.get(key));
    own.extend(changed.map(|&key| (key.to_owned(), after.get(key).cloned().unwrap_or_default())));
}

impl<'a> Again<'a> {
    /// `None` if the kernel is no part of a program.
    pub fn new(kernel: &'a Kernel, settings: &'a [Setting], options: &'a Options) -> Option<Self> {
        let whole = kernel.part_of.as_ref()?;
        let tries = (NODES_TO_TRY / whole.program.graph.size().max(1)).clamp(1, MOST_TRIES).into();
        Some(Again { kernel, whole, settings, options, tries })
    }

    /// Whether every kernel of the program with this text is proved, and no more rules are left undecided.
    pub fn passes(&self, text: &str) -> bool {
        let source = Arc::new(Source { text: text.to_owned(), ..Source::clone(&self.whole.program.launch.source) });
        let may_try = self.tries.replace(self.tries.get().saturating_sub(1)) > 0;
        let input = may_try.then(|| spec::read_any(source, self.settings).ok()).flatten();
        let kernels = input.and_then(|input| check::check_input(input, self.settings, self.options).ok());
        kernels.is_some_and(|kernels| {
            let was_undecided =
                |it: &Kernel| it.undecided.iter().all(|check| self.whole.undecided.contains(&check.rule.id));
            kernels.iter().all(|kernel| kernel.status() == Status::Proved && was_undecided(kernel))
        })
    }

    /// Gives the program the grid and the maps of a repaired spec. If it then passes, returns what has changed.
    pub fn with_launch_of(&self, repaired: &Spec) -> Option<Value> {
        let (before, after) = (keys(&self.kernel.spec.source)?, keys(&repaired.source)?);
        let mut program = keys(&self.whole.program.launch.source)?;
        let own = match self.whole.pipeline {
            None => {
                carry_over(&mut program, [&before, &after], &["grid_names"]);
                &mut program
            }
            Some(id) => {
                let statement = self.whole.program.statements().find(|it| it.id == id)?;
                self.in_a_pipeline(&mut program, statement, [&before, &after])?
            }
        };
        carry_over(own, [&before, &after], &["grid", "dimension_semantics"]);
        for section in ["inputs", "outputs"] {
            let entries = own.get_mut(section).and_then(Value::as_array_mut).map_or(&mut [][..], Vec::as_mut_slice);
            (entries.len() == listed(&after, section).len()).then_some(())?;
            for (entry, (old, new)) in
                entries.iter_mut().zip(listed(&before, section).iter().zip(listed(&after, section)))
            {
                let (entry, [old, new]) = (entry.as_object_mut()?, [old.as_object()?, new.as_object()?]);
                carry_over(entry, [old, new], &["shape"]);
                if ["index_map", "let"].iter().any(|&key| old.get(key) != new.get(key)) {
                    entry.extend(
                        ["index_map", "let"].map(|key| (key.to_owned(), new.get(key).cloned().unwrap_or_default())),
                    );
                }
            }
        }
        let launch = |keys: &Keys| -> Keys {
            let wanted = ["source", "grid", "grid_names", "dimension_semantics", "inputs", "outputs", "pipeline"];
            keys.iter().filter(|(key, _)| wanted.contains(&key.as_str())).map(|(a, b)| (a.clone(), b.clone())).collect()
        };
        self.passes(&spec::to_toml(&program)).then(|| json!({ "before": launch(&before), "after": launch(&after) }))
    }

    /// The pipeline's entry, once its counters are in the order of the repaired grid.
    fn in_a_pipeline<'k>(
        &self,
        program: &'k mut Keys,
        statement: &Statement,
        specs: [&Keys; 2],
    ) -> Option<&'k mut Keys> {
        let (Action::Pipeline(pipeline), source) = (&statement.action, &self.whole.program.launch.source) else {
            return None;
        };
        let header = source.slice(statement.span).lines().next()?;
        let (counters, name) = header.trim_start().strip_prefix("for ")?.split_once(" in pipeline(")?;
        let ([old, new], counters) = (specs.map(|it| listed(it, "grid_names")), counters.split(", ").collect_vec());
        (old.len() == pipeline.counters.len()).then_some(())?;
        let moved: Vec<&str> = new
            .iter()
            .map(|name| counters.get(old.iter().position(|it| it == name)?).copied())
            .collect::<Option<_>>()?;
        let body = program.get("body")?.as_str()?.replacen(
            header,
            &header.replacen(&counters.join(", "), &moved.join(", "), 1),
            1,
        );
        program.insert("body".into(), body.into());
        let mut entries = program.get_mut("pipelines")?.as_array_mut()?.iter_mut();
        entries.find(|it| it["name"].as_str() == name.split(')').next())?.as_object_mut()
    }
}
