//! A spec as Python hands it over.

use std::sync::Arc;

use gridproof::spec::Source;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

#[derive(FromPyObject)]
pub struct SpecFile {
    path: String,
    text: String,
    /// The entries of the long known tables, which would take far more memory as text.
    attached: Vec<PyBuffer<i32>>,
    /// Whether gridproof wrote it.
    pub generated: bool,
}

impl SpecFile {
    pub fn source(&self, py: Python) -> PyResult<Arc<Source>> {
        let attached = self.attached.iter().map(|entries| Ok(entries.to_vec(py)?.into())).collect::<PyResult<_>>()?;
        Ok(Arc::new(Source { attached, ..Source::new(&self.path, &self.text) }))
    }
}
