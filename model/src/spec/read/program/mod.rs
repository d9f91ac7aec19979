//! Reads a format 2 document into a [`Program`].

mod arrays;
mod blocks;
mod control;
mod lines;
mod operations;
mod refs;
mod views;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::lines::{LineNumbers, Lines};
use super::fields::Fields;
use super::{Reader, Setting, origin};
use crate::spec::document::Value;
use crate::spec::graph::{Arithmetic, Expr, LocalId, ParamId};
use crate::spec::lower::{Meaning, Scope};
use crate::spec::program::{LaunchCondition, LineWaiver, Local, Program, Ref, RefId};
use crate::spec::syntax::{Ast, Name};
use crate::spec::{Error, Origin, Result, Source, Span, Spec, Target};

/// The keys that only a program has, and those that only format 1 has.
pub const OWN_KEYS: &[&str] = &[
    "body",
    "refs",
    "pipelines",
    "lines",
    "allow_at",
    "launched_if",
    "devices",
    "per_device",
    "entry_barrier",
    "cores",
    "core_axes",
];
const NOT_ITS_KEYS: &[&str] = &["accesses", "copies", "barriers", "pipeline", "does", "buffers"];

struct ProgramReader<'a> {
    reader: Reader<'a>,
    numbers: LineNumbers<'a>,
    /// Whether lines of this file stand in for lines of Python, since there are none.
    handwritten: bool,
    locals: Vec<Local>,
    /// For each variable: its shape when it was last defined, and how many blocks enclose its first assignment.
    shapes: Vec<Vec<Expr>>,
    depths: Vec<usize>,
    /// For each open block, the variables from outside that it has assigned.
    assigned: Vec<Vec<(LocalId, Span)>>,
    refs: Vec<Ref>,
    ref_names: FxHashMap<String, (RefId, Meaning)>,
    /// The refs that some `scope` or pipeline has brought into being.
    born: Vec<bool>,
    pipelines: FxHashMap<&'a str, Option<&'a Value>>,
    lines: Vec<Origin>,
    given_lines: usize,
    statements: usize,
    sparse_core: bool,
}

pub(super) fn read(source: &Arc<Source>, root: &Value, settings: &[Setting]) -> Result<Program> {
    let keys = super::KEYS.iter().filter(|key| !NOT_ITS_KEYS.contains(key)).chain(OWN_KEYS);
    if let Some(entry) = root.entries()?.iter().find(|entry| NOT_ITS_KEYS.contains(&entry.key.as_str())) {
        return Err(Error::at(entry.key_span, format!("format 2 has no `{}`", entry.key)).help("write it in `body`"));
    }
    let fields = Fields::new(root, &keys.copied().collect::<Vec<_>>())?;
    let (mut reader, mut launch, scope) = Reader::of_launch(source, &fields, settings)?;
    // Read for its errors alone: it is passed on as it was written.
    reader.each(&fields, "values", |reader, value, name| reader.site(value, name, "values", &scope), |s| &s.label)?;

    let lines: Vec<Origin> = fields.list("lines")?.iter().map(origin).collect::<Result<_>>()?;
    let mut own = ProgramReader {
        reader,
        numbers: LineNumbers::new(source),
        handwritten: launch.label.origin.is_none() && lines.is_empty(),
        locals: vec![],
        shapes: vec![],
        depths: vec![],
        assigned: vec![],
        refs: vec![],
        ref_names: FxHashMap::default(),
        born: vec![],
        pipelines: FxHashMap::default(),
        given_lines: lines.len(),
        lines,
        statements: 0,
        sparse_core: fields.flag("sparse_core")?,
    };
    for label in launch.notes.iter_mut().map(|note| &mut note.label).chain([&mut launch.label]) {
        label.origin = label.origin.take().or_else(|| own.own_line(label.span));
    }
    let mut outer = scope.inner();
    let wide = own.local("wide", vec![], false);
    outer.declare("wide", Span::default(), wide.1)?;
    if scope.get("wide").is_some() {
        return Err(Error::whole_file("in a program, no parameter or table can be called `wide`"));
    }
    let conditions = own.conditions(&fields, &outer)?;
    let devices = devices(&fields, &launch, settings)?;
    let (per_device, core_axes) = (per_device(&fields, &launch)?, core_axes(&fields, &launch)?);

    let mut lines = Lines::split(fields.one_or_more("body"), source)?;
    own.refs(fields.list("refs")?, &outer)?;
    own.list_pipelines(fields.list("pipelines")?)?;
    let mut inner = outer.inner();
    own.bind_lasting_refs(&lines, &mut inner)?;
    let operands = own.launch_operands(&fields, &outer, &mut inner)?;
    own.reader.bind_axes(&mut inner);
    let body = own.body(&mut lines, &inner)?;
    own.refuse_unused_pipelines()?;
    if body.is_empty() && operands.is_empty() && launch.notes.is_empty() && fields.get("body").is_none() {
        return Err(Error::whole_file("nothing to check").help("add a `body`, [[inputs]] or [[outputs]]"));
    }

    let cores = fields.get("cores").map(|cores| own.reader.constant(cores, &outer)).transpose()?;
    let own_keys = [OWN_KEYS, &["inputs", "outputs", "format", "$schema"]].concat();
    Ok(Program {
        launch,
        written: fields.written(&own_keys),
        graph: own.reader.builder.graph,
        assume: fields.one_or_more("assume").iter().map(|each| each.span).collect(),
        conditions,
        devices,
        per_device,
        entry_barrier: fields.get("entry_barrier").map_or(Ok(true), Value::flag)?,
        core_axes,
        sparse_core: own.sparse_core,
        cores,
        locals: own.locals,
        refs: own.refs,
        operands,
        body,
        lines: own.lines,
        allow_at: fields.list("allow_at")?.iter().map(line_waiver).collect::<Result<_>>()?,
    })
}

fn line_waiver(value: &Value) -> Result<LineWaiver> {
    let fields = Fields::new(value, &["source", "allow"])?;
    let rules = fields.one_or_more("allow").iter().map(super::fields::rule_ids).collect::<Result<Vec<_>>>()?;
    Ok(LineWaiver { line: origin(fields.require("source")?)?, rules: rules.concat() })
}

/// Their ranges are the mesh, so nothing may narrow them.
fn devices(fields: &Fields, launch: &Spec, settings: &[Setting]) -> Result<Vec<ParamId>> {
    let (names, mut ids) = (|| launch.params.iter().map(|param| param.name.as_str()), Vec::new());
    for name in fields.one_or_more("devices") {
        let text = name.text()?;
        let at =
            names().position(|it| it == text).ok_or_else(|| Error::unknown(name.span, "parameter", text, names()))?;
        if settings.iter().any(|setting| setting.name == text) {
            return Err(Error::at(name.span, format!("`{text}` runs over the mesh's devices, so it cannot be set")));
        } else if launch.params[at].min != 0 {
            return Err(Error::at(
                name.span,
                format!("`{text}` is a device's coordinate, so its range must start at 0"),
            ));
        } else if ids.contains(&ParamId(at)) {
            return Err(Error::at(name.span, "this parameter is listed twice"));
        }
        ids.push(ParamId(at));
    }
    Ok(ids)
}

fn per_device(fields: &Fields, launch: &Spec) -> Result<Vec<String>> {
    let (params, tables) = (launch.params.iter().map(|it| &*it.name), launch.tables.iter().map(|it| &*it.name));
    let known: Vec<&str> = params.chain(tables).collect();
    let names = fields.one_or_more("per_device").iter().map(|name| match name.text()? {
        text if known.contains(&text) => Ok(text.to_owned()),
        text => Err(Error::unknown(name.span, "table or parameter", text, known.iter().copied())),
    });
    names.collect()
}

fn axis_named(name: &Value, grid: &[crate::spec::Axis]) -> Result<usize> {
    let (text, names) = (name.text()?, || grid.iter().map(|axis| axis.name.as_deref().unwrap_or_default()));
    let axis = names().position(|it| it == text && !it.is_empty());
    axis.ok_or_else(|| Error::unknown(name.span, "grid axis", text, names()))
}

fn core_axes(fields: &Fields, launch: &Spec) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for name in fields.one_or_more("core_axes") {
        let axis = axis_named(name, &launch.grid)?;
        if launch.target != Target::Tpu {
            return Err(Error::at(name.span, "`core_axes` is only for the target tpu"));
        } else if !launch.grid[axis].parallel {
            return Err(Error::at(name.span, "an axis of cores must be parallel in `dimension_semantics`"));
        } else if axes.last().is_some_and(|&last| last >= axis) {
            return Err(Error::at(name.span, "list each axis once, in the grid's order"));
        }
        axes.push(axis);
    }
    Ok(axes)
}

impl ProgramReader<'_> {
    fn own_line(&self, span: Span) -> Option<Origin> {
        self.handwritten.then(|| self.numbers.origin(span))
    }

    fn conditions(&mut self, fields: &Fields, scope: &Scope) -> Result<Vec<LaunchCondition>> {
        let conditions = fields.list("launched_if")?.iter().map(|value| {
            let fields = Fields::new(value, &["test", "reason"])?;
            let test =
                fields.get("test").map(|test| self.reader.integer(test, scope, Arithmetic::Int32)).transpose()?;
            if test.is_some_and(|test| self.reader.builder.graph[test].uses.axes != 0) {
                return Err(Error::at(value.span, "a condition around the launch cannot use the grid's axes"));
            }
            Ok(LaunchCondition { test, reason: fields.require("reason")?.text()?.to_owned() })
        });
        conditions.collect()
    }

    fn local(&mut self, name: &str, shape: Vec<Expr>, boolean: bool) -> (LocalId, Meaning) {
        let (id, rank) = (LocalId(self.locals.len()), shape.len());
        self.locals.push(Local { name: name.to_owned(), rank, boolean, of_ref: None });
        self.shapes.push(shape);
        self.depths.push(self.assigned.len());
        (id, Meaning::Local { id, rank, boolean })
    }

    /// New scalars that no statement may assign: loop counters, and the indices of an array.
    fn counters(&mut self, names: &[Name], scope: &mut Scope) -> Result<Vec<LocalId>> {
        let counters = names.iter().map(|name| {
            let (id, meaning) = self.local(&name.text, vec![], false);
            self.depths[id.0] = usize::MAX;
            scope.declare(&name.text, name.span, meaning).map(|()| id)
        });
        counters.collect()
    }

    /// An int32 expression of the body, which reads no ref.
    fn integer(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        let first = self.reader.builder.graph.size();
        let expr = self.reader.lowering(scope, Arithmetic::Int32).integer(ast)?;
        self.refuse_refs(first).map(|()| expr)
    }

    /// Among the nodes from number `first` on.
    fn refuse_refs(&self, first: usize) -> Result<()> {
        match self.reader.builder.graph.locals_from(first).find(|(id, _)| self.locals[id.0].of_ref.is_some()) {
            Some((id, span)) => Err(Error::at(span, format!("`{}` is a ref", self.locals[id.0].name))
                .help("load it in a statement of its own, as in `value = ref[0]`")),
            None => Ok(()),
        }
    }
}
