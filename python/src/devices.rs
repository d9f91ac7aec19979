//! Lets Python ask the table of devices.

use gridproof::spec::devices::Device;
use pyo3::prelude::*;

/// Its name, its `device_kind`, its cores or SMs, and for a GPU its compute capability and shared memory.
type Row = (&'static str, &'static str, i128, Option<(&'static str, i128)>);

#[pyfunction]
fn find_device(name: &str) -> Option<Row> {
    Device::find(name).map(|device| match device {
        Device::Tpu(tpu) => (tpu.name, tpu.kind, tpu.cores, None),
        Device::Gpu(gpu) => (gpu.name, gpu.kind, gpu.multiprocessors, Some((gpu.capability, gpu.smem))),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("DEVICES", Device::all().map(Device::name).collect::<Vec<_>>())?;
    module.add_function(wrap_pyfunction!(find_device, module)?)
}
