//! Rewrites of one index, wherever it stands.

use crate::advice::draft::enclosed;
use crate::spec::syntax::{Ast, Infix, Kind};

/// Whether `ast` calls one of these functions, from any module.
pub fn is_call(ast: &Ast, names: &[&str]) -> bool {
    matches!(&ast.kind, Kind::Call { function, .. } if function.text.rsplit('.').next().is_some_and(|name| names.contains(&name)))
}

/// The operands of `a * b * ...`, or `ast` alone.
pub fn factors(ast: &Ast) -> Vec<&Ast> {
    match &ast.kind {
        Kind::Chain(first, rest) if rest.iter().all(|link| link.0 == Infix::Mul) => {
            std::iter::once(&**first).chain(rest.iter().map(|link| &link.1)).collect()
        }
        _ => vec![ast],
    }
}

pub fn is_sum(ast: &Ast) -> bool {
    matches!(&ast.kind, Kind::Chain(_, rest) if rest.iter().all(|link| matches!(link.0, Infix::Add | Infix::Sub)))
}

/// Spelt so that it can be pasted into Pallas as well as into a spec.
pub fn clamped(index: &Ast, below: bool, above: bool, last: &str) -> String {
    match (below, above) {
        (true, false) => format!("jnp.maximum({index}, 0)"),
        (false, true) => format!("jnp.minimum({index}, {last})"),
        _ => format!("jnp.clip({index}, 0, {last})"),
    }
}

/// `rem(a + c, n)` for `rem(a, n) + c`. Then with `%`, which also wraps a negative sum.
pub fn remainder_last(index: &Ast) -> Vec<String> {
    let mut sum = index.clone();
    let terms = if is_sum(index) { sum.children_mut() } else { vec![] };
    let found = terms.into_iter().find_map(|term| {
        let (function, dividend, modulus) = match &term.kind {
            Kind::Call { function, args, .. } if is_call(term, &["rem"]) && args.len() == 2 => {
                (Some(function.text.clone()), args[0].clone(), args[1].clone())
            }
            Kind::Chain(first, rest) if matches!(rest[..], [(Infix::Mod, _)]) => {
                (None, (**first).clone(), rest[0].1.clone())
            }
            _ => return None,
        };
        *term = dividend;
        Some((function, modulus))
    });
    let Some((function, modulus)) = found else { return vec![] };
    let truncated = function.map(|function| format!("{function}({sum}, {modulus})"));
    truncated.into_iter().chain([format!("({sum}) % {}", enclosed(modulus))]).collect()
}
