//! Runs core calls without the GIL, and turns their errors into Python's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use eckart::Error;
use eckart::pool::{self, Progress, Watcher};
use pyo3::exceptions::{
    PyImportError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Serialize, de::DeserializeOwned};

pyo3::create_exception!(
    eckart,
    ConvergenceError,
    PyRuntimeError,
    "A solver could not meet its tolerance."
);
pyo3::create_exception!(eckart._core, CellError, PyValueError, "A cell is NaN or infinite.");

/// Returns the calling context's thread count and progress callback.
static SETTINGS: OnceLock<Py<PyAny>> = OnceLock::new();

/// Loads the BLAS that lies in `package`, and names the function that gives each call's settings.
#[pyfunction]
pub fn start(package: PathBuf, settings: Py<PyAny>) -> PyResult<()> {
    eckart_blas::load(&package).map_err(PyImportError::new_err)?;
    pool::set_lapack_threader(eckart_blas::set_threads);
    SETTINGS.get_or_init(|| settings);
    Ok(())
}

#[pyfunction]
pub fn default_threads() -> usize {
    pool::default_threads()
}

/// Runs `work` without the GIL, on the context's threads, listening for signals.
pub fn run<R: Send>(py: Python, work: impl FnOnce() -> eckart::Result<R> + Send) -> PyResult<R> {
    let settings = SETTINGS.get().ok_or_else(|| PyImportError::new_err("import eckart first"))?;
    let (threads, listener): (usize, Option<Py<PyAny>>) = settings.call0(py)?.extract(py)?;
    let raised = Arc::new(Mutex::new(None));
    let (every_stage, slot) = (listener.is_some(), raised.clone());
    let call = move |Progress { stage, done, total }| {
        let heard = Python::attach(|py| {
            py.check_signals()?;
            let listener = listener.as_ref().filter(|_| !stage.is_empty());
            listener.map(|listener| listener.call1(py, (stage, done, total))).transpose().map(drop)
        });
        heard.map_err(|error| *slot.lock().expect("no holder panics") = Some(error)).is_ok()
    };
    let watcher = Watcher { call: Box::new(call), every_stage };
    let outcome =
        py.detach(|| catch_unwind(AssertUnwindSafe(|| pool::run(threads, Some(watcher), work))));
    if let Some(error) = raised.lock().expect("no holder panics").take() {
        return Err(error);
    }
    outcome
        .map_err(|_| PyRuntimeError::new_err("eckart met an internal error; please report it"))?
        .map_err(to_python)
}

/// The exception for an error of the core. A `CellError` has the attributes `row` and `column`.
pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NotFinite { row, column, .. } => cell_error(message, row, column),
        Error::EmptyColumn { column } => cell_error(message, 0, column),
        Error::TooLarge(_) => PyMemoryError::new_err(message),
        Error::NotConverged(_) => ConvergenceError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Source(error) => {
            error.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |error| *error)
        }
        _ => PyValueError::new_err(message),
    }
}

fn cell_error(message: String, row: usize, column: usize) -> PyErr {
    Python::attach(|py| {
        let error = CellError::new_err(message);
        let placed =
            error.value(py).setattr("row", row).and(error.value(py).setattr("column", column));
        placed.err().unwrap_or(error)
    })
}

/// The bytes that carry a value to another process.
pub fn to_bytes<'py>(py: Python<'py>, value: &impl Serialize) -> Bound<'py, PyBytes> {
    PyBytes::new(py, &postcard::to_vec(value).expect("plain data"))
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes)
        .map_err(|error| PyValueError::new_err(format!("the saved state is damaged: {error}")))
}
