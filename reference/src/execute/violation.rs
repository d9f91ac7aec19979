//! What a run finds, and the words for it.

use super::{Region, Source, Trail};
use crate::order::Finding;
use crate::{Fault, tuple};
use gridproof_model::spec::graph::{Expr, LocalId, Op};
use gridproof_model::spec::program::{RefId, StatementId};
use gridproof_model::spec::{Program, RuleId, Span};

/// The rules that a run judges.
pub const RULES: [RuleId; 7] = {
    use RuleId::*;
    [RefBounds, BarrierBounds, MultipleOf, Arithmetic, BlockBounds, Revisit, ParallelRace]
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: RuleId,
    /// For an index map, its pipeline's statement, or `None` if it is the launch's.
    pub statement: Option<StatementId>,
    /// The ref of the view, or for an index map the one that holds the block. `None` for a table read in the body,
    /// a guard, a bound or a `multiple_of` statement.
    pub of: Option<RefId>,
    pub moment: Moment,
    pub cause: Cause,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub step: Vec<i128>,
    pub cluster: Vec<i128>,
    /// Outermost first: loops, forks and the axes of pipelines.
    pub loops: Vec<Counter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub statement: StatementId,
    /// `None` for a `while`, whose value counts its turns from 0.
    pub variable: Option<LocalId>,
    pub value: i128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Escape(Escape),
    /// A TMA store has no element inside its array.
    Lost(Escape),
    NegativeSize(i128),
    /// An expression reads outside a table or, in an index map, outside the ref `of`.
    Read {
        expr: Expr,
        of: Option<RefId>,
        escape: Escape,
    },
    /// `by` computed it, and `right` is the divisor or the count of the shift.
    Undefined {
        expr: Expr,
        by: Option<StatementId>,
        right: i128,
    },
    Promise {
        expr: Expr,
        by: Option<StatementId>,
        value: i128,
        divisor: i128,
    },
    /// On `axis`, the block's index must be below `limit`. With a `length`, the slice must end by `limit`, and be at
    /// most `size` long.
    Block {
        block: Vec<i128>,
        axis: usize,
        limit: i128,
        size: i128,
        length: Option<i128>,
    },
    /// The steps are those of the operand's own grid: where it took `block`, left it for `other`, and came back.
    Revisit {
        block: Vec<i128>,
        other: Vec<i128>,
        steps: [Vec<i128>; 3],
    },
    Race {
        element: Vec<i128>,
        earlier: Moment,
        by: StatementId,
    },
    /// Garbage is in an output or, with no `spot`, in an index or a guard.
    Garbage {
        trail: Trail,
        spot: Option<Spot>,
    },
    /// With `in_a_block`, a step took the block that has these elements, and wrote it back without them.
    Unstored {
        spot: Spot,
        in_a_block: bool,
    },
    /// As `Revisit`, for an aliased input that is fetched before its output has written the block back.
    Stale {
        block: Vec<i128>,
        other: Vec<i128>,
        steps: [Vec<i128>; 3],
    },
    Order(Box<Finding>),
}

/// Some elements of an output that have one fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spot {
    /// One that the caller uses.
    pub element: Vec<i128>,
    pub region: Region,
    pub shape: Vec<i128>,
}

impl Cause {
    /// The finding, if it is of a rule about order.
    pub fn order(&self) -> Option<&Finding> {
        if let Cause::Order(finding) = self { Some(finding) } else { None }
    }

    /// The elements of an output that are at fault.
    pub fn spot(&self) -> Option<&Spot> {
        match self {
            Cause::Garbage { spot, .. } => spot.as_ref(),
            Cause::Unstored { spot, .. } => Some(spot),
            _ => None,
        }
    }
}

impl Spot {
    /// As `[8:16, :]`.
    pub fn slices(&self) -> String {
        let each = self.region.iter().zip(&self.shape).map(|(&(from, to), &size)| match to - from {
            all if all == size => ":".to_owned(),
            1 => from.to_string(),
            _ => format!("{from}:{to}"),
        });
        format!("[{}]", if self.shape.is_empty() { "...".into() } else { each.collect::<Vec<_>>().join(", ") })
    }
}

impl Trail {
    /// What was read.
    pub fn words(&self, program: &Program) -> String {
        let from = &program[self.from].label;
        match self.source {
            Source::Fresh => format!("`{from}` before anything is stored there"),
            Source::Taken => format!("`{from}` before anything is stored to its new block"),
            Source::Padding(_) => format!("the padding of `{from}`, past the end of its array"),
            Source::MaskedOff => format!("lanes of `{from}` that are masked off, with no `other`"),
        }
    }
}

/// Positions that lie outside one view of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Escape {
    pub level: Level,
    pub axis: usize,
    /// Of that view. An axis whose length is unfollowed has one that fits.
    pub shape: Vec<i128>,
    /// The lowest and highest position on each axis. Both are 0 where they are not known.
    pub reach: Vec<(i128, i128)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Ref,
    View,
    /// On Triton, the array that the ref is a block of.
    Array,
}

impl Moment {
    /// The named axes of the cluster, and the loops, each with its value.
    pub fn variables(&self, program: &Program) -> Vec<(String, i128)> {
        let axes = program.launch.cluster.iter().zip(&self.cluster);
        let turns = |id| program.name_of_turns(program.statements().find(|it| it.id == id)?);
        let full = |counter: &Counter| match counter.variable {
            Some(id) => &program.locals[id.0].name,
            None => turns(counter.statement).unwrap_or("turn"),
        };
        // Python numbers each variable that it writes down, and the author knows it by the rest of its name.
        let stem = |counter: &Counter| {
            let is_numbered = program.launch.is_from_python() && counter.variable.is_some();
            full(counter).rsplit_once('_').filter(|_| is_numbered).map(|it| it.0)
        };
        let is_alone = |own: &&str| self.loops.iter().filter(|other| stem(other) == Some(own)).count() == 1;
        let loops = self.loops.iter().map(|it| (stem(it).filter(is_alone).unwrap_or(full(it)).to_owned(), it.value));
        axes.filter_map(|(axis, &value)| Some((axis.name.clone()?, value))).chain(loops).collect()
    }

    /// " at step (1, 0) with t = 3", or as much of it as there is to say.
    fn words(&self, program: &Program) -> String {
        let mut text = if self.step.is_empty() { String::new() } else { format!(" at step {}", tuple(&self.step)) };
        for (at, (name, value)) in self.variables(program).into_iter().enumerate() {
            text += &format!("{} {name} = {value}", if at == 0 { " with" } else { "," });
        }
        text
    }

    fn program(&self) -> String {
        tuple(self.step.iter().chain(&self.cluster))
    }
}

impl Escape {
    fn label(&self) -> String {
        let ((low, high), extent) = (self.reach[self.axis], self.shape[self.axis]);
        let taken = if low == high { format!("this is {low}") } else { format!("this runs from {low} to {high}") };
        format!("{taken}, and the axis has length {extent}")
    }
}

impl Violation {
    /// The words that the judges of a spec would use, for a site or an operand called `name` and written at `span`.
    /// The fault has no points, since those are relative to a spec.
    pub fn describe(&self, program: &Program, name: &str, span: Span) -> Fault {
        let when = self.moment.words(program);
        let barrier = if self.rule == RuleId::BarrierBounds { "barrier " } else { "" };
        let (message, label) = match &self.cause {
            Cause::Order(finding) => (finding.message.clone(), finding.label.clone()),
            Cause::Escape(escape) => {
                let whole = if escape.level == Level::View { "view" } else { "array" };
                (format!("{barrier}`{name}` goes outside axis {} of its {whole}{when}", escape.axis), escape.label())
            }
            Cause::Lost(escape) => (
                format!("a store to `{name}` lies wholly outside axis {}, and is lost{when}", escape.axis),
                escape.label(),
            ),
            Cause::NegativeSize(size) => {
                (format!("{barrier}`{name}` takes a slice of negative size{when}"), format!("the size is {size}"))
            }
            Cause::Read { expr, escape, .. } => {
                let table = match program.graph[*expr].op {
                    Op::Read(table, _) => &program.launch.tables[table.0].name,
                    Op::Local(id, _) => &program.locals[id.0].name,
                    _ => name,
                };
                (format!("`{name}` reads outside table `{table}`{when}"), escape.label())
            }
            Cause::Undefined { expr, right, .. } => match program.graph[*expr].op {
                Op::Binary(op, ..) if op.shifts() => {
                    (format!("`{name}` shifts by a count outside 0..31{when}"), format!("the count is {right}"))
                }
                _ => (format!("`{name}` divides by zero{when}"), "the divisor is 0".to_owned()),
            },
            Cause::Promise { value, divisor, .. } => (
                format!("`{name}` promises a multiple of {divisor}, but has {value}{when}"),
                format!("{value} % {divisor} is {}", value.rem_euclid(*divisor)),
            ),
            Cause::Block { block, axis, limit, size, length } => (
                format!("block {} of `{name}` is out of bounds on axis {axis}{when}", tuple(block)),
                match (block[*axis], length) {
                    (start, Some(length)) => {
                        format!(
                            "this is ds({start}, {length}), which must be at most {size} long and lie in 0..{limit}"
                        )
                    }
                    (index, None) if *limit == 0 => format!("this is {index}, but the axis is empty"),
                    (index, None) => format!("this is {index}, but must be from 0 to {}", limit - 1),
                },
            ),
            Cause::Revisit { block, other, steps } => {
                let ([first, left, back], block) = (steps.each_ref().map(tuple), tuple(block));
                (
                    format!("step {back} revisits block {block} of output `{name}`, which was left at step {left}"),
                    format!("{block} at step {first}, {} at step {left}, then {block} again", tuple(other)),
                )
            }
            Cause::Garbage { trail, spot: Some(spot) } => (
                format!("garbage is stored to `{name}{}`{when}", spot.slices()),
                format!("this is made from {}", trail.words(program)),
            ),
            Cause::Garbage { trail, spot: None } => (
                format!("an index or a guard uses garbage{when}"),
                format!("this is made from {}", trail.words(program)),
            ),
            Cause::Unstored { spot, in_a_block: true } if self.rule == RuleId::Unwritten && !when.is_empty() => (
                format!("`{name}{}` is not stored before its block is left{when}", spot.slices()),
                "the block is written back with whatever its buffer held".into(),
            ),
            Cause::Unstored { spot, .. } => {
                (format!("`{name}{}` is never stored", spot.slices()), "it keeps whatever was in memory".into())
            }
            Cause::Stale { block, other, steps } => {
                let ([first, left, back], block) = (steps.each_ref().map(tuple), tuple(block));
                (
                    format!(
                        "step {back} reads block {block} of the input that `{name}` aliases, before it is written back"
                    ),
                    format!(
                        "{block} at step {first}, {} at step {left}, and then {block} is fetched ahead",
                        tuple(other)
                    ),
                )
            }
            Cause::Race { element, earlier, .. } => {
                let (first, second) = (earlier.program(), self.moment.program());
                let (element, array) = (tuple(element), self.of.map_or(name, |of| &program[of].label));
                (
                    format!(
                        "programs {first} and {second} can run at once, and both write element {element} of `{array}`"
                    ),
                    format!("program {second} writes it here"),
                )
            }
        };
        Fault::new(span, message, label)
    }
}
