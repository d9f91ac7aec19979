use super::lexer::{Class, Token, tokens};
use super::{Ast, Binding, Infix, Kind, NOT, Name, Prefix, SIGN, Text};
use crate::deep;
use crate::spec::{Error, Result, Span, limits};

const KEYWORDS: [&str; 9] = ["and", "or", "not", "if", "else", "for", "in", "lambda", "is"];

pub struct Parser<'a> {
    text: &'a Text<'a>,
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Parses all of `text` with one of the entry points below.
    pub fn run<T>(text: &'a Text<'a>, entry: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if text.value.len() > limits::EXPRESSION_BYTES {
            let limit = limits::EXPRESSION_BYTES >> 10;
            return Err(Error::at(text.span, format!("this expression is longer than the limit of {limit} KiB"))
                .help("name its parts with `let`"));
        }
        let mut parser = Parser { text, tokens: tokens(text.value), next: 0, depth: 0 };
        let parsed = entry(&mut parser)?;
        match parser.peek().class {
            Class::End => Ok(parsed),
            _ => Err(parser.unexpected("the end of the expression")),
        }
    }

    pub fn expression(&mut self) -> Result<Ast> {
        if self.peek().text == "lambda" {
            return self.lambda();
        }
        let then = self.operation(0)?;
        if !self.eat("if") {
            return Ok(then);
        }
        let test = Box::new(self.operation(0)?);
        self.expect("else")?;
        let otherwise = Box::new(self.nested(Self::expression)?);
        Ok(self.since(then.span, Kind::Conditional { then: Box::new(then), test, otherwise }))
    }

    /// `name = value`.
    pub fn assignment(&mut self) -> Result<Binding> {
        let name = self.name()?;
        self.expect("=")?;
        Ok(Binding { name, value: self.expression()? })
    }

    /// `name in range(...)`, with or without `for`.
    pub fn loop_header(&mut self) -> Result<Binding> {
        self.eat("for");
        let name = self.name()?;
        self.expect("in")?;
        Ok(Binding { name, value: self.operation(0)? })
    }

    /// `[...][...]`, with or without the ref's name and `.at`. Each indexer is a list.
    pub fn indexers(&mut self) -> Result<Vec<Ast>> {
        if self.peek().class == Class::Word {
            self.next += 1;
        }
        let mut indexers = Vec::new();
        loop {
            if self.eat(".") {
                self.expect("at")?;
            }
            let start = self.here();
            self.expect("[")?;
            let items = self.subscript()?;
            indexers.push(self.since(start, Kind::List(items)));
            if !matches!(self.peek().text, "[" | ".") {
                return Ok(indexers);
            }
        }
    }

    fn lambda(&mut self) -> Result<Ast> {
        let start = self.here();
        self.expect("lambda")?;
        let (mut params, mut rest) = (Vec::new(), None);
        while self.peek().text != ":" && rest.is_none() {
            if self.eat("*") {
                rest = Some(self.name()?);
            } else {
                params.push(self.name()?);
            }
            if !self.eat(",") {
                break;
            }
        }
        self.expect(":")?;
        if self.peek().text == "lambda" {
            return Err(self.unexpected("the lambda's result"));
        }
        let body = Box::new(self.expression()?);
        if self.peek().text == "," {
            return Err(self
                .unexpected("the end of the lambda")
                .help("put the results in parentheses: `lambda i, j: (i, j)`"));
        }
        Ok(self.since(start, Kind::Lambda { params, rest, body }))
    }

    /// Operators that bind at least as tightly as `floor`.
    fn operation(&mut self, floor: u8) -> Result<Ast> {
        let mut left = self.prefixed(floor)?;
        while let Some(level) = self.infix().map(Infix::precedence).filter(|&level| level >= floor) {
            let mut rest = Vec::new();
            while let Some(op) = self.infix().filter(|op| op.precedence() == level) {
                self.next += 1;
                let right = match op {
                    Infix::Pow => self.nested(|parser| parser.operation(SIGN))?,
                    _ => deep(|| self.operation(level + 1))?,
                };
                rest.push((op, right));
            }
            left = self.since(left.span, Kind::Chain(Box::new(left), rest));
        }
        Ok(left)
    }

    fn prefixed(&mut self, floor: u8) -> Result<Ast> {
        let (op, level) = match self.peek().text {
            "-" => (Prefix::Minus, SIGN),
            "+" => (Prefix::Plus, SIGN),
            "~" => (Prefix::Invert, SIGN),
            "not" if floor <= NOT => (Prefix::Not, NOT),
            _ => return self.postfixed(),
        };
        let start = self.here();
        self.next += 1;
        let operand = self.nested(|parser| parser.operation(level))?;
        Ok(self.since(start, Kind::Prefix(op, Box::new(operand))))
    }

    fn postfixed(&mut self) -> Result<Ast> {
        let mut ast = self.atom()?;
        for count in 1.. {
            self.check_depth(count - 1)?;
            if self.eat("[") {
                let items = self.subscript()?;
                ast = self.since(ast.span, Kind::Subscript(Box::new(ast), items));
            } else if self.eat(".") {
                self.expect("astype")?;
                self.expect("(")?;
                let function = self.dotted_name()?;
                self.expect(")")?;
                ast = self.since(ast.span, Kind::Call { function, args: vec![ast], keywords: vec![] });
            } else {
                break;
            }
        }
        Ok(ast)
    }

    fn atom(&mut self) -> Result<Ast> {
        let (start, token) = (self.here(), self.peek().clone());
        if token.class == Class::Word {
            let name = self.dotted_name()?;
            let kind = if self.eat("(") { self.nested(|parser| parser.call(name))? } else { Kind::Name(name.text) };
            return Ok(self.since(start, kind));
        }
        let kind = match (token.class, token.text) {
            (Class::Number, digits) => number(digits, start)?,
            (Class::Str, quoted) => Kind::Str(quoted[1..quoted.len() - 1].to_owned()),
            (_, "...") => Kind::Ellipsis,
            (_, "(" | "[") => {
                self.next += 1;
                let kind = self.nested(|parser| parser.bracketed(if token.text == "(" { ")" } else { "]" }))?;
                return Ok(self.since(start, kind));
            }
            _ => return Err(self.unexpected("an expression")),
        };
        self.next += 1;
        Ok(self.since(start, kind))
    }

    fn bracketed(&mut self, close: &str) -> Result<Kind> {
        let (mut items, comma) = self.separated(close, Self::expression_or_generator)?;
        let generator = matches!(items[..], [Ast { kind: Kind::Generator { .. }, .. }]);
        Ok(match close {
            _ if generator || (close == ")" && items.len() == 1 && !comma) => items.remove(0).kind,
            ")" => Kind::Tuple(items),
            _ => Kind::List(items),
        })
    }

    fn call(&mut self, function: Name) -> Result<Kind> {
        let (mut args, mut keywords) = (Vec::new(), Vec::new());
        self.separated(")", |parser| {
            if parser.peek().class == Class::Word && parser.tokens[parser.next + 1].text == "=" {
                let Binding { name, value } = parser.assignment()?;
                keywords.push((name, value));
            } else if keywords.is_empty() {
                args.push(parser.expression_or_generator()?);
            } else {
                return Err(Error::at(parser.here(), "a positional argument follows a keyword argument"));
            }
            Ok(())
        })?;
        Ok(Kind::Call { function, args, keywords })
    }

    fn expression_or_generator(&mut self) -> Result<Ast> {
        let body = self.expression()?;
        let (mut loops, mut filters) = (Vec::new(), Vec::new());
        while self.peek().text == "for" {
            loops.push(self.loop_header()?);
            while self.eat("if") {
                filters.push(self.operation(0)?);
            }
        }
        if loops.is_empty() {
            return Ok(body);
        }
        Ok(self.since(body.span, Kind::Generator { body: Box::new(body), loops, filters }))
    }

    /// The items of a subscript whose `[` has been read.
    fn subscript(&mut self) -> Result<Vec<Ast>> {
        let (mut items, comma) = self.nested(|parser| parser.separated("]", Self::slice))?;
        // `x[(a, b)]` is `x[a, b]`.
        if let ([Ast { kind: Kind::Tuple(inner), .. }], false) = (&mut items[..], comma) {
            return Ok(std::mem::take(inner));
        }
        Ok(items)
    }

    fn slice(&mut self) -> Result<Ast> {
        let start = self.here();
        let mut parts = [None, None, None];
        for at in 0..3 {
            if !matches!(self.peek().text, ":" | "," | "]") {
                parts[at] = Some(Box::new(self.expression()?));
            }
            if at < 2 && self.eat(":") {
                continue;
            }
            if at == 0 {
                return parts[0].take().map(|only| *only).ok_or_else(|| self.unexpected("an index"));
            }
            break;
        }
        Ok(self.since(start, Kind::Slice(parts)))
    }

    /// Items up to and including `close`, and whether any comma was written.
    fn separated<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<(Vec<T>, bool)> {
        let (mut items, mut comma) = (Vec::new(), false);
        while !self.eat(close) {
            items.push(item(self)?);
            if self.eat(",") {
                comma = true;
            } else if self.peek().text != close {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok((items, comma))
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        let token = self.peek();
        if token.class != Class::Word || KEYWORDS.contains(&token.text) {
            return Err(self.unexpected("a name"));
        }
        let name = Name { text: token.text.to_owned(), span: self.here() };
        self.next += 1;
        Ok(name)
    }

    fn dotted_name(&mut self) -> Result<Name> {
        let mut name = self.name()?;
        while self.peek().text == "." && self.tokens[self.next + 1].text != "astype" {
            self.next += 1;
            let part = self.name()?;
            name.text.extend([".", &part.text]);
            name.span = name.span.to(part.span);
        }
        Ok(name)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_depth(1)?;
        self.depth += 1;
        let parsed = deep(|| inner(self));
        self.depth -= 1;
        parsed
    }

    fn check_depth(&self, more: usize) -> Result<()> {
        if self.depth + more > limits::EXPRESSION_DEPTH {
            let message = format!("this expression nests deeper than the limit of {} levels", limits::EXPRESSION_DEPTH);
            return Err(Error::at(self.here(), message).help("name its parts with `let`"));
        }
        Ok(())
    }

    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.next]
    }

    fn infix(&self) -> Option<Infix> {
        Infix::from_symbol(self.peek().text)
    }

    fn here(&self) -> Span {
        self.text.locate(self.peek().range.clone())
    }

    fn since(&self, start: Span, kind: Kind) -> Ast {
        Ast { span: start.to(self.text.locate(self.tokens[self.next - 1].range.clone())), kind }
    }

    pub(super) fn at_end(&self) -> bool {
        self.peek().class == Class::End
    }

    pub(super) fn is_at(&self, text: &str) -> bool {
        self.peek().text == text
    }

    /// For a word that is a keyword there, and a name elsewhere.
    pub(super) fn eat_word_before_a_name(&mut self, word: &str) -> bool {
        self.is_at(word) && self.tokens[self.next + 1].class == Class::Word && self.eat(word)
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let error = |message: String| Error::at(self.here(), message);
        let found = |text: &str| error(format!("expected {wanted}, found `{text}`"));
        match self.peek().text {
            "" => error(format!("expected {wanted}, but the expression ends here")),
            "/" => error("`/` gives a float, and this must be an integer".into())
                .help("use `//`, or `cdiv(a, b)` to round up"),
            "&&" => found("&&").help("use `&` or `and`"),
            "||" => found("||").help("use `|` or `or`"),
            "=" => found("=").help("use `==` to compare"),
            text => found(text),
        }
    }
}

fn number(written: &str, span: Span) -> Result<Kind> {
    let digits = written.replace('_', "").to_lowercase();
    let (radix, body) = match digits.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0o", body)) => (8, body),
        Some(("0b", body)) => (2, body),
        _ => (10, digits.as_str()),
    };
    if body.is_empty() || !body.chars().all(|c| c.is_digit(radix)) {
        return match digits.parse::<f64>() {
            Ok(_) => Ok(Kind::Float(digits)),
            Err(_) => Err(Error::at(span, format!("`{written}` is not a number"))),
        };
    }
    i128::from_str_radix(body, radix).map(Kind::Int).map_err(|_| Error::at(span, "this integer is too large"))
}
