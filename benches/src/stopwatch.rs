//! Serves `compare/`: one JSON request a line, and one answer. Nothing is kept between requests.

use std::sync::Arc;

use cpu_time::ProcessTime;
use gridproof::check::{self, Engine, Options, Verdict};
use gridproof::rules;
use gridproof::spec::{RuleId, Source};
use gridproof_fuzzer::generate;
use serde_json::{Value, json};

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Request {
    /// A seed, a number, and the grid's size in bits.
    Generate(u64, u64, u32),
    Auto(String),
    Smt(String),
    Reference(String),
}

/// Parses the text, decides `revisit`, and confirms any counterexample.
fn time(text: &str, engine: Engine) -> Value {
    let options = Options { engine, only: vec![rules::get(RuleId::Revisit)], ..Options::default() };
    let began = ProcessTime::now();
    let spec = check::load(Arc::new(Source::new("map.toml", text)), &[]);
    let kernel = spec.and_then(|spec| check::check(spec, &options)).expect("benchmark specs are valid");
    let seconds = began.elapsed().as_secs_f64();
    let (verdict, method, steps) = match &kernel.checks[0].verdict {
        Verdict::Proved(method) => ("safe", method.name(), vec![]),
        Verdict::Refuted(found) => {
            ("unsafe", found.method.name(), found.fault.points.iter().map(|point| &point.step).collect())
        }
        _ => ("unknown", "", vec![]),
    };
    json!({"verdict": verdict, "seconds": seconds, "method": method, "steps": steps})
}

fn main() {
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(256 << 20).build();
    one_core.expect("a thread can start").install(|| {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            let answer = match serde_json::from_str(&line).expect("a request") {
                Request::Generate(seed, number, bits) => generate::large_map(seed, number, bits).into(),
                Request::Auto(text) => time(&text, Engine::Auto),
                Request::Smt(text) => time(&text, Engine::Smt(None)),
                Request::Reference(text) => time(&text, Engine::Reference),
            };
            println!("{answer}");
        }
    });
}
