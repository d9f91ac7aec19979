use super::Span;

/// Why a spec cannot be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
}

/// What is wrong, for a caller that treats some errors differently. The message is for people alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Anything that has no kind of its own.
    Invalid,
    /// Constants overflow int32 before the expression that holds them is finished.
    ConstantOverflow,
    /// No instance meets the ranges and the assumptions.
    ContradictoryAssumptions,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::whole_file(message) }
    }

    pub fn whole_file(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.into(), span: None, help: None }
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// A word that is not among `known`, with the nearest one or else the whole list.
    pub fn unknown<'a>(span: Span, what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::at(span, format!("unknown {what} `{word}`"));
        match closest(word, known.iter().copied()) {
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None if known.is_empty() || known.len() > 24 => error,
            None => error.help(format!("expected one of: {}", known.join(", "))),
        }
    }
}

/// The known word that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 64 {
        return None;
    }
    let word = word.to_lowercase();
    let score = |name: &str| strsim::jaro_winkler(&word, &name.to_lowercase());
    let best = known.into_iter().map(|name| (score(name), name)).reduce(|a, b| if b.0 > a.0 { b } else { a });
    best.filter(|(score, _)| *score > 0.8).map(|(_, name)| name)
}
