//! What the subspace leaves of each row.

use ndarray::{Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Zip, aview1, s};

use super::{Operand, Projection, require};
use crate::data::Implicit;
use crate::linalg::{Ahead, Tile, Update, complement, copy, multiply_thin, to_standard};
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
        self.sweep(batch, Operand::Axes, out, |slab, scores, out, _| {
            self.subtract_projection(slab.view_mut(), scores.view());
            copy(slab.view(), out);
            Ok(())
        })
    }

    /// The squared distance of each row from the subspace, in the centred and scaled space.
    pub fn errors<T: Real>(&self, batch: &Batch, out: ArrayViewMut1<T>) -> Result<()> {
        let (count, width) = self.shape();
        // The few directions that are left cost less to measure, if many rows repay finding them.
        if 3 * count > 2 * width && out.len() >= 16 * (width - count + 4) {
            return self.outside()?.lengths(batch, out);
        }
        if let Some(implicit) = self.implicit(batch)? {
            return self.sparse_errors(batch, &implicit, out);
        }
        // By Pythagoras, unless that cancels more than this share of the digits that matter.
        let least = T::of(if T::PRECISION == Precision::Single { 5e-2 } else { 1e-3 });
        self.sweep(
            batch,
            Operand::Axes,
            out.insert_axis(Axis(1)),
            |slab, scores, mut out, squares| {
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
                Ok(())
            },
        )
    }

    fn outside(&self) -> Result<&Self> {
        if let Some(outside) = self.outside.get() {
            return Ok(outside);
        }
        let (count, width) = self.shape();
        let basis = to_standard(complement(self.basis.t(), width - count)?.t());
        Ok(self.outside.get_or_init(|| Box::new(Self::new(self.scaling.clone(), basis, None))))
    }

    /// The sum of the squares of each row's coordinates, whitened if the projection is.
    pub(crate) fn lengths<T: Real>(&self, batch: &Batch, mut out: ArrayViewMut1<T>) -> Result<()> {
        let Some(implicit) = self.implicit(batch)? else {
            let axes = Operand::WhitenedAxes;
            return self.sweep(
                batch,
                axes,
                out.insert_axis(Axis(1)),
                |_, scores, mut out, squares| {
                    scores.row_squares(squares);
                    out.column_mut(0).assign(&aview1(squares));
                    Ok(())
                },
            );
        };
        let mut scores = Array2::<f64>::zeros((out.len(), self.shape().0));
        let is_finite =
            self.sparse_coordinates(&implicit, Operand::WhitenedAxes, scores.view_mut())?;
        require(is_finite, batch, 0..out.len())?;
        Zip::from(&mut out).and(scores.rows()).for_each(|out, row| *out = T::of(row.dot(&row)));
        Ok(())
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
        let mut parts: Vec<_> =
            out.axis_chunks_iter_mut(Axis(0), share).map(|part| (part, Vec::new())).collect();
        let measure = |index: usize, (part, unsound): &mut (ArrayViewMut1<T>, Vec<usize>)| {
            for (row, out) in (index * share..).zip(part.iter_mut()) {
                let (whole, size) = implicit.row_square(row, empty);
                let error = whole - scores.row(row).dot(&scores.row(row));
                *out = T::of(error);
                if !size.is_finite() {
                    batch.require_finite(row..row + 1)?;
                }
                if error.is_nan() || error < 1e-4 * size || size.is_infinite() {
                    unsound.push(row);
                }
            }
            Ok(())
        };
        let cost = 4.0 * pool::FLOPS_PER_BYTE * batch.bytes() + 40.0 * scores.len() as f64;
        pool::parallel(cost, || pool::for_each(&mut parts, measure))?;

        let unsound: Vec<usize> = parts.into_iter().flat_map(|(_, unsound)| unsound).collect();
        let mut errors = vec![0.0; unsound.len()];
        let step = ((1 << 20) / width).clamp(1, 48);
        let mut parts: Vec<_> = unsound.chunks(step).zip(errors.chunks_mut(step)).collect();
        if count < width {
            pool::parallel(2.0 * (unsound.len() * width * (count + 20)) as f64, || {
                pool::for_each(&mut parts, |_, (rows, errors)| {
                    self.dense_residuals(batch, rows, scores.view()).row_squares(errors);
                    Ok(())
                })
            })?;
        }
        unsound.iter().zip(errors).for_each(|(&row, error)| out[row] = T::of(error));
        Ok(())
    }

    /// The residuals of these sparse rows, given the scores of the whole batch.
    fn dense_residuals(&self, batch: &Batch, rows: &[usize], scores: ArrayView2<f64>) -> Tile<f64> {
        let (sparse, width) = (batch.sparse().expect("sparse rows"), self.shape().1);
        let mut cells = Tile::new(rows.len(), width);
        sparse.read(rows.iter().copied(), 0..width, self.affine().whole(), cells.view_mut());
        // `select` would allocate for each row.
        let mut own = Array2::zeros((rows.len(), scores.ncols()));
        rows.iter().zip(own.rows_mut()).for_each(|(&row, mut own)| own.assign(&scores.row(row)));
        self.subtract_projection(cells.view_mut(), own.view());
        cells
    }
}
