//! Finds the spec files that a command line names, and opens them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};
use gridproof::rules::{self, Rule};
use gridproof::spec::{self, Error, Input, RuleId, Setting, Source};
use gridproof_report::{Style, json, sarif, text};
use walkdir::{DirEntry, WalkDir};

use crate::terminal;

/// A file that could not be checked.
pub struct Refused {
    path: String,
    source: Option<Arc<Source>>,
    error: Error,
}

impl Refused {
    pub fn text(&self) -> String {
        self.styled(terminal::style(std::io::stderr()))
    }

    pub fn styled(&self, style: Style) -> String {
        text::input_error(&self.path, self.source.as_deref(), &self.error, style)
    }

    pub fn sarif(&self) -> json::Fragment {
        sarif::input_error(&self.path, self.source.as_deref(), &self.error)
    }

    pub fn json(&self) -> json::Fragment {
        json::input_error(&self.path, self.source.as_deref(), &self.error)
    }

    fn unread(path: &Path, error: Error) -> Box<Self> {
        Box::new(Refused { path: path.display().to_string(), source: None, error })
    }
}

/// The files themselves, and each folder's `.toml` and `.json` files in name order.
pub fn expand(paths: &[PathBuf]) -> Vec<Result<PathBuf, Box<Refused>>> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(Ok(path.clone()));
            continue;
        }
        let before = found.len();
        let visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_spec(entry.path()) => found.push(Ok(entry.into_path())),
                // A link back up the tree leads to nothing new, and a dead link that is not a spec does not matter.
                Err(error)
                    if error.loop_ancestor().is_none()
                        && error.path().is_none_or(|path| is_spec(path) || path.exists()) =>
                {
                    let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                    found.push(Err(Refused::unread(
                        error.path().unwrap_or(path),
                        Error::whole_file(format!("cannot be read: {cause}")),
                    )));
                }
                _ => {}
            }
        }
        if found.len() == before {
            found.push(Err(Refused::unread(
                path,
                Error::whole_file("nothing to check: this folder has no .toml or .json file"),
            )));
        }
    }
    found
}

fn is_spec(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["toml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Loads a spec or a program and hands it to `work`, whose error is about the same file.
pub fn with_input<T>(
    path: &Path,
    settings: &[Setting],
    work: impl FnOnce(Input) -> spec::Result<T>,
) -> Result<T, Box<Refused>> {
    let source = Arc::new(Source::open(path).map_err(|error| Refused::unread(path, error))?);
    let done = spec::read_any(source.clone(), settings).and_then(work);
    done.map_err(|error| Box::new(Refused { path: source.path.clone(), source: Some(source), error }))
}

/// Reads a rule's id from the command line, and lists the ids for a shell to complete.
#[derive(Clone)]
pub struct RuleParser;

impl TypedValueParser for RuleParser {
    type Value = &'static Rule;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, id: &OsStr) -> Result<Self::Value, clap::Error> {
        rule.parse_ref(command, arg, id)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(RuleId::names().map(PossibleValue::new)))
    }
}

/// What one word names. Under its own name, clap would take it for several words.
pub type Rules = Vec<&'static Rule>;

/// As `RuleParser`, for a word that may also name a family.
#[derive(Clone)]
pub struct RulesParser;

impl TypedValueParser for RulesParser {
    type Value = Rules;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, word: &OsStr) -> Result<Self::Value, clap::Error> {
        (|word: &str| rules::select(word, &[])).parse_ref(command, arg, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(RuleId::words().map(PossibleValue::new)))
    }
}

fn rule(id: &str) -> Result<&'static Rule, String> {
    rules::find(id).ok_or_else(|| match spec::closest(id, RuleId::names()) {
        Some(near) => format!("unknown rule; did you mean `{near}`?"),
        None => "unknown rule; `gridproof explain` lists them".to_owned(),
    })
}

/// A `--set` that names no parameter would otherwise leave the user with a proof of something else.
pub fn all_settings_used(settings: &[Setting], params: &[&str]) -> Result<(), String> {
    let Some(unused) = settings.iter().find(|setting| !params.contains(&setting.name.as_str())) else { return Ok(()) };
    let hint = spec::closest(&unused.name, params.iter().copied()).map(|near| format!("; did you mean `{near}`?"));
    Err(format!("--set: no spec has a parameter `{}`{}", unused.name, hint.unwrap_or_default()))
}
