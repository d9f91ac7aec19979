//! Files that are derived from the code must not go stale. `make docs` rewrites them.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use gridproof_report::{devices, explain, schema};

fn keep_fresh(path: &str, wanted: &str) {
    let path = common::repository().join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, wanted).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == wanted, "{} is stale: run `make docs`", path.display());
}

#[test]
fn the_rules_page_is_fresh() {
    keep_fresh("docs/rules.md", &explain::manual());
}

#[test]
fn the_schema_is_fresh() {
    keep_fresh("docs/spec.schema.json", &schema::text());
}

#[test]
fn the_devices_page_is_fresh() {
    keep_fresh("docs/devices.md", &devices::manual());
}
