//! One small slip in an expression, of the kind that an author makes.

use gridproof::spec::syntax::{Ast, Infix, Kind};

use super::sketch::Sketch;
use crate::document::{each_node, parse};

const SLIPS: &[(Infix, Infix)] = &[
    (Infix::Add, Infix::Sub),
    (Infix::FloorDiv, Infix::Mod),
    (Infix::Mul, Infix::Add),
    (Infix::Lt, Infix::Le),
    (Infix::Gt, Infix::Ge),
    (Infix::Eq, Infix::Ne),
    (Infix::BitXor, Infix::BitOr),
    (Infix::BitAnd, Infix::BitOr),
    (Infix::Shl, Infix::Shr),
];

impl Sketch<'_, '_> {
    pub fn mutated(&mut self, expression: &str) -> String {
        let mut ast = parse(expression).expect("generated expressions parse");
        let mut count = 0;
        each_node(&mut ast, &mut |_| count += 1);
        let (mut countdown, mut done) = (self.dice.below(count) as i64, false);
        each_node(&mut ast, &mut |node| {
            done = done || (countdown <= 0 && self.slip(node));
            countdown -= 1;
        });
        format!("({ast})")
    }

    fn slip(&mut self, node: &mut Ast) -> bool {
        match &mut node.kind {
            Kind::Int(value) => *value = (*value + self.dice.pick(&[1, -1, -2])).abs().min(i32::MAX.into()),
            Kind::Name(name) if self.scope.contains(name) => *name = self.dice.pick(&self.scope),
            Kind::Chain(_, links) => {
                let op = &mut links[0].0;
                *op =
                    SLIPS.iter().find_map(|&(a, b)| (*op == a).then_some(b).or((*op == b).then_some(a))).unwrap_or(*op);
            }
            // A dropped clamp.
            Kind::Call { function, args, .. } if function.text != "where" => node.kind = args.swap_remove(0).kind,
            _ => return false,
        }
        true
    }
}
