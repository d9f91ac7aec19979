//! Operands and pipelines: arrays that the body sees one block at a time.

use rustc_hash::FxHashSet;

use super::ProgramReader;
use crate::spec::document::Value;
use crate::spec::graph::{Arithmetic, Expr, LocalId, Var};
use crate::spec::lower::{Meaning, Scope};
use crate::spec::program::{Blocked, Contents, Memory, Pipeline, Ref, RefKind};
use crate::spec::read::fields::{Fields, axes, choice};
use crate::spec::read::grid::SEMANTICS;
use crate::spec::read::operand::{INPUT_KEYS, OUTPUT_KEYS};
use crate::spec::syntax::Name;
use crate::spec::{Block, Error, MemorySpace, Operand, Result, Target};

const PIPELINE_KEYS: &[&str] =
    &["name", "grid", "dimension_semantics", "repeated_on", "offsets", "inlined", "borrows", "inputs", "outputs"];
const OWN_KEYS: &[&str] = &["ref", "unchecked"];
const OF_THE_LAUNCH: &[&str] = &["contents", "matters"];
const OF_A_PIPELINE: &[&str] = &["of", "keeps_contents", "indirect"];

fn operand_fields<'v>(value: &'v Value, output: bool, more: &[&str]) -> Result<Fields<'v>> {
    Fields::new(value, &[INPUT_KEYS, if output { OUTPUT_KEYS } else { &[] }, OWN_KEYS, more].concat())
}

/// Each operand, with its default name and whether it is an output.
fn listed<'v>(fields: &Fields<'v>) -> Result<Vec<(&'v Value, String, bool)>> {
    let mut all = Vec::new();
    for key in ["inputs", "outputs"] {
        let entries = fields.list(key)?.iter().enumerate();
        all.extend(entries.map(|(at, value)| (value, format!("{key}_{at}"), key == "outputs")));
    }
    Ok(all)
}

impl<'a> ProgramReader<'a> {
    /// `outer` has the tables, and `inner` the refs that hide them.
    pub(super) fn launch_operands(
        &mut self,
        fields: &Fields,
        outer: &Scope,
        inner: &mut Scope,
    ) -> Result<Vec<Blocked>> {
        let axes: Vec<Meaning> = (0..self.reader.grid.len()).map(|axis| Meaning::Var(Var::Axis(axis))).collect();
        let (mut operands, mut names, mut blocks) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
        for (value, name, output) in listed(fields)? {
            let fields = operand_fields(value, output, OF_THE_LAUNCH)?;
            let shape = self.reader.shape(fields.require("shape")?, outer)?;
            let contents = fields.get("contents").map(|it| self.contents(it, shape.len(), outer)).transpose()?;
            let matters = fields.get("matters").map(|it| self.contents(it, shape.len(), outer)).transpose()?;
            let operand = self.reader.blocks_of(&fields, name, output, shape, &axes, [outer, inner])?;
            if let Some(tiling) = fields.get("tiling") {
                return Err(Error::at(tiling.span, "only an operand of a pipeline has `tiling`"));
            }
            let blocked = Blocked { contents, ..self.blocked(&fields, operand)? };
            let Operand { label, .. } = &blocked.operand;
            if std::mem::replace(&mut self.refs[blocked.block.0].matters, matters).is_some() {
                return Err(Error::at(label.span, "`matters` belongs on the operand, and not on the ref of its block"));
            }
            if !names.insert((output, label.name.clone())) || !blocks.insert(blocked.block) {
                return Err(Error::at(label.span, format!("duplicate operand `{}`", label.name)));
            }
            operands.push(blocked);
        }
        // Bound last, so that no index map takes another operand's block for a table.
        for (name, (_, meaning)) in self.ref_names.iter().filter(|(_, (id, _))| blocks.contains(id)) {
            inner.bind(name, *meaning);
        }
        Ok(operands)
    }

    fn blocked(&mut self, fields: &Fields, mut operand: Operand) -> Result<Blocked> {
        let place = fields.get("index_map").map_or(operand.label.span, |map| map.span);
        operand.label.origin = operand.label.origin.take().or_else(|| self.own_line(place));
        let block = match fields.get("ref") {
            Some(name) => self.ref_named(name.text()?, name.span)?.0,
            None => self.declare_ref(&operand.label.name, operand.label.span, self.block_ref(&operand))?,
        };
        Ok(Blocked {
            copied: operand.dims.clone(),
            operand,
            block,
            of: None,
            contents: None,
            unchecked: fields.get("unchecked").map(|reason| reason.text().map(str::to_owned)).transpose()?,
            keeps_contents: fields.flag("keeps_contents")?,
            indirect: None,
            written: fields
                .written(&[OWN_KEYS, OF_THE_LAUNCH, OF_A_PIPELINE, &["index_map", "let", "source"]].concat()),
        })
    }

    fn block_ref(&self, operand: &Operand) -> Ref {
        let shape = operand.dims.iter().filter_map(|dim| match dim.block {
            Block::Whole => Some(dim.extent),
            Block::Squeezed => None,
            Block::Blocked(size) | Block::Element { size, .. } | Block::Bounded { bound: size, .. } => Some(size),
        });
        let memory = match operand.memory_space {
            _ if self.reader.target == Target::Triton => None,
            MemorySpace::Any | MemorySpace::Gmem => Some(Memory::Global),
            MemorySpace::Smem => Some(Memory::Smem),
            MemorySpace::Default | MemorySpace::Semaphore => None,
        };
        Ref {
            dtype: Some(operand.dtype),
            kind: if operand.memory_space == MemorySpace::Semaphore { RefKind::Semaphore } else { RefKind::Data },
            contents: if operand.output && !operand.aliased { Contents::Garbage } else { Contents::Given },
            output: operand.output,
            ..self.plain_ref(&operand.label.name, shape.collect(), memory)
        }
    }

    pub(super) fn list_pipelines(&mut self, list: &'a [Value]) -> Result<()> {
        for value in list {
            let fields = Fields::new(value, PIPELINE_KEYS)?;
            let name = fields.require("name")?;
            if self.reader.target != Target::Tpu && !fields.flag("inlined")? {
                return Err(Error::at(name.span, "`pipelines` is only for the target tpu, unless one is `inlined`"));
            } else if self.pipelines.insert(name.text()?, Some(value)).is_some() {
                return Err(Error::at(name.span, format!("duplicate pipeline `{}`", name.text()?)));
            }
        }
        Ok(())
    }

    pub(super) fn names_of_pipeline_blocks(&self) -> Result<Vec<&'a Value>> {
        let mut names = Vec::new();
        for value in self.pipelines.values().flatten() {
            for (operand, _, output) in listed(&Fields::new(value, PIPELINE_KEYS)?)? {
                names.extend(operand_fields(operand, output, OF_A_PIPELINE)?.get("ref"));
            }
        }
        Ok(names)
    }

    /// One that no statement starts would look checked.
    pub(super) fn refuse_unused_pipelines(&self) -> Result<()> {
        let unused = self.pipelines.iter().filter_map(|(name, value)| Some((name, (*value)?.span)));
        unused
            .min_by_key(|(_, span)| span.start)
            .map_or(Ok(()), |(name, span)| Err(Error::at(span, format!("no statement starts the pipeline `{name}`"))))
    }

    /// All but its body. Its counters and blocks are bound in `inner`.
    pub(super) fn pipeline(
        &mut self,
        name: &Name,
        counters: &[Name],
        outer: &Scope,
        inner: &mut Scope,
    ) -> Result<Pipeline> {
        let value = match self.pipelines.get_mut(name.text.as_str()).map(Option::take) {
            Some(Some(value)) => value,
            Some(None) => return Err(Error::at(name.span, format!("the pipeline `{}` is started twice", name.text))),
            None => return Err(Error::at(name.span, format!("unknown pipeline `{}`", name.text))),
        };
        let fields = Fields::new(value, PIPELINE_KEYS)?;
        let (grid, offsets) = (self.sizes(&fields, "grid", outer)?, self.sizes(&fields, "offsets", outer)?);
        let semantics = fields.list("dimension_semantics")?.iter();
        let mut parallel =
            semantics.map(|it| choice(it, "dimension semantics", SEMANTICS)).collect::<Result<Vec<_>>>()?;
        if counters.len() != grid.len() || [offsets.len(), parallel.len()].iter().any(|&n| n != 0 && n != grid.len()) {
            let message = format!(
                "this grid has rank {}: give a counter, and any offset or semantics, for each axis",
                grid.len()
            );
            return Err(Error::at(name.span, message));
        }
        parallel.resize(grid.len(), false);
        let repeated_on =
            fields.one_or_more("repeated_on").iter().map(|name| super::axis_named(name, &self.reader.grid));
        let repeated_on = repeated_on.collect::<Result<_>>()?;
        let counters: Vec<LocalId> = self.counters(counters, inner)?;
        let axes: Vec<Meaning> = counters.iter().map(|&id| Meaning::Local { id, rank: 0, boolean: false }).collect();

        let mut operands = Vec::new();
        for (value, name, output) in listed(&fields)? {
            let fields = operand_fields(value, output, OF_A_PIPELINE)?;
            let of = self.reader.parse(fields.require("of")?, |parser| parser.expression())?;
            let of = self.view(&of, outer)?;
            let rows =
                fields.get("indirect").map(|rows| self.reader.size(rows, outer, 1, "a block size")).transpose()?;
            let indirect = rows.map(|rows| (self.local("lane", vec![], false), rows));
            let axes: Vec<Meaning> = axes.iter().copied().chain(indirect.map(|(lane, _)| lane.1)).collect();
            let indirect = indirect.map(|(lane, rows)| (lane.0, rows));
            let mut operand =
                self.reader.blocks_of(&fields, name, output, self.shape_of(&of), &axes, [outer, outer])?;
            operand.dtype = self.refs[of.of.0].dtype.filter(|_| fields.get("dtype").is_none()).unwrap_or(operand.dtype);
            let mut copied = operand.clone();
            self.reader.as_a_pipeline_copies(&mut copied, &fields, outer)?;
            let blocked = Blocked { of: Some(of), copied: copied.dims, indirect, ..self.blocked(&fields, operand)? };
            let label = &blocked.operand.label;
            let (name, span) =
                fields.get("ref").map_or(Ok((&*label.name, label.span)), |it| it.text().map(|t| (t, it.span)))?;
            self.bear(name, span, inner)?;
            operands.push(blocked);
        }
        Ok(Pipeline {
            counters,
            grid,
            parallel,
            repeated_on,
            offsets,
            inlined: fields.flag("inlined")?,
            borrows: fields.flag("borrows")?,
            operands,
            body: vec![],
        })
    }

    fn sizes(&mut self, fields: &Fields, key: &str, scope: &Scope) -> Result<Vec<Expr>> {
        let sizes = fields.get(key).map_or(Ok(&[][..]), axes)?.iter().map(|size| match size.text() {
            Ok(_) => self.reader.parse(size, |parser| parser.expression()).and_then(|ast| self.integer(&ast, scope)),
            Err(_) => self.reader.integer(size, scope, Arithmetic::Int32),
        });
        sizes.collect()
    }
}
