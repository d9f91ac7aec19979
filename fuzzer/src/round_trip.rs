//! Printing and parsing must agree, and no bytes may crash the parser.

use std::sync::Arc;

use gridproof::spec::{self, Input, Source, Spec};
use gridproof_report::{Style, text};

use crate::{case, document};

/// Prints the spec again, as TOML and as JSON. Both must read back as the same graph.
pub fn check(spec: &Spec) -> Result<(), String> {
    let Some(mut keys) = document::keys(&spec.source.text) else { return Ok(()) };
    document::rewrite(&mut keys, &mut |_| {});
    let operations = |spec: &Spec| {
        let nodes = spec.graph.cone(spec.subjects().flat_map(|subject| spec.exprs(subject)));
        nodes.into_iter().map(|expr| spec.graph[expr].op.clone()).collect::<Vec<_>>()
    };
    for (path, printed) in
        [("case.toml", spec::to_toml(&keys)), ("case.json", serde_json::Value::Object(keys).to_string())]
    {
        let again = case::load(path, &printed)
            .map_err(|error| format!("the printed spec does not parse: {}", error.message))?;
        if operations(&again) != operations(spec) {
            return Err(format!("printing the spec as {path} changed its meaning"));
        }
    }
    Ok(())
}

/// Reads any bytes as a spec or a program, and renders the error if they are none. A panic is the failure.
pub fn survives_bytes(bytes: &[u8]) -> Option<Input> {
    let source = Arc::new(Source::decode("bytes.toml", bytes).ok()?);
    spec::read_any(source.clone(), &[])
        .inspect_err(|error| _ = text::input_error("bytes.toml", Some(&source), error, Style::Plain))
        .ok()
}
