//! What happens to each kind of verdict. The flattened spec is written by hand here, so that it can be wrong.

use super::{Checked, refute};
use crate::check::{self, Check, Options, Status};
use crate::spec::program::{RefId, StatementId};
use crate::spec::{Input, Source, read_any};

/// The `ref-bounds` check of a spec with this `site`, after a program has stored to row `t[0]` of 4.
fn after_a_run(launch: &str, site: &str) -> Check {
    let source = |text: String| Source::new("test.toml", &text).into();
    let table = "tables = [{ name = 't', shape = [1], min = 0, max = 1000 }]";
    let body = "body = 'x[t[0]] = 0'\nrefs = [{ name = 'x', shape = [4] }]";
    let Ok(Input::Program(program)) = read_any(source(format!("format = 2\n{body}\n{table}\n{launch}")), &[]) else {
        panic!("not a program");
    };
    let doubtful = "{ name = 'other', shape = [4], index = '[v]', loops = ['v in unknown()'] }";
    let spec = check::load(source(format!("accesses = [{{ name = 'x', shape = [4], {site} }}, {doubtful}]")), &[]);
    let mut kernel = check::check(spec.unwrap(), &Options::default()).unwrap();
    let sites = &[vec![(StatementId(0), Some(RefId(0)))], vec![]];
    let checked = Checked { spec: &kernel.spec, pipeline: None, sites, operands: &[], checks: &mut kernel.checks };
    refute(&program, &mut [checked], &Options::default());
    assert_eq!(kernel.checks[1].verdict.status(), Status::Unknown);
    kernel.checks.swap_remove(0)
}

const UNKNOWN: &str = "index = '[v]', loops = ['v in unknown()']";

#[test]
fn an_unknown_check_is_refuted_on_a_small_instance() {
    let check = after_a_run("", UNKNOWN);
    let run = check.verdict.executed().unwrap();
    assert!((4..8).contains(&run.instance.tables[0][0]), "{:?}", run.instance);
}

#[test]
fn a_wrong_proof_is_an_internal_error() {
    assert!(after_a_run("", "index = '[0]'").verdict.is_internal_error());
}

#[test]
fn a_waived_check_stays_waived() {
    assert_eq!(after_a_run("", &format!("{UNKNOWN}, allow = ['ref-bounds']")).verdict.status(), Status::Waived);
}

#[test]
fn only_a_launch_that_happens_is_refuted() {
    for launch in [
        "assume = ['t < 4']",
        "may_not_run = 'why'",
        "launched_if = [{ reason = 'why' }]",
        "launched_if = [{ test = 't[0] < 4', reason = 'why' }]",
    ] {
        assert_eq!(after_a_run(launch, UNKNOWN).verdict.status(), Status::Unknown, "{launch}");
    }
}
