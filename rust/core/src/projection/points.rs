//! Points of the subspace, in the original units.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Operand, Projection, require};
use crate::data::{Affine, Reader};
use crate::linalg::{Ahead, Tile, Update, copy, multiply, vectorised};
use crate::{Batch, Real, Result, memory, pool};

/// The entries of a basis that stay in the cache.
const CACHED: usize = 1 << 16;

impl Projection {
    /// The closest point to each row, in the original units.
    pub fn closest_points<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let (count, width) = self.shape();
        // Sparse rows gain nothing from a slab of whole rows, nor do rows too long for the cache.
        if count > 0 && (batch.sparse().is_some() || width > 1024) {
            memory::ensure_copies(1.0, (out.nrows(), count))?;
            let mut scores = Array2::<T>::zeros((out.nrows(), count));
            self.along(Operand::Axes, batch, scores.view_mut())?;
            return self.combine(&scores.view().into(), &Affine::identity(count), out);
        }
        let origin = self.restoring();
        self.sweep(batch, Operand::Axes, out, |_, scores, out, _| {
            self.restore(scores.view().slice(s![.., ..self.shape().0]), &origin, out)
        })
    }

    /// The points that have these coordinates, in the original units.
    pub fn points<T: Real>(&self, coordinates: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        coordinates.require_width(self.shape().0, "the space of scores")?;
        let mut affine = Affine::identity(self.shape().0);
        self.deviations.iter().for_each(|deviations| affine.set_factor(deviations));
        self.combine(coordinates, &affine, out)
    }

    fn combine<T: Real>(
        &self,
        coordinates: &Batch,
        affine: &Affine<T>,
        out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let ((count, width), origin) = (self.shape(), self.restoring());
        // A basis that outgrows the cache must meet many rows each time it is read.
        let least_rows = if count * width > CACHED { 96 } else { 1 };
        Reader { least_rows, ..Reader::plain(coordinates, affine) }.sweep_into(
            out,
            4 * width,
            || (),
            |(), rows, scores, out, _| {
                require(scores.is_finite(), coordinates, rows)?;
                self.restore(scores.view(), &origin, out)
            },
        )
    }

    /// The origin in two parts.
    fn restoring<T: Real>(&self) -> (Vec<T>, Vec<T>) {
        let (origin, rest) = self.scaling.rounded_centre();
        (origin, rest.into_iter().map(T::of).collect())
    }

    fn restore<T: Real>(
        &self,
        scores: ArrayView2<T>,
        (origin, low): &(Vec<T>, Vec<T>),
        mut out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let (basis, (rows, width)) = (self.operand(Operand::UnscaledBasis), out.dim());
        // A block at a time, so that it is still in the cache when the origin is added.
        let step = (CACHED / 2 / rows.max(scores.ncols())).next_multiple_of(48).max(48);
        let fill_rows = |index: usize, mut out: ArrayViewMut2<T>| {
            let (start, end) = (index * step, index * step + out.ncols());
            let next = basis.slice(s![.., end..width.min(end + step)]);
            let ahead = &mut Ahead::over(next, out.len() * scores.ncols());
            multiply(scores, basis.slice(s![.., start..]), out.view_mut(), Update::Assign, ahead);
            vectorised(
                #[inline(always)]
                || {
                    for row in out.outer_iter_mut() {
                        let cells = row.into_slice().expect("contiguous rows").iter_mut();
                        cells
                            .zip(origin[start..].iter().zip(&low[start..]))
                            .for_each(|(cell, (origin, low))| *cell = *cell + *low + *origin);
                    }
                },
            );
        };
        let fill = |index: usize, out: &mut ArrayViewMut2<T>| {
            if out.strides()[1] == 1 {
                fill_rows(index, out.view_mut());
            } else {
                let mut block = Tile::new(rows, out.ncols());
                fill_rows(index, block.view_mut());
                copy(block.corner(rows, out.ncols()), out.view_mut());
            }
            Ok(())
        };
        pool::for_each(&mut out.axis_chunks_iter_mut(Axis(1), step).collect::<Vec<_>>(), fill)
    }
}
