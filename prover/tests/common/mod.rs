#![allow(dead_code, reason = "each test file uses its own part of this")]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gridproof::check::{self, Engine, Kernel, Options, Status};
use gridproof::spec::{self, Source};
use itertools::Itertools;

pub const SOLVERS: [Engine; 2] = [Engine::Auto, Engine::Smt(None)];
pub const ENGINES: [Engine; 3] = [Engine::Auto, Engine::Smt(None), Engine::Reference];

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Every spec under `specs/`.
pub fn shipped_specs() -> Vec<Source> {
    let list = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted();
    list(repository().join("specs")).flat_map(list).map(|path| Source::open(&path).unwrap()).collect()
}

pub fn try_check(text: &str, options: &Options) -> spec::Result<Kernel> {
    check::check(check::load(Arc::new(Source::new("kernel.toml", text)), &[])?, options)
}

pub fn check_with(text: &str, engine: Engine) -> Kernel {
    try_check(text, &Options { engine, ..Options::default() }).unwrap_or_else(|error| panic!("{error:?} in\n{text}"))
}

/// "proved", or each check that is not: "revisit at [1, 0]; coverage; unknown block-bounds".
pub fn outcome(kernel: &Kernel) -> String {
    let notable = kernel.checks.iter().filter(|check| check.verdict.status() > Status::Proved).map(|check| match check
        .verdict
        .counterexample()
        .map(|found| found.fault.points.last().filter(|point| !point.step.is_empty()))
    {
        Some(Some(point)) => format!("{} at {:?}", check.rule.id, point.step),
        Some(None) => check.rule.id.name().to_owned(),
        None => format!("unknown {}", check.rule.id),
    });
    Some(notable.format("; ").to_string()).filter(|text| !text.is_empty()).unwrap_or("proved".into())
}

#[track_caller]
pub fn expect(text: &str, engines: &[Engine], expected: &str) {
    for &engine in engines {
        assert_eq!(outcome(&check_with(text, engine)), expected, "{engine:?} on\n{text}");
    }
}
