//! Each rule's own examples, on every engine, and the message that users see.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use common::ENGINES;
use gridproof::check::{self, Kernel, Options, Status};
use gridproof::rules;
use gridproof::spec::{self, RuleId, Source};
use gridproof_report::{Style, text};

fn checked(text: &str, options: &Options) -> Kernel {
    let input = spec::read_any(Source::new("kernel.toml", text).into(), &[]).unwrap();
    check::check_input(input, &[], options).unwrap().remove(0)
}

#[test]
fn each_bad_example_is_refuted_with_one_message_on_every_engine() {
    for &rule in rules::ALL {
        let reports = ENGINES.map(|engine| {
            let kernel = checked(rule.bad.trim_start(), &Options { engine, only: vec![rule], ..Options::default() });
            assert_eq!(kernel.status(), Status::Refuted, "{} on {engine:?}", rule.id);
            text::kernel(&kernel, Style::Plain)
        });
        assert_eq!([&reports[1], &reports[2]], [&reports[0]; 2]);
        insta::assert_snapshot!(rule.id.name(), reports[0], "");
    }
}

#[test]
fn each_good_example_breaks_no_rule() {
    for (&rule, engine) in itertools::iproduct!(rules::ALL, ENGINES) {
        let kernel =
            checked(rule.good, &Options { engine, strict: rule.id == RuleId::BlockDivides, ..Options::default() });
        assert_eq!(common::outcome(&kernel), "proved", "{} on {engine:?}", rule.id);
    }
}
