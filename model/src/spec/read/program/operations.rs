//! The statements that are written as calls.

use super::ProgramReader;
use super::arrays::{DEFINITIONS, required};
use crate::spec::graph::{Arithmetic, Expr, LocalId};
use crate::spec::lower::{Scope, arguments};
use crate::spec::program::{
    Action, Amount, Copy, Fence, Group, Overrun, Peer, Product, Read, RefKind, Value, View, Write, WriteMode,
};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Error, Result, Target};

const WITH_A_RESULT: [&str; 4] = ["read", "write", "steal", "unknown"];
const WITHOUT: [&str; 13] = [
    "copy",
    "prefetch",
    "product",
    "signal",
    "wait",
    "arrive",
    "wait_phase",
    "commit",
    "wait_group",
    "fence",
    "multiple_of",
    "check",
    "opaque",
];
const MODES: &[(&str, (WriteMode, bool))] = &[
    ("plain", (WriteMode::Plain, false)),
    ("add", (WriteMode::Add, true)),
    ("atomic", (WriteMode::Atomic, true)),
    ("exchange", (WriteMode::Atomic, false)),
];
const GROUPS: &[(&str, Group)] = &[("stores", Group::Stores), ("loads", Group::Loads), ("products", Group::Products)];
const FENCES: &[(&str, Fence)] =
    &[("smem", Fence::Smem), ("tmem_stores", Fence::TmemStores), ("tmem_loads", Fence::TmemLoads)];
const OVERRUNS: &[(&str, Overrun)] =
    &[("zeros", Overrun::Zeros), ("undefined", Overrun::Undefined), ("promise_in_bounds", Overrun::Promised)];

pub fn text(ast: &Ast) -> Result<&str> {
    match &ast.kind {
        Kind::Str(text) => Ok(text),
        _ => Err(Error::at(ast.span, "expected some text in quotes")),
    }
}

pub fn word<T: std::marker::Copy>(ast: &Ast, what: &str, options: &[(&str, T)]) -> Result<T> {
    let given = text(ast)?;
    let found = options.iter().find(|option| option.0 == given).map(|option| option.1);
    found.ok_or_else(|| Error::unknown(ast.span, what, given, options.iter().map(|option| option.0)))
}

/// Empty if it is left out.
pub fn list(ast: Option<&Ast>) -> Result<&[Ast]> {
    match ast {
        None => Ok(&[]),
        Some(Ast { kind: Kind::List(items) | Kind::Tuple(items), .. }) => Ok(items),
        Some(other) => Err(Error::at(other.span, "expected a list")),
    }
}

pub fn flag(ast: Option<&Ast>, default: bool) -> Result<bool> {
    match ast {
        None => Ok(default),
        Some(Ast { kind: Kind::Name(name), .. }) if name == "True" || name == "False" => Ok(name == "True"),
        Some(other) => Err(Error::at(other.span, "expected True or False")),
    }
}

/// The same call with only its keywords, for a function of any number of arguments.
fn keywords_of(call: &Ast) -> (&[Ast], Ast) {
    let Kind::Call { function, args, keywords } = &call.kind else { unreachable!("callers match a call first") };
    (
        args,
        Ast {
            span: call.span,
            kind: Kind::Call { function: function.clone(), args: vec![], keywords: keywords.clone() },
        },
    )
}

impl ProgramReader<'_> {
    pub(super) fn is_operation(&self, ast: &Ast, scope: &Scope) -> bool {
        let gives = |name: &str| WITH_A_RESULT.contains(&name) || DEFINITIONS.contains(&name);
        self.is_view(ast, scope) || matches!(&ast.kind, Kind::Call { function, .. } if gives(&function.text))
    }

    pub(super) fn operation(&mut self, call: &Ast, targets: &[Ast], scope: &mut Scope) -> Result<Action> {
        let name = match &call.kind {
            _ if self.is_view(call, scope) => "",
            Kind::Call { function, .. } => &function.text,
            _ => return Err(Error::at(call.span, "this computes a value and does nothing with it")),
        };
        match (name, targets) {
            ("steal", [taken, step @ ..]) => self.steal(call, taken, step, scope),
            (_, [_, extra, ..]) => Err(Error::at(extra.span, "this gives one value")),
            ("", _) => self.read([Some(call), None, None, None, None], targets.first(), scope),
            ("read", _) => {
                let given = arguments(call, ["view", "mask", "other", "volatile", "asynchronous"], 1)?;
                self.read(given, targets.first(), scope)
            }
            ("write", _) => {
                let given = arguments(call, ["view", "value", "mask", "mode", "asynchronous"], 1)?;
                self.write(given, targets.first(), scope)
            }
            ("unknown", [target]) => self.havoc(call, target, scope),
            (_, [target]) => self.definition(name, call, target, scope),
            _ if self.is_operation(call, scope) => Err(Error::at(call.span, "assign the result of this to a name")),
            ("copy" | "prefetch", []) => self.copy(call, name == "copy", scope),
            ("product", []) => self.product(call, scope),
            _ => self.ordering(name, call, scope),
        }
    }

    pub(super) fn plain_write(&mut self, view: &Ast, value: &Ast, scope: &mut Scope) -> Result<Action> {
        self.write([Some(view), Some(value), None, None, None], None, scope)
    }

    fn read(&mut self, given: [Option<&Ast>; 5], target: Option<&Ast>, scope: &mut Scope) -> Result<Action> {
        let [view, mask, other, volatile, asynchronous] = given;
        let view = self.view(view.expect("it is required"), scope)?;
        let [mask, other] = self.values_for([mask, other], &view, scope)?;
        let (volatile, asynchronous) = (flag(volatile, false)?, flag(asynchronous, false)?);
        let into = self.loaded(target, &view, scope)?;
        Ok(Action::Read(Read { into, view, mask, other, volatile, asynchronous }.into()))
    }

    fn write(&mut self, given: [Option<&Ast>; 5], target: Option<&Ast>, scope: &mut Scope) -> Result<Action> {
        let [view, value, mask, mode, asynchronous] = given;
        let view = self.view_of(view.expect("it is required"), "data", scope)?;
        let [value, mask] = self.values_for([value, mask], &view, scope)?;
        let (mode, combines) = mode.map_or(Ok(MODES[0].1), |mode| word(mode, "mode", MODES))?;
        let (asynchronous, into) = (flag(asynchronous, false)?, self.loaded(target, &view, scope)?);
        Ok(Action::Write(Write { into, view, value, mask, mode, combines, asynchronous }.into()))
    }

    fn values_for(&mut self, asts: [Option<&Ast>; 2], view: &View, scope: &Scope) -> Result<[Option<Value>; 2]> {
        let shape = self.shape_of(view);
        let [first, second] = asts.map(|ast| ast.map(|ast| self.value_for(ast, &shape, scope)).transpose());
        Ok([first?, second?])
    }

    fn loaded(&mut self, target: Option<&Ast>, view: &View, scope: &mut Scope) -> Result<Option<LocalId>> {
        target.map(|target| self.target(target, self.shape_of(view), false, scope)).transpose()
    }

    /// `wanted` is "data", "a semaphore" or "a barrier".
    fn view_of(&mut self, ast: &Ast, wanted: &str, scope: &Scope) -> Result<View> {
        let view = self.view(ast, scope)?;
        let found = match self.refs[view.of.0].kind {
            RefKind::Data | RefKind::Accumulator => "data",
            RefKind::Semaphore | RefKind::DmaSemaphore => "a semaphore",
            RefKind::Barrier { .. } => "a barrier",
        };
        if found == wanted {
            Ok(view)
        } else {
            Err(Error::at(ast.span, format!("expected {wanted}, and this is {found}")))
        }
    }

    fn optional_view(&mut self, ast: Option<&Ast>, wanted: &str, scope: &Scope) -> Result<Option<View>> {
        ast.map(|ast| self.view_of(ast, wanted, scope)).transpose()
    }

    pub(super) fn peer(&mut self, [device, logical, core]: [Option<&Ast>; 3], scope: &Scope) -> Result<Peer> {
        Ok(Peer {
            device: list(device)?.iter().map(|ast| self.integer(ast, scope)).collect::<Result<_>>()?,
            logical: flag(logical, false)?,
            core: core.map(|ast| self.integer(ast, scope)).transpose()?,
        })
    }

    fn collective(&self, ast: Option<&Ast>) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for name in list(ast)? {
            match self.cluster_axis(text(name)?, name.span)? {
                axis if axes.contains(&axis) => return Err(Error::at(name.span, "this axis is listed twice")),
                axis => axes.push(axis),
            }
        }
        Ok(axes)
    }

    fn copy(&mut self, call: &Ast, lands: bool, scope: &Scope) -> Result<Action> {
        let (views, keywords) = keywords_of(call);
        let names = [
            "signal",
            "sent",
            "device",
            "logical",
            "core",
            "add",
            "indices",
            "arrive",
            "collective_axes",
            "partitioned_axis",
            "leader",
            "oob_mode",
            "tma",
            "fenced",
        ];
        let [signal, sent, device, logical, core, add, indices, on_a_gpu @ ..] = arguments(&keywords, names, 0)?;
        if views.len() != 1 + usize::from(lands) {
            return Err(Error::at(call.span, "`copy` takes a source and a destination, and `prefetch` a source"));
        } else if self.reader.target != Target::MosaicGpu && (!lands || on_a_gpu.iter().any(Option::is_some)) {
            return Err(Error::at(call.span, "this kind of copy is only for the target mosaic_gpu"));
        }
        let [arrive, collective, partitioned_axis, leader, overrun, tma, fenced] = on_a_gpu;
        let copy = Copy {
            source: self.view_of(&views[0], "data", scope)?,
            destination: self.optional_view(views.get(1), "data", scope)?,
            signal: self.optional_view(signal, "a semaphore", scope)?,
            sent: self.optional_view(sent, "a semaphore", scope)?,
            arrive: self.optional_view(arrive, "a barrier", scope)?,
            indices: self.optional_view(indices, "data", scope)?,
            peer: self.peer([device, logical, core], scope)?,
            add: flag(add, false)?,
            collective: self.collective(collective)?,
            partitioned_axis: partitioned_axis.map(|axis| self.number(axis, -1000..=1000, scope)).transpose()?,
            leader: flag(leader, false)?,
            overrun: overrun.map_or(Ok(Overrun::Zeros), |mode| word(mode, "out-of-bounds mode", OVERRUNS))?,
            tma: flag(tma, self.reader.target == Target::MosaicGpu)?,
            fenced: flag(fenced, false)?,
        };
        if copy.partitioned_axis.is_some() && copy.collective.is_empty() {
            return Err(Error::at(call.span, "a partitioned copy needs `collective_axes`"));
        }
        Ok(Action::Copy(copy.into()))
    }

    fn product(&mut self, call: &Ast, scope: &Scope) -> Result<Action> {
        let (operands, keywords) = keywords_of(call);
        let [arrive, accumulate, collective] = arguments(&keywords, ["arrive", "accumulate", "collective_axes"], 0)?;
        let (accumulator, rest) =
            operands.split_first().ok_or_else(|| Error::at(call.span, "expected an accumulator"))?;
        let (views, values): (Vec<&Ast>, Vec<&Ast>) =
            rest.iter().partition(|ast| self.is_view(ast, scope) || self.ref_in_scope(ast, scope).is_some());
        let product = Product {
            accumulator: self.view_of(accumulator, "data", scope)?,
            views: views.into_iter().map(|ast| self.view_of(ast, "data", scope)).collect::<Result<_>>()?,
            values: values.into_iter().map(|ast| self.value(ast, scope)).collect::<Result<_>>()?,
            arrive: self.optional_view(arrive, "a barrier", scope)?,
            accumulate: accumulate.map(|ast| self.integer(ast, scope)).transpose()?,
            collective: self.collective(collective)?,
        };
        Ok(Action::Product(product.into()))
    }

    fn steal(&mut self, call: &Ast, taken: &Ast, names: &[Ast], scope: &mut Scope) -> Result<Action> {
        let ([answer, axes], rank) = (arguments(call, ["answer", "axes"], 1)?, self.reader.grid.len());
        let answer = self.view(answer.expect("it is required"), scope)?;
        let axes = if axes.is_some() { self.axes(axes, rank, scope)? } else { (0..rank).collect() };
        if axes.len() != names.len() {
            return Err(Error::at(call.span, format!("this gives a condition and {} indices", axes.len())));
        }
        let taken = self.target(taken, vec![], true, scope)?;
        let step = axes.into_iter().zip(names).map(|(axis, name)| Ok((axis, self.target(name, vec![], false, scope)?)));
        Ok(Action::Steal { answer, taken, step: step.collect::<Result<_>>()? })
    }

    fn count(&mut self, ast: Option<&Ast>, call: &Ast, scope: &Scope) -> Result<Expr> {
        match ast {
            Some(ast) => self.integer(ast, scope),
            None => self.reader.builder.constant(1, Arithmetic::Int32, call.span),
        }
    }

    fn ordering(&mut self, name: &str, call: &Ast, scope: &Scope) -> Result<Action> {
        let first =
            |own: &mut Self, ast: Option<&Ast>, wanted| own.view_of(ast.expect("it is required"), wanted, scope);
        Ok(match name {
            "signal" => {
                let [semaphore, amount, peer @ ..] =
                    arguments(call, ["semaphore", "amount", "device", "logical", "core"], 1)?;
                let (semaphore, amount) = (first(self, semaphore, "a semaphore")?, self.count(amount, call, scope)?);
                Action::Signal { semaphore, amount, peer: self.peer(peer, scope)? }
            }
            "wait" => {
                let [semaphore, count, like, decrement] =
                    arguments(call, ["semaphore", "amount", "like", "decrement"], 1)?;
                let amount = match like {
                    Some(_) if count.is_some() => {
                        return Err(Error::at(call.span, "give an amount or `like`, not both"));
                    }
                    Some(view) => Amount::BytesOf(self.view_of(view, "data", scope)?),
                    None => Amount::Count(self.count(count, call, scope)?),
                };
                Action::Wait {
                    semaphore: first(self, semaphore, "a semaphore")?,
                    amount,
                    decrement: flag(decrement, true)?,
                }
            }
            "arrive" => {
                let [barrier, tensor_core] = arguments(call, ["barrier", "tensor_core"], 1)?;
                Action::Arrive { barrier: first(self, barrier, "a barrier")?, tensor_core: flag(tensor_core, false)? }
            }
            "wait_phase" => {
                Action::WaitPhase { barrier: first(self, arguments(call, ["barrier"], 1)?[0], "a barrier")? }
            }
            "commit" => Action::Commit(word(required(call, ["group"])?[0], "group", GROUPS)?),
            "wait_group" => {
                let [group, leaving, read_only] = arguments(call, ["group", "leaving", "read_only"], 2)?;
                let group = word(group.expect("it is required"), "group", GROUPS)?;
                Action::WaitGroup {
                    group,
                    leaving: self.count(leaving, call, scope)?,
                    read_only: flag(read_only, false)?,
                }
            }
            "fence" => Action::Fence(word(required(call, ["kind"])?[0], "fence", FENCES)?),
            "multiple_of" => {
                let [value, divisor] = required(call, ["value", "divisor"])?;
                let divisor = self.number(divisor, 1..=i32::MAX.into(), scope)? as i32;
                Action::MultipleOf { value: self.integer(value, scope)?, divisor }
            }
            "check" => Action::Check(self.integer(required(call, ["condition"])?[0], scope)?),
            "opaque" => {
                let (given, keywords) = keywords_of(call);
                let optional = flag(arguments(&keywords, ["optional"], 0)?[0], false)?;
                let reason = text(given.first().unwrap_or(call))?.to_owned();
                let refs = given[1..].iter().map(|ast| Ok(self.view(ast, scope)?.of));
                Action::Opaque { reason, optional, refs: refs.collect::<Result<_>>()? }
            }
            _ => {
                return Err(Error::unknown(call.span, "statement", name, WITHOUT.into_iter().chain(["read", "write"])));
            }
        })
    }
}
