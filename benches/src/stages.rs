//! Each stage alone, on shipped specs: `cargo bench -p gridproof-benches`.

use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use gridproof::check::{self, Engine, Options};
use gridproof::rules;
use gridproof::spec::{RuleId, Source, Spec};
use gridproof_report::{Style, json, text};

const MATMUL: &str = include_str!("../../specs/kernels/tpu_matmul.toml");
const BROKEN: &str = include_str!("../../specs/broken/tpu_matmul.toml");
const MILLION_STEPS: &str = "grid = [1001, 1047]\n[[outputs]]\nshape = [1048047]\nblock_shape = [1]\n\
    index_map = 'lambda i, j: i * 1047 + j'";

fn load(text: &str) -> Spec {
    check::load(Arc::new(Source::new("bench.toml", text)), &[]).unwrap()
}

fn stages(criterion: &mut Criterion) {
    criterion.bench_function("parse", |bencher| bencher.iter(|| load(MATMUL)));
    let spec = load(MILLION_STEPS);
    let (revisit, output) = (rules::get(RuleId::Revisit), gridproof::spec::Subject::Operand(0));
    for (name, engine) in [("shortcuts", Engine::Shortcuts), ("smt", Engine::Smt(None)), ("walk", Engine::Reference)] {
        let options = Options { engine, ..Options::default() };
        criterion.bench_function(name, |bencher| bencher.iter(|| check::decide(&spec, revisit, output, &options)));
    }
    let whole = |text| check::check(load(text), &Options::default()).unwrap();
    criterion.bench_function("prove a kernel", |bencher| bencher.iter(|| whole(MATMUL)));
    criterion.bench_function("refute a kernel", |bencher| bencher.iter(|| whole(BROKEN)));
    let refuted = whole(BROKEN);
    criterion.bench_function("text report", |bencher| bencher.iter(|| text::kernel(&refuted, Style::Plain)));
    criterion.bench_function("json report", |bencher| bencher.iter(|| json::kernel(&refuted)));
}

criterion_group!(benches, stages);
criterion_main!(benches);
