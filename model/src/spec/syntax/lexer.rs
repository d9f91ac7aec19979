use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Number,
    Str,
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub range: Range<usize>,
}

const LONG_SYMBOLS: [&str; 11] = ["...", "//", "**", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

/// Never fails: a character that means nothing becomes a symbol that the parser does not expect.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let run = |keep: fn(char) -> bool| rest.find(|c| !keep(c)).unwrap_or(rest.len());
        let (class, length) = match first {
            '#' => (None, run(|c| c != '\n')),
            '\\' if rest[1..].starts_with('\n') => (None, 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '0'..='9' => (Some(Class::Number), run(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')),
            _ if first.is_alphabetic() || first == '_' => (Some(Class::Word), run(|c| c.is_alphanumeric() || c == '_')),
            '"' | '\'' => rest[1..].find(first).map_or((Some(Class::Symbol), 1), |end| (Some(Class::Str), end + 2)),
            _ => {
                let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                (Some(Class::Symbol), long.map_or(first.len_utf8(), |symbol| symbol.len()))
            }
        };
        tokens.extend(class.map(|class| Token { class, text: &rest[..length], range: at..at + length }));
        at += length;
    }
    tokens.push(Token { class: Class::End, text: "", range: at..at });
    tokens
}
