//! Views of refs.

use super::ProgramReader;
use crate::spec::graph::{Arithmetic, Expr};
use crate::spec::lower::{Meaning, Scope, arguments};
use crate::spec::program::{Change, Item, Layout, RefId, Step, Value, View};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Dtype, Error, IndexKind, Result, Span};

const FUNCTIONS: [&str; 7] = ["reshape", "transpose", "recast", "tiled", "no_store", "space_cast", "remote"];

impl ProgramReader<'_> {
    pub(super) fn ref_in_scope(&self, ast: &Ast, scope: &Scope) -> Option<RefId> {
        let Kind::Name(name) = &ast.kind else { return None };
        let Meaning::Local { id, .. } = scope.get(name)? else { return None };
        self.locals[id.0].of_ref
    }

    pub(super) fn is_view(&self, mut ast: &Ast, scope: &Scope) -> bool {
        let mut indexed = false;
        while let Kind::Subscript(base, _) = &ast.kind {
            (ast, indexed) = (base, true);
        }
        match &ast.kind {
            Kind::Call { function, .. } => FUNCTIONS.contains(&function.text.as_str()),
            _ => indexed && self.ref_in_scope(ast, scope).is_some(),
        }
    }

    pub(super) fn shape_of(&self, view: &View) -> Vec<Expr> {
        view.steps.last().map_or(&self.refs[view.of.0].shape, |step| &step.shape).clone()
    }

    pub(super) fn view(&mut self, ast: &Ast, scope: &Scope) -> Result<View> {
        match &ast.kind {
            Kind::Subscript(base, items) => {
                let mut view = crate::deep(|| self.view(base, scope))?;
                view.steps.push(self.index(items, self.shape_of(&view), ast.span, scope)?);
                Ok(view)
            }
            Kind::Call { function, args, .. } if FUNCTIONS.contains(&function.text.as_str()) && !args.is_empty() => {
                let view = crate::deep(|| self.view(&args[0], scope))?;
                self.changed(view, &function.text, ast, scope)
            }
            Kind::Name(name) => match self.ref_in_scope(ast, scope) {
                Some(of) => Ok(View {
                    of,
                    steps: vec![],
                    layout: self.refs[of.0].layout.clone(),
                    remote: None,
                    no_store: None,
                    space_cast: false,
                }),
                None => Err(self.ref_named(name, ast.span).err().unwrap_or_else(|| {
                    Error::at(ast.span, format!("the ref `{name}` does not exist here, outside its scope"))
                })),
            },
            _ => Err(Error::at(ast.span, "expected a ref, or a view of one")),
        }
    }

    fn changed(&mut self, mut view: View, function: &str, call: &Ast, scope: &Scope) -> Result<View> {
        let before = self.shape_of(&view);
        match function {
            "reshape" => {
                let [_, shape] = arguments(call, ["view", "shape"], 2)?;
                let shape = self.shape(shape, scope)?;
                if let [Some(from), Some(to)] = [&before, &shape].map(|sizes| self.elements(sizes))
                    && from != to
                {
                    return Err(Error::at(call.span, format!("a view of {from} elements cannot be reshaped to {to}")));
                }
                view.steps.push(Step { change: Change::Reshape, shape });
            }
            "transpose" => {
                let [_, order] = arguments(call, ["view", "order"], 2)?;
                let order = self.axes(order, before.len(), scope)?;
                if order.len() != before.len() {
                    return Err(Error::at(call.span, format!("expected each of the {} axes once", before.len())));
                }
                let shape = order.iter().map(|&axis| before[axis]).collect();
                view.steps.push(Step { change: Change::Transpose { order }, shape });
            }
            "recast" => {
                let [_, shape, dtype, label] = arguments(call, ["view", "shape", "dtype", "label"], 2)?;
                let dtypes: Vec<_> = Dtype::all().map(|dtype| (dtype.name, dtype)).collect();
                let dtype = dtype.map(|dtype| super::operations::word(dtype, "dtype", &dtypes)).transpose()?;
                let label = label.map_or(Ok(""), super::operations::text)?.to_owned();
                view.steps.push(Step { change: Change::Recast { dtype, label }, shape: self.shape(shape, scope)? });
            }
            "tiled" => {
                let [_, tiling, swizzle] = arguments(call, ["view", "tiling", "swizzle"], 1)?;
                let sizes = super::operations::list(tiling)?.iter().map(|size| self.number(size, 1..=0xffff, scope));
                let sizes: Vec<i128> = sizes.collect::<Result<_>>()?;
                let swizzle = swizzle.map(|bytes| self.number(bytes, 1..=0xffff, scope)).transpose()?;
                let tiling = if sizes.is_empty() { view.layout.tiling } else { sizes };
                view.layout = Layout { tiling, swizzle: swizzle.or(view.layout.swizzle) };
            }
            "space_cast" => {
                arguments(call, ["view"], 1)?;
                view.space_cast = true;
            }
            "no_store" => {
                arguments(call, ["view"], 1)?;
                view.no_store.get_or_insert(view.steps.len());
            }
            _ => {
                let [_, device, logical] = arguments(call, ["view", "device", "logical"], 1)?;
                view.remote = Some(self.peer([device, logical, None], scope)?);
            }
        }
        Ok(view)
    }

    fn elements(&self, shape: &[Expr]) -> Option<i128> {
        shape.iter().try_fold(1i128, |count, &size| count.checked_mul(self.reader.builder.graph.constant(size)?))
    }

    fn index(&mut self, written: &[Ast], extents: Vec<Expr>, span: Span, scope: &Scope) -> Result<Step> {
        let is_ellipsis = |item: &Ast| matches!(item.kind, Kind::Ellipsis);
        let given = written.iter().filter(|item| !is_ellipsis(item)).count();
        if written.len() - given > 1 {
            return Err(Error::at(span, "an index can hold only one `...`"));
        } else if given > extents.len() {
            return Err(Error::at(span, format!("too many indices: {given} for a view of rank {}", extents.len())));
        }
        let mut asts: Vec<Option<&Ast>> = written.iter().filter(|item| !is_ellipsis(item)).map(Some).collect();
        let gap = written.iter().position(is_ellipsis).unwrap_or(given);
        asts.splice(gap..gap, vec![None; extents.len() - given]);
        let items = asts.into_iter().zip(&extents).map(|(ast, &extent)| match ast {
            Some(ast) => self.item(ast, extent, scope),
            None => Ok(Item::Whole),
        });
        let items: Vec<Item> = items.collect::<Result<_>>()?;

        let arrays =
            items.iter().filter_map(|item| if let Item::Array(id) = item { Some(Value::Array(*id)) } else { None });
        let gathered = self.broadcast(&arrays.collect::<Vec<_>>(), span)?;
        // As in NumPy: where the integer items stand if they are adjacent, and else first.
        let picked: Vec<usize> =
            (0..items.len()).filter(|&at| matches!(items[at], Item::At(_) | Item::Array(_))).collect();
        let gathered_at =
            picked.first().copied().filter(|first| picked.ends_with(&[first + picked.len() - 1])).unwrap_or(0);
        let sizes = items.iter().zip(extents).filter_map(|(item, extent)| match item {
            Item::Whole => Some(extent),
            Item::Slice { size, .. } => Some(*size),
            Item::At(_) | Item::Array(_) => None,
        });
        let mut shape: Vec<Expr> = sizes.collect();
        shape.splice(gathered_at..gathered_at, gathered.iter().copied());
        if shape.len() > crate::spec::limits::RANK {
            return Err(Error::at(span, format!("more than the limit of {} axes", crate::spec::limits::RANK)));
        }
        Ok(Step { change: Change::Index { items, gathered, gathered_at }, shape })
    }

    fn item(&mut self, ast: &Ast, extent: Expr, scope: &Scope) -> Result<Item> {
        match &ast.kind {
            Kind::Slice([None, None, None]) => return Ok(Item::Whole),
            Kind::Slice(parts) => return self.python_slice(parts, extent, ast.span, scope),
            _ => {}
        }
        let first = self.reader.builder.graph.size();
        let slice = self.reader.lowering(scope, Arithmetic::Int32).ds(ast)?;
        self.refuse_refs(first)?;
        match slice {
            Some(IndexKind::Ds { start, size, step }) => match self.reader.builder.graph.constant(step) {
                Some(stride) => Ok(Item::Slice { start, size, stride }),
                None => Err(Error::at(ast.span, "a stride must be a constant")),
            },
            Some(_) => Ok(Item::Whole),
            None => Ok(match self.value(ast, scope)? {
                Value::Scalar(at) => Item::At(at),
                Value::Array(id) => Item::Array(id),
            }),
        }
    }

    fn python_slice(&mut self, parts: &[Option<Box<Ast>>; 3], extent: Expr, span: Span, scope: &Scope) -> Result<Item> {
        let dynamic = || Error::at(span, "only constants can be clipped to an axis").help("write `ds(start, size)`");
        let extent = self.reader.builder.graph.constant(extent).ok_or_else(dynamic)?;
        let mut bound = |part: &Option<Box<Ast>>, default| match part {
            Some(ast) => self.number(ast, i32::MIN.into()..=i32::MAX.into(), scope).map_err(|_| dynamic()),
            None => Ok(default),
        };
        let clip = |bound: i128| (if bound < 0 { bound + extent } else { bound }).clamp(0, extent.max(0));
        let (start, stop) = (clip(bound(&parts[0], 0)?), clip(bound(&parts[1], extent)?));
        let stride = parts[2].as_ref().map_or(Ok(1), |step| self.number(step, 1..=i32::MAX.into(), scope))?;
        let size = ((stop - start).max(0) + stride - 1) / stride;
        let [start, size] = [start, size].map(|value| self.reader.builder.constant(value, Arithmetic::Int32, span));
        Ok(Item::Slice { start: start?, size: size?, stride })
    }
}
