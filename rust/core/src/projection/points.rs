//! Points of the subspace, in the original units.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::{Operand, Projection, require};
use crate::data::{Affine, Reader};
use crate::linalg::{Ahead, Update, multiply, vectorised};
use crate::{Batch, Real, Result};

impl Projection {
    /// The closest point to each row, in the original units. `out` has contiguous rows.
    pub fn closest_points<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let origin = self.restoring();
        self.sweep(batch, out, |_, scores, out, _| {
            self.restore(scores.view().slice(s![.., ..self.shape().0]), &origin, out)
        })
    }

    /// The points that have these coordinates, in the original units. `out` has contiguous rows.
    pub fn points<T: Real>(&self, coordinates: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let (count, width) = self.shape();
        coordinates.require_width(count, "the space of scores")?;
        let (mut affine, origin) = (Affine::identity(count), self.restoring());
        self.deviations.iter().for_each(|deviations| affine.set_factor(deviations));
        Reader::plain(coordinates, &affine).sweep_into(
            out,
            4 * width,
            || (),
            |(), rows, scores, out, _| {
                require(scores.is_finite(), coordinates, rows)?;
                self.restore(scores.view(), &origin, out);
                Ok(())
            },
        )
    }

    /// The origin in two parts.
    fn restoring<T: Real>(&self) -> (Vec<T>, Vec<T>) {
        let parts = self.scaling.origin.iter().zip(&self.scaling.low);
        parts
            .map(|(&origin, low)| (T::of(origin), T::of(origin - T::of(origin).widen() + low)))
            .unzip()
    }

    fn restore<T: Real>(
        &self,
        scores: ArrayView2<T>,
        (origin, low): &(Vec<T>, Vec<T>),
        mut out: ArrayViewMut2<T>,
    ) {
        // A few rows at a time, so that they are still in the cache when the origin is added.
        for (scores, mut out) in
            scores.axis_chunks_iter(Axis(0), 32).zip(out.axis_chunks_iter_mut(Axis(0), 32))
        {
            multiply(
                scores,
                self.operand(Operand::UnscaledBasis),
                out.view_mut(),
                Update::Assign,
                &mut Ahead::default(),
            );
            vectorised(
                #[inline(always)]
                || {
                    for row in out.outer_iter_mut() {
                        let cells = row.into_slice().expect("contiguous rows").iter_mut();
                        cells
                            .zip(origin.iter().zip(low))
                            .for_each(|(cell, (origin, low))| *cell = *cell + *low + *origin);
                    }
                },
            );
        }
    }
}
