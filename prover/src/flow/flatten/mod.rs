//! Writes a record as specs of format 1, and reads those as any other spec is read.

mod activities;
mod buffers;
mod declarations;
mod document;
mod dropped;
mod fit;
mod names;
mod operands;
mod pipelines;
mod placement;
mod refusals;
mod sites;
mod stores;
mod sums;

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use self::declarations::{Declarations, listed};
use self::document::{Document, keys_of, source};
use self::fit::Fitting;
use self::names::Names;
use self::placement::Inexpressible;
pub use self::placement::Placement;
use super::questions::Questions;
use super::record::{Note, Record};
use super::terms::{FALSE, Leaf, Node, TRUE, Term, Var};
use super::{Flattened, Prover};
use crate::spec::{self, Error, Keys, Program, Result, RuleId, Setting, Source, Spec, Target};

const WIDE: &str = "gridproof computes indices in 32 bits, and could not show that this kernel's 64-bit ones fit";

/// What all the specs of one program share.
pub struct Context<'p> {
    program: &'p Program,
    settings: &'p [Setting],
    pub record: Record<'p>,
    names: Names<'p>,
    declarations: Declarations,
    /// Why the kernel may not be launched, even where the assumptions hold.
    doubt: Option<String>,
    is_narrow: bool,
    /// In a pipeline's spec, the variables from outside. Each is a parameter or a table there.
    captured: Vec<Var>,
    /// What each table that follows the launch's own is the running sum of.
    sums: Vec<Term>,
    /// Only while the specs are written.
    fitting: Option<Fitting<'p>>,
}

impl<'p> Context<'p> {
    pub fn new(program: &'p Program, settings: &'p [Setting], record: Record<'p>) -> Self {
        let (launch, mut names) = (&program.launch, Names::new(&program.launch));
        for (axis, &(var, _)) in launch.grid.iter().chain(&launch.cluster).zip(&record.axes) {
            let name =
                axis.name.clone().filter(|name| name != "_").unwrap_or_else(|| names.fresh(&record.terms[var].hint));
            names.everywhere.insert(var, name);
        }
        let (declarations, doubt) = (Declarations::of(program), launch.remarks.may_not_run.clone());
        Context {
            program,
            settings,
            record,
            names,
            declarations,
            doubt,
            is_narrow: true,
            captured: vec![],
            sums: vec![],
            fitting: None,
        }
    }

    pub fn launch(&self) -> &'p Spec {
        &self.program.launch
    }

    /// Assumes each test around the launch. One that is not followed, or never holds, leaves a doubt.
    pub fn assume_launched(&mut self, prover: &dyn Prover) -> Result<()> {
        for (condition, test) in self.program.conditions.iter().zip(self.record.conditions.clone()) {
            if test == Some(TRUE) {
                continue;
            }
            let mut is_exact = false;
            if let Some((test, fact)) =
                test.filter(|&test| test != FALSE).and_then(|test| Some((test, self.size_text(test)?)))
            {
                let before = self.declarations.clone();
                self.declarations.assume(fact);
                if prover.is_impossible(&self.assumptions()?) {
                    self.declarations = before;
                } else {
                    is_exact = !self.is_inexact(&[test]);
                }
            }
            if !is_exact {
                self.doubt = Some(condition.reason.clone());
            }
        }
        Ok(())
    }

    pub fn specs(mut self, is_narrow: bool, questions: &mut Questions) -> Result<Vec<Flattened>> {
        (self.is_narrow, self.fitting) = (is_narrow, Fitting::new(self.program));
        let mut pipelines = Vec::new();
        for pipeline in std::mem::take(&mut self.record.pipelines) {
            pipelines.extend(self.pipeline(&pipeline, questions)?);
        }
        let (program, mut document) = (self.program, Document::default());
        let compared = self.add_launch_operands(&mut document);
        self.add_sites(&mut document, &compared);
        for (at, value) in listed(&program.written, "values").iter().filter_map(Value::as_object).enumerate() {
            let name = value.get("name").and_then(Value::as_str).map_or(format!("values[{at}]"), str::to_owned);
            document.add("values", &name, value.clone());
        }
        for spec::Note { label, rule, text, kind } in program.launch.notes.iter().cloned() {
            document.note(&Note { name: label.name, rule, text, origin: label.origin, kind }, &label.allow);
        }
        let mut header = program.written.clone();
        header.retain(|key, _| {
            !["params", "tables", "assume", "values", "unchecked", "rejected"].contains(&key.as_str())
        });
        header.extend(self.axes());
        if self.fitting.is_some() && program.launch.target == Target::Tpu {
            header.insert("buffers".into(), buffers::of(program, &document.blocks()).into());
        }
        let (name, origin) = (&program.launch.name, program.launch.label.origin.as_ref());
        header.extend(keys_of(json!({ "name": name, "does": activities::of(program), "source": source(origin) })));
        let kernel = Flattened { induction: questions.induction(&mut self)?, ..self.finish(header, document)? };
        Ok([kernel].into_iter().chain(pipelines).collect())
    }

    /// A spec with these accesses, and only the assumptions that bear on them.
    pub fn question<'k>(&mut self, accesses: impl IntoIterator<Item = &'k Keys>) -> Result<Spec> {
        let mut keys = self.header(&["target", "jax", "grid", "cluster"]);
        keys.extend(self.axes());
        keys.insert("name".into(), format!("{}/induction", self.program.launch.name).into());
        keys.insert("accesses".into(), accesses.into_iter().cloned().collect());
        self.read(keys, false)
    }

    /// The same, for a claim that must hold even if the grid is empty.
    pub fn question_without_a_grid(&mut self, access: &Keys) -> Result<Spec> {
        let mut keys = self.header(&["target", "jax"]);
        keys.insert("accesses".into(), [access.clone()].into_iter().collect());
        self.read(keys, false)
    }

    /// A spec with nothing but the assumptions that are relied on.
    fn assumptions(&mut self) -> Result<Spec> {
        self.read(keys_of(json!({ "accesses": [{ "shape": [] }] })), true)
    }

    fn header(&self, wanted: &[&str]) -> Keys {
        let written = self.program.written.iter().filter(|(key, _)| wanted.contains(&key.as_str()));
        written.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn axes(&self) -> Keys {
        let names = self.record.axes.iter().map(|axis| &self.names.everywhere[&axis.0]).collect_vec();
        let (grid, cluster) = names.split_at(self.program.launch.grid.len());
        keys_of(json!({ "grid_names": grid, "cluster_names": cluster }))
    }

    fn finish(&mut self, mut header: Keys, mut document: Document) -> Result<Flattened> {
        if !self.is_narrow {
            self.unchecked("int64", RuleId::Arithmetic, WIDE.into(), self.program.launch.label.origin.as_ref());
        }
        self.record.notes.drain(..).for_each(|note| document.note(&note, &[]));
        if document.is_empty() {
            document.add("accesses", "nothing", keys_of(json!({ "shape": [] })));
        }
        let (sites, operands, doubt) = (document.uses(), document.blocks(), (!self.is_narrow).then(|| WIDE.into()));
        header.insert("may_not_run".into(), self.doubt.clone().into());
        header.extend(document.into_keys());
        Ok(Flattened {
            spec: self.read(header, true)?,
            pipeline: None,
            sites,
            operands,
            doubt,
            induction: None,
            goals: vec![],
            is_optional: false,
        })
    }

    fn read(&mut self, mut keys: Keys, reported: bool) -> Result<Spec> {
        self.declarations.complete(&mut keys, reported);
        let text = spec::to_toml(&keys_of(keys.into()));
        let attached = self.declarations.attached.clone();
        let made_up = if reported { self.declarations.made_up(self.program) } else { vec![] };
        let source = Arc::new(Source {
            derived: true,
            made_up,
            attached,
            ..Source::new(&self.program.launch.source.path, &text)
        });
        spec::read(source.clone(), self.settings).map_err(|error| without_place(error, &source))
    }

    fn size_text(&self, term: Term) -> Option<String> {
        let terms = &self.record.terms;
        let is_named = terms.variables([term]).iter().all(|var| self.names.everywhere.contains_key(var));
        (is_named && terms.fits_a_size(term)).then(|| terms.size_text(term, &mut |leaf: Leaf| self.names.of(leaf)))
    }

    fn size(&self, term: Term) -> Option<Value> {
        self.record.terms.value(term).map(Value::from).or_else(|| self.size_text(term).map(Value::from))
    }

    fn shape(&mut self, shape: &[Term]) -> std::result::Result<Vec<Value>, Inexpressible> {
        let shape = self.record.terms.resolve_all(shape.iter().copied());
        let terms = &self.record.terms;
        let is_a_size = |&size: &Term| {
            terms.parts([size]).into_iter().all(|part| match terms[part] {
                Node::Var(var) => self.captured.contains(&var) && terms.unknown(var).is_none(),
                ref node => !matches!(node, Node::Read(..)),
            })
        };
        let sizes = shape.iter().map(|size| self.size(*size).filter(|_| is_a_size(size)));
        sizes.collect::<Option<_>>().ok_or("its shape is known only as the kernel runs".into())
    }

    fn is_inexact(&self, roots: &[Term]) -> bool {
        let terms = &self.record.terms;
        terms.parts(roots.iter().copied()).into_iter().any(|part| match terms[part] {
            Node::Read(table, _) => match table.0.checked_sub(self.program.launch.tables.len()) {
                Some(sum) => self.is_inexact(&[self.sums[sum]]),
                None => self.program.launch.is_inexact(table),
            },
            Node::Var(var) => terms.unknown(var).is_some(),
            _ => false,
        })
    }
}

/// For an error in a spec that the user has never seen.
pub fn without_place(error: Error, source: &Source) -> Error {
    let place = error.span.map(|span| format!(", at `{:.200}`", source.slice(span))).unwrap_or_default();
    Error { message: format!("{}{place}", error.message), span: None, ..error }
}
