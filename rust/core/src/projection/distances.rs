//! What the subspace leaves of each row.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Zip, s};

use super::{Operand, Projection};
use crate::data::Implicit;
use crate::linalg::{Ahead, Update, copy, multiply_thin};
use crate::{Batch, Precision, Real, Result, pool};

impl Projection {
    fn subtract_projection<T: Real>(&self, rows: ArrayViewMut2<T>, scores: ArrayView2<T>) {
        let scores = scores.slice(s![.., ..self.shape().0]);
        multiply_thin(
            scores,
            self.operand(Operand::Basis),
            rows,
            Update::Add(-1.0),
            &mut Ahead::default(),
        );
    }

    /// Each row less its projection, in the centred and scaled space.
    pub fn residuals<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        self.sweep(batch, out, |slab, scores, out, _| {
            self.subtract_projection(slab.view_mut(), scores.view());
            copy(slab.view(), out);
        })
    }

    /// The squared distance of each row from the subspace, in the centred and scaled space.
    pub fn errors<T: Real>(&self, batch: &Batch, out: ArrayViewMut1<T>) -> Result<()> {
        if let Some(implicit) = self.implicit(batch)? {
            return self.sparse_errors(batch, &implicit, out);
        }
        // By Pythagoras, unless that cancels more than this share of the digits that matter.
        let least = T::of(if T::PRECISION == Precision::Single { 5e-2 } else { 1e-3 });
        self.sweep(batch, out.insert_axis(Axis(1)), |slab, scores, mut out, squares| {
            scores.row_squares(squares);
            let mut out = out.column_mut(0);
            Zip::from(&mut out).and(&*squares).for_each(|out, kept| *out = *kept);
            slab.row_squares(squares);
            let mut is_sound = true;
            Zip::from(&mut out).and(&*squares).for_each(|out, whole| {
                *out = *whole - *out;
                is_sound &= *out >= least * *whole;
            });
            if !is_sound {
                self.subtract_projection(slab.view_mut(), scores.view());
                slab.row_squares(squares);
                Zip::from(out).and(&*squares).for_each(|out, error| *out = *error);
            }
        })
    }

    /// By Pythagoras. Only a row whose error that would cancel is made dense.
    fn sparse_errors<T: Real>(
        &self,
        batch: &Batch,
        implicit: &Implicit,
        mut out: ArrayViewMut1<T>,
    ) -> Result<()> {
        let (count, width) = self.shape();
        let mut scores = Array2::<f64>::zeros((out.len(), count));
        self.sparse_coordinates(implicit, Operand::Axes, scores.view_mut())?;
        let (empty, share) = (implicit.empty_row_square(), pool::share(out.len(), 1, 256));
        let mut parts: Vec<_> = out.axis_chunks_iter_mut(Axis(0), share).collect();
        let measure = |index: usize, part: &mut ArrayViewMut1<T>| {
            let (first, mut unsound) = (index * share, Vec::new());
            for (row, out) in (first..).zip(part.iter_mut()) {
                let (whole, size) = implicit.row_square(row, empty);
                let error = whole - scores.row(row).dot(&scores.row(row));
                *out = T::of(error);
                if error.is_nan() || error < 1e-4 * size || size.is_infinite() {
                    batch.require_finite(row..row + 1)?;
                    unsound.push(row);
                }
            }
            for rows in unsound.chunks(((1 << 20) / width).clamp(1, 48)) {
                pool::checkpoint()?;
                let residuals = self.dense_residuals(batch, rows, scores.view());
                for (row, cells) in rows.iter().zip(residuals.rows()) {
                    part[row - first] = T::of(if count == width { 0.0 } else { cells.dot(&cells) });
                }
            }
            Ok(())
        };
        let cost = 4.0 * pool::FLOPS_PER_BYTE * batch.bytes() + 40.0 * scores.len() as f64;
        pool::parallel(cost, || pool::for_each(&mut parts, measure))
    }

    /// The residuals of these rows, given the scores of the whole batch.
    fn dense_residuals(
        &self,
        batch: &Batch,
        rows: &[usize],
        scores: ArrayView2<f64>,
    ) -> Array2<f64> {
        let width = self.shape().1;
        let mut cells = Array2::zeros((rows.len(), width));
        for (&row, cells) in rows.iter().zip(cells.axis_chunks_iter_mut(Axis(0), 1)) {
            batch.read(row..row + 1, 0..width, self.affine().whole(), cells);
        }
        self.subtract_projection(cells.view_mut(), scores.select(Axis(0), rows).view());
        cells
    }
}
