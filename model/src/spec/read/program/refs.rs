//! The entries of `refs`.

use super::ProgramReader;
use super::lines::Lines;
use crate::spec::document::Value;
use crate::spec::graph::{Arithmetic, Expr, Op};
use crate::spec::lower::{Meaning, Scope};
use crate::spec::program::{Contents, Function, Layout, Memory, Owner, Ref, RefId, RefKind};
use crate::spec::read::fields::{Fields, axes, choice, identifier};
use crate::spec::syntax::{Kind, Name};
use crate::spec::{Error, Result, Span, Target};

const KEYS: &[&str] = &[
    "name",
    "label",
    "shape",
    "dtype",
    "kind",
    "space",
    "owner",
    "contents",
    "output",
    "kept",
    "matters",
    "alias",
    "persistent",
    "tiling",
    "swizzle",
    "arrivals",
    "orders_tensor_core",
    "collective_axes",
    "named",
];
const SPACES: &[(&str, Memory)] = &[
    ("global", Memory::Global),
    ("vmem", Memory::Vmem),
    ("smem", Memory::Smem),
    ("tmem", Memory::Tmem),
    ("registers", Memory::Registers),
];
const OWNERS: &[(&str, Owner)] = &[
    ("device", Owner::Device),
    ("core", Owner::Core),
    ("cluster", Owner::Cluster),
    ("block", Owner::Block),
    ("thread", Owner::Thread),
];
/// A barrier's kind is filled in from its other keys.
const KINDS: &[(&str, Option<&RefKind>)] = &[
    ("data", Some(&RefKind::Data)),
    ("accumulator", Some(&RefKind::Accumulator)),
    ("semaphore", Some(&RefKind::Semaphore)),
    ("dma_semaphore", Some(&RefKind::DmaSemaphore)),
    ("barrier", None),
];

impl ProgramReader<'_> {
    pub(super) fn refs(&mut self, list: &[Value], scope: &Scope) -> Result<()> {
        let mut aliases = Vec::new();
        for value in list {
            let fields = Fields::new(value, KEYS)?;
            let (name, declared) = (fields.require("name")?, self.one_ref(&fields, scope)?);
            let id = self.declare_ref(name.text()?, name.span, declared)?;
            aliases.extend(fields.get("alias").map(|alias| (id, alias)));
        }
        for (id, alias) in aliases {
            self.refs[id.0].alias = Some(self.ref_named(alias.text()?, alias.span)?.0);
        }
        Ok(())
    }

    pub(super) fn declare_ref(&mut self, name: &str, span: Span, declared: Ref) -> Result<RefId> {
        identifier(name, span)?;
        let (id, (local, meaning)) = (RefId(self.refs.len()), self.local(name, declared.shape.clone(), false));
        self.locals[local.0].of_ref = Some(id);
        if self.ref_names.insert(name.to_owned(), (id, meaning)).is_some() {
            return Err(Error::at(span, format!("duplicate ref `{name}`")));
        }
        self.refs.push(declared);
        self.born.push(false);
        Ok(id)
    }

    pub(super) fn ref_named(&self, name: &str, span: Span) -> Result<(RefId, Meaning)> {
        self.ref_names.get(name).copied().ok_or_else(|| {
            let mut names: Vec<&str> = self.ref_names.keys().map(String::as_str).collect();
            names.sort_unstable();
            Error::unknown(span, "ref", name, names)
        })
    }

    /// Brings into scope the refs that exist for the whole launch.
    pub(super) fn bind_lasting_refs(&mut self, lines: &Lines, scope: &mut Scope) -> Result<()> {
        let mut lasting = vec![true; self.refs.len()];
        for Name { text, span } in lines.scoped_names() {
            lasting[self.ref_named(text, *span)?.0.0] = false;
        }
        for name in self.names_of_pipeline_blocks()? {
            lasting[self.ref_named(name.text()?, name.span)?.0.0] = false;
        }
        for (name, &(_, meaning)) in self.ref_names.iter().filter(|(_, (id, _))| lasting[id.0]) {
            scope.bind(name, meaning);
        }
        Ok(())
    }

    /// Each ref is born in one place, so that it is one piece of memory at any time.
    pub(super) fn bear(&mut self, name: &str, span: Span, scope: &mut Scope) -> Result<RefId> {
        let (id, meaning) = self.ref_named(name, span)?;
        if std::mem::replace(&mut self.born[id.0], true) {
            return Err(Error::at(span, format!("`{name}` already belongs to another scope or pipeline")));
        }
        scope.bind(name, meaning);
        Ok(id)
    }

    pub(super) fn plain_ref(&self, label: &str, shape: Vec<Expr>, memory: Option<Memory>) -> Ref {
        let memory = memory.unwrap_or(match self.reader.target {
            Target::Tpu => Memory::Vmem,
            Target::MosaicGpu => Memory::Smem,
            Target::Triton => Memory::Global,
        });
        let owner = match (memory, self.reader.target) {
            (Memory::Global, _) => Owner::Device,
            (_, Target::Tpu) => Owner::Core,
            (Memory::Registers, _) => Owner::Thread,
            _ => Owner::Block,
        };
        let (label, kind, contents, layout) = (label.to_owned(), RefKind::Data, Contents::Garbage, Layout::default());
        Ref {
            label,
            shape,
            dtype: None,
            kind,
            memory,
            owner,
            contents,
            output: false,
            kept: true,
            matters: None,
            alias: None,
            persistent: false,
            layout,
        }
    }

    fn one_ref(&mut self, fields: &Fields, scope: &Scope) -> Result<Ref> {
        let label = fields.get("label").unwrap_or(fields.require("name")?).text()?;
        let shape = self.reader.shape(fields.require("shape")?, scope)?;
        let memory = fields.get("space").map(|space| choice(space, "memory space", SPACES)).transpose()?;
        let contents = match fields.get("contents").map(|value| (value, value.text().unwrap_or_default())) {
            None | Some((_, "garbage")) => Contents::Garbage,
            Some((_, "zeros")) => Contents::Zeros,
            Some((_, "given")) => Contents::Given,
            Some((value, _)) => Contents::Integers(self.contents(value, shape.len(), scope)?),
        };
        let matters = fields.get("matters").map(|value| self.contents(value, shape.len(), scope)).transpose()?;
        let plain = Ref { matters, ..self.plain_ref(label, shape, memory) };
        let tiling = fields.get("tiling").map_or(Ok(&[][..]), axes)?.iter();
        let tiling = tiling.map(|size| self.layout_size(size, scope)).collect::<Result<_>>()?;
        Ok(Ref {
            dtype: fields.get("dtype").map(|_| fields.dtype()).transpose()?,
            kind: match fields.get("kind").map_or(Ok(KINDS[0].1), |kind| choice(kind, "kind of ref", KINDS))? {
                Some(kind) => kind.clone(),
                None => self.barrier_kind(fields, scope)?,
            },
            owner: fields.get("owner").map_or(Ok(plain.owner), |owner| choice(owner, "owner", OWNERS))?,
            contents,
            output: fields.flag("output")?,
            persistent: fields.flag("persistent")?,
            kept: fields.get("kept").map_or(Ok(true), Value::flag)?,
            layout: Layout { tiling, swizzle: fields.get("swizzle").map(|n| self.layout_size(n, scope)).transpose()? },
            ..plain
        })
    }

    fn layout_size(&mut self, value: &Value, scope: &Scope) -> Result<i128> {
        let size = Some(self.reader.constant(value, scope)?).filter(|size| (1..=0xffff).contains(size));
        size.ok_or_else(|| Error::at(value.span, "expected a size from 1 to 65535"))
    }

    fn barrier_kind(&mut self, fields: &Fields, scope: &Scope) -> Result<RefKind> {
        let named = fields.flag("named")?;
        if self.reader.target != Target::MosaicGpu && !(named && self.sparse_core) {
            return Err(Error::at(fields.span, "a barrier is only for the target mosaic_gpu"));
        }
        let axes = fields.one_or_more("collective_axes").iter().map(|axis| self.cluster_axis(axis.text()?, axis.span));
        Ok(RefKind::Barrier {
            collective: axes.collect::<Result<_>>()?,
            arrivals: fields.get("arrivals").map_or(Ok(1), |count| self.reader.constant(count, scope))?,
            orders_tensor_core: fields.flag("orders_tensor_core")?,
            named,
        })
    }

    pub(super) fn cluster_axis(&self, name: &str, span: Span) -> Result<usize> {
        let names = || self.reader.cluster.iter().map(|axis| axis.name.as_deref().unwrap_or_default());
        names().position(|it| it == name).ok_or_else(|| Error::unknown(span, "cluster axis", name, names()))
    }

    /// A table's name, or a lambda over tables and parameters. In a list, names for the lambda's parts follow it.
    pub(super) fn contents(&mut self, value: &Value, rank: usize, scope: &Scope) -> Result<Function> {
        let (first, lets) = value.list().ok().and_then(<[_]>::split_first).unwrap_or((value, &[]));
        let ast = self.reader.parse(first, |parser| parser.expression())?;
        let function = match &ast.kind {
            Kind::Name(name) if lets.is_empty() => {
                let Some(Meaning::Table { id, rank: own }) = scope.get(name) else {
                    return Err(Error::at(ast.span, "expected garbage, zeros, given, the name of a table or a lambda"));
                };
                if own != rank {
                    return Err(Error::at(ast.span, format!("`{name}` has rank {own}, and this has rank {rank}")));
                }
                let lanes: Vec<_> = (0..rank).map(|_| self.local("lane", vec![], false).0).collect();
                let mut node = |op| self.reader.builder.node(op, Arithmetic::Int32, ast.span);
                let indices = lanes.iter().map(|&lane| node(Op::Local(lane, [].into()))).collect::<Result<_>>()?;
                Function { results: vec![node(Op::Read(id, indices))?], lanes }
            }
            _ => self.function_with(&ast, lets, rank, 1, scope)?,
        };
        if self.reader.builder.graph[function.results[0]].uses.axes != 0 {
            return Err(Error::at(ast.span, "this is about the whole launch, so it cannot depend on the grid's axes"));
        }
        Ok(function)
    }
}
