//! An obligation as a standard SMT-LIB 2 script, for another solver to decide.
//!
//! The script asks for a counterexample, so `unsat` is a proof. It states the whole obligation, with no shortcut
//! applied and with the comparisons that ranges alone would settle. Each variable is held to the range that the
//! terms were built with.

mod print;

use itertools::Itertools;

use self::print::{Names, apply, number};
use super::facts::{Facts, Stretch, Table, conjuncts};
use super::{Domain, Obligation, Segment, Symbolic, computed, invert};
use crate::logic::{Node, ONE, Range, TRUE, Term, Terms, ZERO};
use crate::spec::Spec;

const PRELUDE: &str = "(set-info :smt-lib-version 2.6)
(set-logic ALL)
(define-fun least ((a Int) (b Int)) Int (ite (<= a b) a b))
(define-fun greatest ((a Int) (b Int)) Int (ite (<= a b) b a))
";

/// `body` holds for all values of `vars`, of which there may be none.
struct Statement {
    vars: Vec<Term>,
    body: Term,
}

struct Script<'a> {
    t: &'a mut Terms,
    names: Names,
    text: String,
}

pub fn script(spec: &Spec, obligation: impl FnOnce(&mut Symbolic) -> Obligation) -> String {
    let mut terms = Terms::default();
    terms.keeps_comparisons = true;
    let mut symbolic = Symbolic::with_terms(spec, spec.assumptions.len(), terms);
    let obligation = obligation(&mut symbolic);
    let (t, facts) = (&mut symbolic.terms, &symbolic.facts);
    let (mut assumed, violation) = (assumptions(t, facts), obligation.violation(t));
    assumed.extend(facts.tables.iter().flat_map(|table| definition(t, facts, table)));

    let mut names =
        Names { tables: spec.tables.iter().map(|table| symbol("table", &table.name)).collect(), ..Names::default() };
    names.vars.extend(facts.params.iter().zip(&spec.params).map(|(&var, param)| (var, symbol("param", &param.name))));
    let (points, goal) = match (&violation, &obligation) {
        (Some(query), _) => (&query.points[..], vec![query.formula]),
        (None, Obligation::Covers { domain, window, units }) => {
            let ends = window.iter().flat_map(|segment| [segment.start, segment.length]);
            (std::slice::from_ref(domain), ends.chain(units.iter().copied()).chain([domain.inside]).collect())
        }
        (None, _) => unreachable!("only coverage has no formula"),
    };
    for (point, which) in points.iter().rev().zip(["", "earlier-", "first-"]) {
        for (kind, vars) in [("axis", &point.step), ("cluster", &point.cluster), ("loop", &point.inner)] {
            names.vars.extend(vars.iter().enumerate().map(|(n, &var)| (var, format!("{which}{kind}.{n}"))));
        }
    }
    let bounds = facts.tables.iter().flat_map(|table| table.shape.iter().copied().chain([table.min, table.max]));
    let used = t.cone(goal.iter().copied().chain(assumed.iter().map(|each| each.body)).chain(bounds));
    let mut quantified = assumed.iter().flat_map(|each| each.vars.clone()).collect_vec();
    quantified.extend(points.iter().filter(|_| violation.is_none()).flat_map(Domain::vars));

    let mut script = Script { t, names, text: PRELUDE.into() };
    used.iter().filter(|term| !quantified.contains(term)).for_each(|&term| script.declare(term));
    for table in &facts.tables {
        if used.iter().any(|&term| matches!(script.t.node(term), Node::Read(id, ..) if *id == table.id)) {
            script.table(table);
        }
    }
    script.text += "; What the spec assumes.\n";
    assumed.iter().filter(|each| each.body != TRUE).for_each(|each| script.assert(each));
    script.text += "; A counterexample.\n";
    match &obligation {
        Obligation::Covers { domain, window, units } => script.hole(domain, window, units),
        _ => conjuncts(script.t, goal[0]).into_iter().for_each(|body| script.assert(&Statement { vars: vec![], body })),
    }
    script.text + "(check-sat)\n"
}

/// The prefix keeps a user's name apart from SMT-LIB's own. A name holds no `|` or `\`.
fn symbol(kind: &str, name: &str) -> String {
    if name.is_ascii() { format!("{kind}_{name}") } else { format!("|{kind}_{name}|") }
}

fn assumptions(t: &mut Terms, facts: &Facts) -> Vec<Statement> {
    let mut all = facts.ground.iter().map(|&body| Statement { vars: vec![], body }).collect_vec();
    for fact in &facts.universal {
        let inside = t.all(fact.counters.iter().map(|counter| counter.inside));
        all.push(Statement {
            vars: fact.counters.iter().map(|counter| counter.var).collect(),
            body: t.implies(inside, fact.body),
        });
    }
    for slope in &facts.slopes {
        all.push(about_pairs(t, facts, &slope.stretch, |t, [(from, a), (to, b)]| {
            let shortfall = t.combine(0, [(to[0], slope.rise), (from[0], -slope.rise), (b, -1), (a, 1)]);
            let shortfall = t.scale(shortfall, slope.sign);
            t.le(shortfall, ZERO)
        }));
    }
    all.extend(facts.distinct.iter().map(|stretch| about_pairs(t, facts, stretch, |t, [(_, a), (_, b)]| t.ne(a, b))));
    all
}

/// What follows from how a table is computed. For a sort or a search that is less than all, so `sat` may be no fault.
fn definition(t: &mut Terms, facts: &Facts, table: &Table) -> Vec<Statement> {
    if table.computed.is_none() {
        return vec![];
    }
    let [(a, in_a, x), (b, in_b, y)] = [(); 2].map(|()| {
        let indices = table.shape.iter().map(|&size| t.var(Range::new(0, t.range(size).high - 1))).collect_vec();
        let inside = indices.iter().zip(&table.shape).map(|(&index, &size)| t.lt(index, size)).collect_vec();
        let (inside, entry) = (t.all(inside), table.entry(t, &indices));
        (indices, inside, entry)
    });
    let (each, pair) =
        (computed::about_read(t, facts, table.id, (&a, x)), computed::about_pair(t, facts, table.id, (&a, x), (&b, y)));
    let (each, in_both) = (t.all(each), t.all([in_a, in_b]));
    let statements = [(a.clone(), in_a, each), ([a, b].concat(), in_both, pair)];
    statements.into_iter().map(|(vars, inside, body)| Statement { vars, body: t.implies(inside, body) }).collect()
}

/// A claim about every two entries of a stretch, the earlier one first. Each comes with its indices.
fn about_pairs(
    t: &mut Terms,
    facts: &Facts,
    stretch: &Stretch,
    claim: impl FnOnce(&mut Terms, [(Vec<Term>, Term); 2]) -> Term,
) -> Statement {
    let (table, mut given) = (&facts.tables[stretch.table.0], Vec::new());
    let pair = [(); 2].map(|()| {
        let indices = table.shape.iter().map(|&size| t.var(Range::new(0, t.range(size).high - 1))).collect_vec();
        given.extend(indices.iter().zip(&table.shape).map(|(&index, &size)| t.lt(index, size)));
        if let [index] = indices[..] {
            given.extend([t.le(stretch.start, index), t.lt(index, stretch.stop)]);
        }
        let entry = table.entry(t, &indices);
        (indices, entry)
    });
    given.push(t.precedes(&pair[0].0, &pair[1].0));
    let (vars, given, claim) = ([&pair[0].0[..], &pair[1].0].concat(), t.all(given), claim(t, pair));
    Statement { vars, body: t.implies(given, claim) }
}

impl Script<'_> {
    fn print(&mut self, term: Term) -> String {
        print::term(self.t, &self.names, term)
    }

    /// The variables among `terms`, each with its name and the condition that it is within its range.
    fn bind(&mut self, terms: &[Term]) -> (Vec<String>, Vec<String>) {
        let vars = terms.iter().filter(|&&term| matches!(self.t.node(term), Node::Var(_)));
        let bound = vars.map(|&var| {
            let (name, range) = (self.names.vars.entry(var).or_insert(format!("k.{}", var.index())), self.t.range(var));
            (name.clone(), format!("(<= {} {name} {})", number(range.low), number(range.high)))
        });
        bound.unzip()
    }

    fn declare(&mut self, term: Term) {
        let (names, ranges) = self.bind(&[term]);
        self.text.extend(
            names.iter().zip(ranges).map(|(name, range)| format!("(declare-const {name} Int)\n(assert {range})\n")),
        );
    }

    fn assert(&mut self, statement: &Statement) {
        let ((names, ranges), body) = (self.bind(&statement.vars), self.print(statement.body));
        let formula =
            if names.is_empty() { body } else { for_all(&names, &format!("(=> {} {body})", ranges.join(" "))) };
        self.text += &format!("(assert {formula})\n");
    }

    /// An unknown table is any function, clamped to the table's bounds.
    fn table(&mut self, table: &Table) {
        let (name, indices) =
            (self.names.tables[table.id.0].clone(), (0..table.shape.len()).map(|n| format!("i{n}")).collect_vec());
        let body = match table.known.as_deref() {
            Some(values) => {
                let sizes = table.shape.iter().map(|&size| self.print(size));
                let flat = indices
                    .iter()
                    .zip(sizes)
                    .fold("0".to_owned(), |outer, (at, size)| format!("(+ (* {outer} {size}) {at})"));
                let runs = values.iter().copied().enumerate().dedup_by(|a, b| a.1 == b.1).collect_vec();
                format!("(let ((at {flat})) {})", lookup(&runs))
            }
            None => {
                let free = format!("any.{}", table.id.0);
                self.text += &format!("(declare-fun {free} ({}) Int)\n", indices.iter().map(|_| "Int").join(" "));
                format!(
                    "(greatest {} (least {} {}))",
                    self.print(table.min),
                    self.print(table.max),
                    apply(&free, &indices)
                )
            }
        };
        self.text += &format!("(define-fun {name} {} Int {body})\n", sorted(&indices));
    }

    /// A position in the array that no step writes.
    fn hole(&mut self, domain: &Domain, window: &[Segment], units: &[Term]) {
        let position = units.iter().map(|&size| self.t.var(Range::new(0, self.t.range(size).high - 1))).collect_vec();
        for (n, (&at, &size)) in position.iter().zip(units).enumerate() {
            self.names.vars.insert(at, format!("hole.{n}"));
            self.declare(at);
            let body = self.t.lt(at, size);
            self.assert(&Statement { vars: vec![], body });
        }
        let spot = position.iter().map(|&start| Segment { start, length: ONE }).collect_vec();
        let writes = [domain.inside, Segment::overlap(self.t, window, &spot)];
        let (writes, (axes, ranges)) = (self.t.all(writes), self.bind(&domain.step));
        let body = apply("and", ranges.into_iter().chain(["true".into(), self.print(writes)]));
        self.text += &format!("(define-fun writes {} Bool {body})\n", sorted(&axes));
        self.text += &format!("(assert {})\n", for_all(&axes, &format!("(not {})", apply("writes", &axes))));

        self.text += "; Instances of the assertion above. They add nothing to it, but save a solver the search.\n";
        let vars = domain.step.iter().copied().filter(|&axis| self.t.constant(axis).is_none()).collect_vec();
        let equations = window.iter().zip(position).map(|(segment, at)| (segment.start, at)).collect();
        for solved in invert::guesses(self.t, equations, &vars) {
            let step = vars
                .iter()
                .map(|axis| solved.iter().find(|pair| pair.0 == *axis).map_or(ZERO, |pair| pair.1))
                .collect_vec();
            // A guess that still mentions an axis is no instance.
            if step.iter().all(|&index| self.t.mentioned(index, &vars).is_empty()) {
                let call = apply("writes", step.into_iter().map(|index| self.print(index)));
                self.text += &format!("(assert (not {call}))\n");
            }
        }
    }
}

fn sorted(names: &[String]) -> String {
    format!("({})", names.iter().map(|name| format!("({name} Int)")).join(" "))
}

fn for_all(names: &[String], body: &str) -> String {
    if names.is_empty() { body.to_owned() } else { format!("(forall {} {body})", sorted(names)) }
}

/// The value at position `at`, from the place where each run of equal values starts.
fn lookup(runs: &[(usize, i32)]) -> String {
    match runs.split_at(runs.len() / 2) {
        ([], only) => number(only.first().map_or(0, |run| run.1.into())),
        (before, after) => format!("(ite (< at {}) {} {})", after[0].0, lookup(before), lookup(after)),
    }
}
