//! Reads a document's keys into a [`Spec`], refusing whatever has no clear meaning.

mod computed;
mod copy;
mod fields;
mod fit;
mod grid;
mod operand;
mod params;
mod pipeline;
mod program;
mod remarks;
mod site;
mod tables;

use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::fields::{Fields, choice};
pub use self::params::Setting;
use super::document::{self, Kind, Value};
use super::graph::{Arithmetic, Expr};
use super::lower::{Builder, Lowering, Scope};
use super::syntax::{Parser, Text};
use super::{
    Assumption, Axis, Behaviour, Error, Label, Origin, Program, Release, Result, Source, Span, Spec, Table, Target,
    limits,
};

const KEYS: &[&str] = &[
    "name",
    "target",
    "jax",
    "grid",
    "grid_names",
    "dimension_semantics",
    "cluster",
    "cluster_names",
    "assume",
    "allow",
    "params",
    "tables",
    "inputs",
    "outputs",
    "accesses",
    "copies",
    "barriers",
    "values",
    "unchecked",
    "rejected",
    "may_not_run",
    "concrete",
    "does",
    "pipeline",
    "vmapped",
    "lowering",
    "num_threads",
    "smem_bytes",
    "tmem_columns",
    "device",
    "sparse_core",
    "vmem_limit_bytes",
    "default_vmem_limit",
    "buffers",
    "source",
    "format",
    "$schema",
];
const TARGETS: &[(&str, Target)] =
    &[("tpu", Target::Tpu), ("mosaic_gpu", Target::MosaicGpu), ("triton", Target::Triton)];
const MOSAIC_GPU_KEYS: &[&str] = &["cluster", "barriers", "lowering", "num_threads", "smem_bytes", "tmem_columns"];

/// A file of either format.
pub enum Input {
    Spec(Box<Spec>),
    Program(Box<Program>),
}

impl Input {
    pub fn into_spec(self) -> Result<Spec> {
        match self {
            Input::Spec(spec) => Ok(*spec),
            Input::Program(_) => Err(Error::whole_file("expected a spec of format 1, and this is a program")),
        }
    }

    pub fn param_names(&self) -> Vec<String> {
        let params = match self {
            Input::Spec(spec) => &spec.params,
            Input::Program(program) => &program.launch.params,
        };
        params.iter().map(|param| param.name.clone()).collect()
    }
}

/// Parses and checks one file. `settings` replace the parameters that they name.
pub fn read_any(source: Arc<Source>, settings: &[Setting]) -> Result<Input> {
    let root = document::parse(&source)?;
    match format_of(&root)? {
        1 => read_spec(&source, &root, settings).map(Box::new).map(Input::Spec),
        _ => program::read(&source, &root, settings).map(Box::new).map(Input::Program),
    }
}

/// The same for a file that must have format 1.
pub fn read(source: Arc<Source>, settings: &[Setting]) -> Result<Spec> {
    read_any(source, settings)?.into_spec()
}

fn read_spec(source: &Arc<Source>, root: &Value, settings: &[Setting]) -> Result<Spec> {
    let fields = Fields::new(root, KEYS)?;
    let (mut reader, launch, scope) = Reader::of_launch(source, &fields, settings)?;
    let mut operands = Vec::new();
    for key in ["inputs", "outputs"] {
        operands.extend(reader.each(
            &fields,
            key,
            |reader, value, name| reader.operand(value, name, key == "outputs", &scope),
            |o| &o.label,
        )?);
    }
    let mut sites = Vec::new();
    for key in ["accesses", "copies", "barriers", "values"] {
        sites.extend(reader.each(
            &fields,
            key,
            |reader, value, name| reader.site(value, name, key, &scope),
            |s| &s.label,
        )?);
    }
    // This catches misspellings, and a program can store to refs that are no operands.
    if !source.derived {
        Reader::stores_name_outputs(&operands, &sites)?;
    }
    reader.same_shape_for_each_array(&sites)?;
    let has_buffers = launch.fit.as_ref().is_some_and(|fit| !fit.buffers.is_empty());
    if operands.is_empty() && sites.is_empty() && launch.notes.is_empty() && !has_buffers {
        return Err(Error::whole_file("nothing to check")
            .help("add [[inputs]], [[outputs]], [[accesses]], [[copies]] or [[barriers]]"));
    }
    let Builder { graph, sizes, .. } = reader.builder;
    Ok(Spec { graph, sizes, operands, sites, ..launch })
}

impl<'a> Reader<'a> {
    /// Reads the keys that both formats have, but for the operands. The scope has the parameters and tables.
    fn of_launch(
        source: &'a Arc<Source>,
        fields: &Fields,
        settings: &[Setting],
    ) -> Result<(Self, Spec, Scope<'static>)> {
        let target = fields.get("target").map_or(Ok(Target::Tpu), |value| choice(value, "target", TARGETS))?;
        let jax = fields.get("jax").map_or(Ok(Release::BY_DEFAULT), jax_version)?;
        let pipeline = fields.flag("pipeline")?;
        let mut reader = Reader {
            source,
            target,
            jax,
            pipeline,
            has_a_device: false,
            builder: Builder::default(),
            assumptions: vec![],
            tables: vec![],
            grid: vec![],
            cluster: vec![],
        };
        reader.only_on(Target::MosaicGpu, fields, MOSAIC_GPU_KEYS)?;
        reader.only_on(Target::Tpu, fields, &["pipeline"])?;
        reader.only_on(Target::Triton, fields, &["values", "vmapped"])?;

        let mut scope = Scope::default();
        let params = reader.params(fields.get("params"), settings, &mut scope)?;
        reader.tables(fields.list("tables")?, &mut scope)?;
        reader.grid_and_cluster(fields, &scope)?;
        let mut assumptions = std::mem::take(&mut reader.assumptions);
        reader.builder.totals = Some(vec![]);
        for value in fields.one_or_more("assume") {
            let ast = reader.parse(value, |parser| parser.expression())?;
            reader.lowering(&scope, Arithmetic::Exact).assumptions(&ast, &mut assumptions)?;
        }
        reader.declare_totals();

        let Label { name, allow, origin, .. } = reader.label(fields, source.stem())?;
        let span = fields.get("grid").map_or(Span::default(), |grid| grid.span);
        let lowerings = [("lane", true), ("warpgroup", false)];
        let lane_lowering = fields
            .get("lowering")
            .map_or(Ok(!jax.has(Behaviour::WarpgroupByDefault)), |value| choice(value, "lowering", &lowerings))?;
        let (vmapped, launch) = (reader.vmapped(fields, &scope)?, reader.launch(fields, &scope)?);
        let fit = reader.fit(fields, &scope)?;
        let spec = Spec {
            source: source.clone(),
            name,
            target,
            jax,
            graph: reader.builder.graph.clone(),
            params,
            tables: reader.tables.clone(),
            assumptions,
            grid: reader.grid.clone(),
            vmapped,
            cluster: reader.cluster.clone(),
            operands: vec![],
            sites: vec![],
            notes: reader.notes(fields)?,
            remarks: remarks::remarks(fields)?,
            pipeline,
            lane_lowering,
            launch,
            fit,
            sizes: reader.builder.sizes.clone(),
            label: Label { name: "grid".into(), span, allow, origin },
        };
        Ok((reader, spec, scope))
    }
}

struct Reader<'a> {
    source: &'a Source,
    target: Target,
    jax: Release,
    pipeline: bool,
    has_a_device: bool,
    builder: Builder,
    assumptions: Vec<Assumption>,
    tables: Vec<Table>,
    grid: Vec<Axis>,
    cluster: Vec<Axis>,
}

impl Reader<'_> {
    fn lowering<'s>(&'s mut self, scope: &'s Scope<'s>, arithmetic: Arithmetic) -> Lowering<'s> {
        let grid = if arithmetic == Arithmetic::Int32 { &self.grid[..] } else { &[] };
        Lowering { builder: &mut self.builder, scope, arithmetic, tables: &self.tables, grid }
    }

    fn parse<T>(&self, value: &Value, entry: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        Parser::run(&Text::in_file(value.text()?, value.span, self.source), entry)
    }

    /// An integer, or a string that holds an expression.
    fn integer(&mut self, value: &Value, scope: &Scope, arithmetic: Arithmetic) -> Result<Expr> {
        match value.kind {
            Kind::Int(n) => self.builder.constant(n, arithmetic, value.span),
            Kind::Text(_) => {
                let ast = self.parse(value, |parser| parser.expression())?;
                self.lowering(scope, arithmetic).integer(&ast)
            }
            _ => Err(value.mismatch("an integer or an expression in quotes")),
        }
    }

    fn constant(&mut self, value: &Value, scope: &Scope) -> Result<i128> {
        let expr = self.integer(value, scope, Arithmetic::Exact)?;
        self.builder.graph.constant(expr).ok_or_else(|| {
            Error::at(value.span, "this must be a constant: it can use only literals and fixed parameters")
        })
    }

    fn size(&mut self, value: &Value, scope: &Scope, at_least: i128, what: &'static str) -> Result<Expr> {
        let size = self.integer(value, scope, Arithmetic::Exact)?;
        self.builder.require(size, at_least, what)
    }

    fn shape(&mut self, value: &Value, scope: &Scope) -> Result<Vec<Expr>> {
        fields::axes(value)?.iter().map(|size| self.size(size, scope, 0, "an array dimension")).collect()
    }

    /// Refuses any of `keys` unless the spec is for `target`.
    fn only_on(&self, target: Target, fields: &Fields, keys: &[&str]) -> Result<()> {
        let name = TARGETS.iter().find(|row| row.1 == target).map_or("", |row| row.0);
        let given = |key: &&str| fields.get(key).filter(|value| !matches!(value.list(), Ok([])));
        match keys.iter().find_map(|key| Some((key, given(key)?))).filter(|_| self.target != target) {
            Some((key, value)) => Err(Error::at(value.span, format!("`{key}` is only for the target {name}"))
                .help(format!("add `target = \"{name}\"` at the top"))),
            None => Ok(()),
        }
    }

    fn label(&self, fields: &Fields, default_name: String) -> Result<Label> {
        let allow = fields.one_or_more("allow").iter().map(fields::rule_ids);
        Ok(Label {
            name: fields.get("name").map_or(Ok(default_name), |name| name.text().map(str::to_owned))?,
            span: fields.get("name").map_or(fields.span, |name| name.span),
            allow: allow.collect::<Result<Vec<_>>>()?.concat(),
            origin: fields.get("source").map(origin).transpose()?,
        })
    }

    /// Reads the entries of one list, whose names must differ.
    fn each<T>(
        &mut self,
        fields: &Fields,
        key: &str,
        mut read: impl FnMut(&mut Self, &Value, String) -> Result<T>,
        label: fn(&T) -> &Label,
    ) -> Result<Vec<T>> {
        let mut names = FxHashSet::default();
        let entries = fields.list(key)?.iter().enumerate().map(|(at, value)| {
            let entry = read(self, value, format!("{key}[{at}]"))?;
            let Label { name, span, .. } = label(&entry);
            if !names.insert(name.clone()) {
                return Err(Error::at(*span, format!("duplicate name `{name}` in {key}")));
            }
            Ok(entry)
        });
        entries.collect()
    }
}

/// Comes before all else, since a newer format's keys would be reported as misspelt.
fn format_of(root: &Value) -> Result<i128> {
    let Some(entry) = root.entries()?.iter().find(|entry| entry.key == "format") else { return Ok(1) };
    match entry.value.kind {
        Kind::Int(format @ 1..=limits::FORMAT) => Ok(format),
        Kind::Int(n) => Err(Error::at(
            entry.value.span,
            format!("this spec has format {n}, and this gridproof reads formats 1 to {}", limits::FORMAT),
        )
        .help("upgrade gridproof")),
        _ => Err(entry.value.mismatch("an integer")),
    }
}

fn jax_version(value: &Value) -> Result<Release> {
    let release = value.text().ok().and_then(Release::parse);
    release.ok_or_else(|| Error::at(value.span, "expected a JAX version in quotes, such as \"0.12\""))
}

fn origin(value: &Value) -> Result<Origin> {
    let fields = Fields::new(value, &["file", "line", "text"])?;
    let line = fields.require("line")?;
    let Kind::Int(number @ 1..=0xffff_ffff) = line.kind else { return Err(line.mismatch("a line number")) };
    let text = fields.get("text").map_or(Ok(""), Value::text)?;
    Ok(Origin { file: fields.require("file")?.text()?.to_owned(), line: number as usize, text: text.to_owned() })
}
