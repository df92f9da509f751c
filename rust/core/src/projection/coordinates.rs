//! Where rows lie along the basis.

use ndarray::{ArrayViewMut2, Axis};

use super::{Operand, Projection, require};
use crate::data::{Direct, Implicit, LongColumns, SparseColumns};
use crate::linalg::{Ahead, SHORT, Update, multiply_thin};
use crate::{Batch, Real, Result, Sparse, pool};

impl Projection {
    /// The coordinates of each row, whitened if the projection is.
    pub fn coordinates<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        self.along(Operand::WhitenedAxes, batch, out)
    }

    pub(super) fn along<T: Real>(
        &self,
        axes: Operand,
        batch: &Batch,
        out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let (rows, count) = out.dim();
        let is_plain = count > 0 && batch.weights().is_none();
        // With more axes, a copy into tiles is the lesser cost, and those suit the product better.
        let spares_copy = is_plain && count <= 48;
        let is_finite = if let Some(implicit) = self.implicit(batch)? {
            self.sparse_coordinates(&implicit, axes, out)?
        } else if rows == 1 && is_plain {
            return self.row_coordinates(axes, batch, out);
        } else if spares_copy && let Some(columns) = LongColumns::<T>::new(batch, &self.scaling) {
            columns.product_into(self.folded(axes), out)?
        } else if spares_copy
            && rows >= 128 * T::LINE
            && self.shape().1 >= 4 * SHORT
            && let Some(direct) = Direct::<T>::new(batch, &self.scaling, false)
        {
            direct.product_into(self.folded(axes), out)?
        } else {
            self.read(batch, |reader| reader.product_into(self.operand::<T>(axes), out))?
        };
        require(is_finite, batch, 0..rows)
    }

    /// Returns whether they are all finite.
    pub(super) fn sparse_coordinates<T: Real>(
        &self,
        implicit: &Implicit,
        axes: Operand,
        out: ArrayViewMut2<T>,
    ) -> Result<bool> {
        match implicit.is_altered() {
            true => implicit.product_into(&implicit.operand::<T>(self.axes(axes)), out),
            false => implicit.product_into(self.folded::<T>(axes), out),
        }
    }

    /// The coordinates of the rows whose compressed columns are the rows of `transpose`, without
    /// turning those. `out` is row-major. If this returns false, [`Self::coordinates`] must do it.
    pub fn coordinates_by_columns<T: Real>(
        &self,
        transpose: &Sparse,
        out: ArrayViewMut2<T>,
    ) -> Result<bool> {
        let fits = transpose.shape() == (self.shape().1, out.nrows()) && !out.is_empty();
        match fits.then(|| SparseColumns::new(transpose, &self.scaling)).flatten() {
            Some(columns) => columns.product_into(self.folded(Operand::WhitenedAxes), out),
            None => Ok(false),
        }
    }

    /// Serves one row without allocating.
    fn row_coordinates<T: Real>(
        &self,
        axes: Operand,
        batch: &Batch,
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        const STEP: usize = 512;
        let (axes, mut cells) = (self.operand::<T>(axes), [T::zero(); STEP]);
        for columns in pool::pieces(0..self.shape().1, STEP) {
            let mut row =
                ArrayViewMut2::from_shape((1, columns.len()), &mut cells[..columns.len()])
                    .expect("one row");
            batch.read(
                0..1,
                columns.clone(),
                self.affine().whole().part(columns.clone()),
                row.view_mut(),
            );
            let update = if columns.start == 0 { Update::Assign } else { Update::Add(1.0) };
            multiply_thin(
                row.view(),
                axes.slice_axis(Axis(0), columns.into()),
                out.view_mut(),
                update,
                &mut Ahead::default(),
            );
        }
        require(out.fold(true, |finite, score| finite & score.is_finite()), batch, 0..1)
    }
}
