//! A spec's expressions as a Python function of JAX values, with the parameters filled in.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Finding;
use gridproof::reference::{Eval, tuple};
use gridproof::spec::graph::{Arithmetic, Binary, Op, TableId, Unary, Var};
use gridproof::spec::{Expr, Point};

/// Python's keywords, and the names that a function's body uses.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    abs jnp lax max min pl range";
/// A longer expression gets a line of its own, which also keeps within Python's limit on nesting.
const LONGEST_EXPRESSION: usize = 80;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tightness {
    Loose,
    Sum,
    Product,
    Atom,
}

#[derive(Clone)]
struct Code {
    text: String,
    tightness: Tightness,
    boolean: bool,
}

impl Code {
    fn atom(text: String) -> Self {
        Code { text, tightness: Tightness::Atom, boolean: false }
    }

    fn number(value: i128) -> Self {
        Code { tightness: if value < 0 { Tightness::Loose } else { Tightness::Atom }, ..Code::atom(value.to_string()) }
    }

    fn integer(self) -> Self {
        if self.boolean { Code::atom(format!("jnp.int32({})", self.text)) } else { self }
    }

    fn within(&self, least: Tightness) -> String {
        if self.tightness < least { format!("({})", self.text) } else { self.text.clone() }
    }
}

/// It takes the variables of a point, and then the tables that it reads.
pub struct Function<'a> {
    finding: &'a Finding<'a>,
    variables: Vec<(Var, String)>,
    tables: BTreeMap<usize, String>,
    lines: Vec<String>,
    codes: FxHashMap<Expr, Code>,
}

impl<'a> Function<'a> {
    /// Computes `roots` at points that have as many variables as `like`.
    pub fn new(finding: &'a Finding<'a>, like: &Point, roots: impl IntoIterator<Item = Expr>) -> Self {
        let (spec, graph) = (finding.spec, &finding.spec.graph);
        let cone = graph.cone(roots);
        let mut taken = TAKEN.split_whitespace().map(str::to_owned).collect_vec();
        let mut name = |wanted: &str| {
            let plain = wanted.starts_with(|c: char| c.is_ascii_alphabetic())
                && wanted.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && !taken.iter().any(|other| other == wanted);
            let number = taken.len() - TAKEN.split_whitespace().count();
            taken.push(if plain { wanted.to_owned() } else { format!("_{number}") });
            taken[taken.len() - 1].clone()
        };
        let axes = (0..like.step.len()).map(Var::Axis).chain((0..like.cluster.len()).map(Var::Cluster));
        let variables = axes.chain((0..like.loops.len()).map(Var::Loop)).map(|var| {
            let mention = cone.iter().find(|&&expr| graph[expr].op == Op::Var(var));
            (var, name(mention.map_or("", |&expr| spec.source.slice(graph[expr].span))))
        });
        let variables = variables.collect();
        let read = cone.iter().filter_map(|&expr| if let Op::Read(id, _) = graph[expr].op { Some(id.0) } else { None });
        let read = read.unique().filter(|&n| !finding.world.values(TableId(n)).is_empty());
        let tables = read.map(|n| (n, name(&spec.tables[n].name))).collect();
        let mut function = Function { finding, variables, tables, lines: vec![], codes: FxHashMap::default() };

        // JAX computes both arms of a choice, even one that the spec's `if` skips.
        let lazy = cone.iter().any(|&expr| matches!(graph[expr].op, Op::Select { lazy: true, .. }));
        let (users, mut eval) =
            (cone.iter().flat_map(|&expr| graph[expr].op.operands()).counts(), Eval::new(finding.world));
        for &expr in &cone {
            let node = &graph[expr];
            let varies = node.uses.axes != 0 || node.uses.loops != 0 || node.uses.cluster;
            let mut code = match varies || (node.uses.tables && node.arithmetic == Arithmetic::Int32) {
                true => function.translate(&node.op, lazy || !finding.reads_are_safe),
                false => Code::number(eval.value(expr)),
            };
            if code.text.len() > if users.get(&expr) > Some(&1) { 16 } else { LONGEST_EXPRESSION } {
                let local = format!("_v{}", function.lines.len());
                function.lines.push(format!("    {local} = {}\n", code.text));
                code = Code { boolean: code.boolean, ..Code::atom(local) };
            }
            function.codes.insert(expr, code);
        }
        function
    }

    fn translate(&self, op: &Op, clamp_reads: bool) -> Code {
        let int = |expr: &Expr| match self.codes[expr].text.parse::<i128>() {
            Ok(value) => Code::number((value as i32).into()),
            Err(_) => self.codes[expr].clone().integer(),
        };
        Code::atom(match op {
            Op::Const(_) | Op::Param(_) => unreachable!("a constant is folded"),
            Op::Var(var) => self.variables.iter().find(|each| each.0 == *var).map_or("0".into(), |each| each.1.clone()),
            Op::Read(table, indices) => {
                let Some(name) = self.tables.get(&table.0) else { return Code::number(0) };
                let sizes = &self.finding.world.table_shapes[table.0];
                let mut indices = indices.iter().map(int).zip(sizes).map(|(index, size)| match clamp_reads {
                    true => format!("jnp.clip({}, 0, {})", index.text, size - 1),
                    false => index.text,
                });
                format!("{name}[{}]", if sizes.is_empty() { "0".into() } else { indices.join(", ") })
            }
            Op::Unary(Unary::Neg, a) => format!("(-{})", int(a).within(Tightness::Atom)),
            Op::Unary(Unary::Invert, a) => format!("(~{})", int(a).within(Tightness::Atom)),
            Op::Unary(Unary::Abs, a) => format!("abs({})", int(a).text),
            Op::Unary(Unary::Cast { bits, signed }, a) => {
                format!("jnp.int32(jnp.int32({}).astype(\"{}int{bits}\"))", int(a).text, if *signed { "" } else { "u" })
            }
            Op::Binary(op @ (Binary::And | Binary::Or | Binary::Xor), a, b)
                if self.codes[a].boolean && self.codes[b].boolean =>
            {
                return Code { boolean: true, ..binary(*op, self.codes[a].clone(), self.codes[b].clone()) };
            }
            Op::Binary(op, a, b) => return binary(*op, int(a), int(b)),
            Op::Local(..) => unreachable!("only a program has variables"),
            Op::Select { test, then, otherwise, .. } => {
                format!("jnp.where({}, {}, {})", self.codes[test].text, int(then).text, int(otherwise).text)
            }
        })
    }

    /// One of the roots, as an integer.
    pub fn value(&self, expr: Expr) -> String {
        self.codes[&expr].clone().integer().text
    }

    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    /// Defines the function `name`, and a list `tables` of its last arguments.
    pub fn define(&self, name: &str, result: &str) -> String {
        let (world, mut names) =
            (self.finding.world, self.variables.iter().map(|each| &each.1).chain(self.tables.values()));
        let tables = self.tables.keys().map(|&n| table(world.values(TableId(n)), &world.table_shapes[n]));
        let tables = tables.map(|table| format!("\n    {table},")).join("");
        let end = if tables.is_empty() { "" } else { "\n" };
        format!(
            "tables = [{tables}{end}]\n\n\ndef {name}({}):\n{}    return {result}\n\n\n",
            names.join(", "),
            self.lines.concat()
        )
    }
}

fn binary(op: Binary, a: Code, b: Code) -> Code {
    use {Binary::*, Tightness::*};
    let call = |function: &str| Code::atom(format!("{function}({}, {})", a.text, b.text));
    let unsigned = |function: &str| {
        let [a, b] = [&a, &b].map(|code| format!("jnp.int32({}).astype(\"uint32\")", code.text));
        Code::atom(format!("jnp.int32({function}({a}, {b}))"))
    };
    let infix = |sign: &str, tightness: Tightness| {
        let (left, right) = if tightness == Sum { (Sum, Product) } else { (tightness.max(Product), Atom) };
        let text = format!("{} {sign} {}", a.within(left), b.within(right));
        Code { text, tightness, boolean: matches!(op, Lt | Le | Eq | Ne) }
    };
    match op {
        Add => infix("+", Sum),
        Sub => infix("-", Sum),
        Mul => infix("*", Product),
        FloorDiv => infix("//", Product),
        FloorMod => infix("%", Product),
        And => infix("&", Loose),
        Or => infix("|", Loose),
        Xor => infix("^", Loose),
        Shl => infix("<<", Loose),
        Shr => infix(">>", Loose),
        Lt => infix("<", Loose),
        Le => infix("<=", Loose),
        Eq => infix("==", Loose),
        Ne => infix("!=", Loose),
        TruncDiv => call("lax.div"),
        TruncRem => call("lax.rem"),
        UnsignedDiv => unsigned("lax.div"),
        UnsignedRem => unsigned("lax.rem"),
        LogicalShr => call("lax.shift_right_logical"),
        Min => call("jnp.minimum"),
        Max => call("jnp.maximum"),
        MultipleOf => a,
    }
}

/// A scalar becomes a table of one entry, since Pallas prefetches no other kind.
pub fn table(values: &[i32], shape: &[i128]) -> String {
    let (counts, distinct): (Vec<usize>, Vec<i32>) = values.iter().dedup_with_count().unzip();
    let flat = match 4 * counts.len() < values.len() {
        true => format!("jnp.int32(np.repeat({distinct:?}, {counts:?}))"),
        false => format!("jnp.int32({values:?})"),
    };
    if shape.len() > 1 { format!("{flat}.reshape{}", tuple(shape)) } else { flat }
}

/// A call of a function from [`Function::define`].
pub fn call(name: &str, point: &Point) -> String {
    format!(
        "{name}(*jnp.int32({:?}), *tables)",
        [&point.step[..], &point.cluster, &point.loops].concat().iter().map(|&n| n as i32).collect_vec()
    )
}
