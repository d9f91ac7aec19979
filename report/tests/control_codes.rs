//! The text report is safe to print as it is, which Python does.

use std::sync::Arc;

use gridproof::advice::advise;
use gridproof::check::{self, Options};
use gridproof::spec::Source;
use gridproof_report::{Style, text};
use serde_json::json;

#[test]
fn no_name_path_or_source_line_puts_a_control_code_in_the_report() {
    for code in ["\x1b[8m", "\x07", "\r", "\x7f", "\u{9b}", "\u{202e}", "\u{2067}", "\u{200f}"] {
        let odd = format!("a{code}b");
        let output =
            json!({"name": odd, "shape": [16, 128], "block_shape": [8, 128], "index_map": "lambda i: (i * 8, 0)"});
        let written = json!({"name": odd, "grid": [2], "outputs": [output]});
        let mut extracted = written.clone();
        extracted["source"] = json!({"file": odd, "line": 1, "text": odd});
        extracted["unchecked"] = json!([{"name": odd, "rule": "ref-bounds", "reason": odd}]);
        for spec in [written, extracted] {
            let (source, options) = (Source::new(format!("{odd}.json"), &spec.to_string()), Options::default());
            let mut kernel = check::check(check::load(Arc::new(source), &[]).unwrap(), &options).unwrap();
            advise(&mut kernel, &[], &options, None);
            for report in [Style::Plain, Style::Colour].map(|style| text::kernel(&kernel, style)) {
                assert!(report.contains("block-bounds") && !report.contains(code), "{report:?}");
            }
        }
    }
}
