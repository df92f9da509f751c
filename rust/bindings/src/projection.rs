//! The row-by-row measurements that models and subspaces share.

use std::sync::Arc;

use eckart::{Error, Matrix, Real, with_real};
use ndarray::{ArrayViewMut2, Axis};
use numpy::{Element, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::{AnyArray, block, empty, matrix_mut, output};
use crate::batch::Batch;
use crate::runtime::{run, to_python};

/// Multiply-adds that take less time than releasing the GIL and taking it back.
pub const BRIEF: usize = 1 << 17;

#[pyclass(frozen, module = "eckart._core")]
pub struct Projection(pub Owner);

pub enum Owner {
    Model(Arc<eckart::Model>),
    Subspace(Arc<eckart::Subspace>),
}

#[pymethods]
impl Projection {
    /// Takes a `Batch` or an array, of which one axis is one row. Returns `None` for an array that
    /// the kernels cannot read as it is.
    fn measure<'py>(
        &self,
        what: &str,
        rows: &Bound<'py, PyAny>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = rows.py();
        let Ok(array) = rows.cast::<PyUntypedArray>() else {
            let batch = rows.cast::<Batch>()?.get();
            let (batch, owners) = (batch.rows(), batch.owners(py));
            return with_real!(batch.precision(), T => self.measure_in::<T>(py, what, batch, false, &owners, out)).map(Some);
        };
        // SAFETY: the caller's reference keeps the array alive for the whole call.
        let Some(block) = (unsafe { block(array, false) }) else { return Ok(None) };
        let (batch, inputs) =
            (eckart::Batch::new(Matrix::Dense(block.into())), std::slice::from_ref(array));
        with_real!(batch.precision(), T => self.measure_in::<T>(py, what, &batch, array.ndim() == 1, inputs, out)).map(Some)
    }

    /// Room for the measurements of a batch, with contiguous columns.
    fn empty_columns<'py>(
        &self,
        py: Python<'py>,
        what: &str,
        rows: &Batch,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (rows, precision) = (rows.rows().shape().0, rows.rows().precision());
        with_real!(precision, T => empty::<T>(py, &[self.width_of(what), rows])?.getattr("T"))
    }

    /// The coordinates of the transpose of a sparse batch, or `None` if they need its rows.
    fn coordinates_by_columns<'py>(
        &self,
        py: Python<'py>,
        transpose: &Batch,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(sparse) = transpose.rows().sparse() else { return Ok(None) };
        let (projection, rows) = (self.projection(), sparse.shape().1);
        with_real!(transpose.rows().precision(), T => {
            let result = empty::<T>(py, &[rows, projection.shape().0])?;
            let cells = matrix_mut(&result, rows);
            let is_done = run(py, || projection.coordinates_by_columns(sparse, cells))?;
            Ok(is_done.then(|| result.into_any()))
        })
    }
}

impl Projection {
    fn projection(&self) -> &eckart::Projection {
        match &self.0 {
            Owner::Model(model) => model.projection(),
            Owner::Subspace(subspace) => subspace.projection(),
        }
    }

    /// The columns in a measurement that has any.
    fn width_of(&self, what: &str) -> usize {
        let (count, width) = self.projection().shape();
        if what == "coordinates" { count } else { width }
    }

    fn measure_in<'py, T: Real + Element>(
        &self,
        py: Python<'py>,
        what: &str,
        batch: &eckart::Batch,
        is_row: bool,
        inputs: &[AnyArray<'py>],
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let projection = self.projection();
        let (rows, (count, width)) = (batch.shape().0, projection.shape());
        let shape = [rows, self.width_of(what)];
        let result = output::<T>(
            py,
            out,
            &shape[usize::from(is_row)..if what == "errors" { 1 } else { 2 }],
            inputs,
            false,
        )?;
        let mut cells = matrix_mut(&result, rows);
        let mut work = || match (&self.0, measure(projection, what, batch, cells.view_mut())) {
            (Owner::Model(model), None) => measure_filled(model, what, batch, cells.view_mut()),
            (Owner::Model(model), Some(Err(Error::NotFinite { .. })))
                if model.parts().fills_gaps && what != "points" =>
            {
                measure_filled(model, what, batch, cells.view_mut())
            }
            (_, outcome) => outcome.unwrap_or_else(|| Err(unknown(what))),
        };
        if rows == 1 && (count + 16) * width <= BRIEF {
            work().map_err(to_python)?;
        } else {
            run(py, work)?;
        }
        if result.ndim() == 0 { result.get_item(()) } else { Ok(result.into_any()) }
    }
}

/// `None` for a measurement that a projection cannot make.
fn measure<T: Real>(
    projection: &eckart::Projection,
    what: &str,
    batch: &eckart::Batch,
    out: ArrayViewMut2<T>,
) -> Option<eckart::Result<()>> {
    Some(match what {
        "coordinates" => projection.coordinates(batch, out),
        "points" => projection.points(batch, out),
        "closest_points" => projection.closest_points(batch, out),
        "residuals" => projection.residuals(batch, out),
        "errors" => projection.errors(batch, out.remove_axis(Axis(1))),
        _ => return None,
    })
}

/// Measures rows that may have gaps.
fn measure_filled<T: Real>(
    model: &eckart::Model,
    what: &str,
    batch: &eckart::Batch,
    out: ArrayViewMut2<T>,
) -> eckart::Result<()> {
    match what {
        "imputed" => model.impute(batch, out),
        "coordinates" => model.filled_coordinates(batch, out),
        "closest_points" => model.filled_closest_points(batch, out),
        "errors" => model.filled_errors(batch, out.remove_axis(Axis(1))),
        _ => Err(unknown(what)),
    }
}

fn unknown(what: &str) -> Error {
    Error::Invalid(format!("there is no measurement {what:?}"))
}
