//! Each rule's own examples, on every engine, and the message that users see.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use common::{ENGINES, try_check};
use gridproof::check::{Options, Status};
use gridproof::rules;
use gridproof::spec::RuleId;
use gridproof_report::{Style, text};

#[test]
fn each_bad_example_is_refuted_with_one_message_on_every_engine() {
    for &rule in rules::ALL {
        let reports = ENGINES.map(|engine| {
            let kernel =
                try_check(rule.bad.trim_start(), &Options { engine, only: vec![rule], ..Options::default() }).unwrap();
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
            try_check(rule.good, &Options { engine, strict: rule.id == RuleId::BlockDivides, ..Options::default() })
                .unwrap();
        assert_eq!(common::outcome(&kernel), "proved", "{} on {engine:?}", rule.id);
    }
}
