//! Guesses values of some variables that make terms equal to given targets.
//!
//! Nothing here needs to be right: a guess is only a hint about where to instantiate a quantifier, and the
//! solver checks what follows from it. Each guessed value is clamped into its variable's range.

use num_integer::Integer;

use crate::logic::{BitOp, Linear, Node, Substitution, Term, Terms, ZERO};

const MOST_GUESSES: usize = 12;
const MOST_REWRITES: usize = 256;

/// A term, and what it should equal.
pub type Equation = (Term, Term);

/// Each guess gives values for some of `unknowns`.
pub fn guesses(t: &mut Terms, equations: Vec<Equation>, unknowns: &[Term]) -> Vec<Vec<(Term, Term)>> {
    let (mut pending, mut found) = (vec![(equations, Vec::new())], Vec::new());
    for _ in 0..MOST_REWRITES {
        let Some((mut equations, mut solved)) = pending.pop().filter(|_| found.len() < MOST_GUESSES) else { break };
        equations.retain(|equation| !t.mentioned(equation.0, unknowns).is_empty());
        let Some(next) = (0..equations.len()).min_by_key(|&at| difficulty(t, equations[at].0, unknowns)) else {
            found.extend((!found.contains(&solved)).then_some(solved));
            continue;
        };
        let (term, target) = equations.remove(next);
        if unknowns.contains(&term) {
            let value = t.clamp_like(target, term);
            let mut known: Substitution = [(term, value)].into_iter().collect();
            equations.iter_mut().for_each(|equation| equation.0 = t.substitute(equation.0, &mut known));
            solved.push((term, value));
            pending.push((equations, solved));
            continue;
        }
        for more in undo(t, (term, target), &equations, unknowns).into_iter().rev() {
            pending.push(([more, equations.clone()].concat(), solved.clone()));
        }
    }
    found
}

/// Easy equations go first, since their answers simplify the others.
fn difficulty(t: &Terms, term: Term, unknowns: &[Term]) -> (usize, u8) {
    match t.node(term) {
        Node::Var(_) => (0, 0),
        Node::Sum(..) | Node::Mul(..) => (t.mentioned(term, unknowns).len(), 0),
        Node::Div(..) => (t.mentioned(term, unknowns).len(), 1),
        _ => (t.mentioned(term, unknowns).len(), 2),
    }
}

/// Ways to undo the outermost operation. Each is a list of simpler equations.
fn undo(t: &mut Terms, (term, target): Equation, others: &[Equation], unknowns: &[Term]) -> Vec<Vec<Equation>> {
    let known = |t: &Terms, term| t.mentioned(term, unknowns).is_empty();
    let one = |term, target| vec![vec![(term, target)]];
    match *t.node(term) {
        Node::Sum(..) | Node::Mul(..) => vec![undo_sum(t, (term, target), unknowns)],
        Node::Div(inner, divisor) if known(t, divisor) => {
            let remainder = t.modulo(inner, divisor);
            let remainder = others.iter().find(|equation| equation.0 == remainder).map_or(ZERO, |equation| equation.1);
            let whole = t.mul(target, divisor);
            one(inner, t.add(whole, remainder))
        }
        Node::Mod(inner, divisor) if known(t, divisor) => {
            let Linear { parts, .. } = t.linear(inner);
            let open: Vec<_> = parts.into_iter().filter(|part| !known(t, part.0)).collect();
            let &[(atom, scale)] = &open[..] else { return one(inner, target) };
            let inverse = t
                .constant(divisor)
                .map(|modulus| scale.extended_gcd(&modulus))
                .filter(|egcd| egcd.gcd == 1 && egcd.x.abs() < 1 << 32);
            let Some(inverse) = inverse.map(|egcd| egcd.x).or((scale.abs() == 1).then_some(scale)) else {
                return one(inner, target);
            };
            let wanted = t.combine(0, [(target, 1), (inner, -1), (atom, scale)]);
            let wanted = t.modulo(wanted, divisor);
            let scaled = t.scale(wanted, inverse);
            one(atom, t.modulo(scaled, divisor))
        }
        Node::Bit(BitOp::Xor, a, b) if known(t, a) || known(t, b) => {
            let (open, key) = if known(t, b) { (a, b) } else { (b, a) };
            one(open, t.bit(BitOp::Xor, target, key))
        }
        Node::Min(a, b) | Node::Max(a, b) | Node::Bit(_, a, b) | Node::Ite(_, a, b) => {
            vec![vec![(a, target)], vec![(b, target)]]
        }
        _ => vec![vec![]],
    }
}

/// Reads the sum as mixed radix: the part with the largest unit takes the quotient, and the rest the remainder.
fn undo_sum(t: &mut Terms, (sum, target): Equation, unknowns: &[Term]) -> Vec<Equation> {
    let known = |t: &Terms, term| t.mentioned(term, unknowns).is_empty();
    let open: Vec<(Term, i128)> = t.linear(sum).parts.into_iter().filter(|part| !known(t, part.0)).collect();
    let digits: Vec<(Term, Term, i128)> = open
        .iter()
        .map(|&(part, scale)| match *t.node(part) {
            Node::Mul(a, b) if known(t, b) => (a, t.scale(b, scale.abs()), scale.signum()),
            Node::Mul(a, b) if known(t, a) => (b, t.scale(a, scale.abs()), scale.signum()),
            _ => (part, t.int(scale.abs()), scale.signum()),
        })
        .collect();
    let Some(lead) = (0..digits.len()).rev().max_by_key(|&at| t.range(digits[at].1).high) else { return vec![] };
    let (digit, unit, sign) = digits[lead];
    if digit == sum {
        return vec![];
    }
    let all_open = t.combine(0, open.iter().map(|&(part, scale)| (part, scale * sign)));
    let wanted = t.combine(0, [(target, sign), (sum, -sign), (all_open, 1)]);
    let rest = t.combine(0, [(all_open, 1), (open[lead].0, -open[lead].1 * sign)]);
    let above_rest = t.offset(wanted, -t.range(rest).low);
    let quotient = t.div(above_rest, unit);
    let quotient = t.clamp_like(quotient, digit);
    let taken = t.mul(quotient, unit);
    vec![(digit, quotient), (rest, t.sub(wanted, taken))]
}
