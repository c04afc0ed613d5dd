//! The native half of the Python package. `python/truthpath` gives it its public form.

mod model;
mod probes;
mod studies;
mod work;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

pyo3::create_exception!(
    truthpath,
    Error,
    pyo3::exceptions::PyException,
    "A failure that says what to change."
);

fn failure(cause: impl std::fmt::Display) -> PyErr {
    Error::new_err(cause.to_string())
}

/// What NumPy makes an array of without a further copy.
fn bytes<'py>(py: Python<'py>, values: &[f32]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<model::Model>()?;
    module.add_class::<probes::Probes>()?;
    module.add_class::<studies::Detector>()?;
    module.add_function(wrap_pyfunction!(studies::run, module)?)?;
    module.add_function(wrap_pyfunction!(studies::train, module)?)
}
