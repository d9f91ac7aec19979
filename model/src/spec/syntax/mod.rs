//! The Python-like expression language, from text to a syntax tree.

mod lexer;
mod line;
mod parser;
mod print;
mod text;

pub use line::Line;
pub use parser::Parser;
pub use text::Text;

use super::Span;

#[derive(Clone, Debug)]
pub struct Ast {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Int(i128),
    Float(String),
    Str(String),
    /// Possibly dotted, as in `jnp.minimum`.
    Name(String),
    Ellipsis,
    Prefix(Prefix, Box<Ast>),
    /// Operators of one precedence, left to right. A long sum is wide here, not deep.
    Chain(Box<Ast>, Vec<(Infix, Ast)>),
    Conditional {
        then: Box<Ast>,
        test: Box<Ast>,
        otherwise: Box<Ast>,
    },
    Call {
        function: Name,
        args: Vec<Ast>,
        keywords: Vec<(Name, Ast)>,
    },
    Subscript(Box<Ast>, Vec<Ast>),
    Slice([Option<Box<Ast>>; 3]),
    Tuple(Vec<Ast>),
    List(Vec<Ast>),
    Generator {
        body: Box<Ast>,
        loops: Vec<Binding>,
        filters: Vec<Ast>,
    },
    Lambda {
        params: Vec<Name>,
        rest: Option<Name>,
        body: Box<Ast>,
    },
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// `name = value` or `name in value`.
#[derive(Clone, Debug)]
pub struct Binding {
    pub name: Name,
    pub value: Ast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Minus,
    Plus,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Infix {
    Or,
    And,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    BitOr,
    BitXor,
    BitAnd,
    Shl,
    Shr,
    Add,
    Sub,
    Mul,
    FloorDiv,
    Mod,
    Pow,
}

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;

/// Each operator with its spelling and Python's precedence.
const INFIX: [(Infix, &str, u8); 19] = [
    (Infix::Or, "or", 1),
    (Infix::And, "and", 2),
    (Infix::Lt, "<", COMPARISON),
    (Infix::Le, "<=", COMPARISON),
    (Infix::Gt, ">", COMPARISON),
    (Infix::Ge, ">=", COMPARISON),
    (Infix::Eq, "==", COMPARISON),
    (Infix::Ne, "!=", COMPARISON),
    (Infix::BitOr, "|", 5),
    (Infix::BitXor, "^", 6),
    (Infix::BitAnd, "&", 7),
    (Infix::Shl, "<<", 8),
    (Infix::Shr, ">>", 8),
    (Infix::Add, "+", 9),
    (Infix::Sub, "-", 9),
    (Infix::Mul, "*", 10),
    (Infix::FloorDiv, "//", 10),
    (Infix::Mod, "%", 10),
    (Infix::Pow, "**", 12),
];

impl Infix {
    fn from_symbol(symbol: &str) -> Option<Infix> {
        INFIX.iter().find(|row| row.1 == symbol).map(|row| row.0)
    }

    fn symbol(self) -> &'static str {
        INFIX[self as usize].1
    }

    fn precedence(self) -> u8 {
        INFIX[self as usize].2
    }

    pub fn compares(self) -> bool {
        self.precedence() == COMPARISON
    }
}

impl Ast {
    /// The sub-expressions directly inside this one.
    pub fn children_mut(&mut self) -> Vec<&mut Ast> {
        match &mut self.kind {
            Kind::Int(_) | Kind::Float(_) | Kind::Str(_) | Kind::Name(_) | Kind::Ellipsis => vec![],
            Kind::Prefix(_, inner) | Kind::Lambda { body: inner, .. } => vec![inner],
            Kind::Chain(first, rest) => {
                std::iter::once(&mut **first).chain(rest.iter_mut().map(|link| &mut link.1)).collect()
            }
            Kind::Conditional { then, test, otherwise } => vec![then, test, otherwise],
            Kind::Call { args, keywords, .. } => args.iter_mut().chain(keywords.iter_mut().map(|k| &mut k.1)).collect(),
            Kind::Subscript(base, items) => std::iter::once(&mut **base).chain(items).collect(),
            Kind::Slice(parts) => parts.iter_mut().flatten().map(|part| &mut **part).collect(),
            Kind::Tuple(items) | Kind::List(items) => items.iter_mut().collect(),
            Kind::Generator { body, loops, filters } => {
                std::iter::once(&mut **body).chain(loops.iter_mut().map(|l| &mut l.value)).chain(filters).collect()
            }
        }
    }
}
