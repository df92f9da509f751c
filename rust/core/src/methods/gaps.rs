//! Incomplete rows: each gap gets its conditional mean under probabilistic PCA.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Zip, aview1};

use super::systems::{SOUND, factor, least_squares, solve, triangle};
use crate::data::Affine;
use crate::linalg::{Ahead, Update, multiply, to_standard};
use crate::{Batch, Model, Real, Result, pool};

/// A model with no noise gets this share of its least variance, so that a row with too few cells
/// to fix its scores has a conditional mean too.
const LEAST_NOISE: f64 = 1e-11;
/// The ratio of noise to variance down to which `I − UUᵀ` keeps enough digits.
const SUBTRACTS_FROM: f64 = 1e-7;

/// The inverse covariance, up to a factor, as `I − UUᵀ`.
pub(super) struct Conditional {
    /// `U`, d × k: the directions, each times the root of its variance's share above the noise.
    axes: Array2<f64>,
    /// The noise over each variance, in ascending order.
    pub ratios: Vec<f64>,
}

impl Conditional {
    pub fn new(model: &Model) -> Self {
        let mut deviations = model.deviations();
        deviations.retain(|&deviation| deviation > 0.0);
        let (count, least) = (deviations.len(), deviations.last().copied().unwrap_or(0.0));
        // With every direction kept, any noise up to the least variance gives the same covariance.
        let noise = if count == model.shape().1 { least } else { model.noise_deviation() };
        let noise = noise.max(LEAST_NOISE.sqrt() * least);
        let ratios: Vec<f64> =
            deviations.iter().map(|deviation| (noise / deviation).powi(2).min(1.0)).collect();
        let roots: Array1<f64> = ratios.iter().map(|ratio| (1.0 - ratio).sqrt()).collect();
        let directions = model.parts().components.slice_axis(Axis(0), (..count).into());
        Self { axes: to_standard(directions.t()) * roots, ratios }
    }

    /// Fills the `gaps` of a centred and scaled row, given `Uᵀ·row` with zeros in them.
    ///
    /// The fill is `(I − UₘUₘᵀ)⁻¹·Uₘ·sums`, or equally `Uₘ·(UₒᵀUₒ + ratios)⁻¹·sums`, where ₘ and ₒ
    /// pick the missing and the observed cells. The smaller system is solved.
    fn fill(&self, row: &mut [f64], gaps: &[usize], sums: &mut [f64], scratch: &mut Scratch) {
        let (count, Scratch { picked, system }) = (self.ratios.len(), scratch);
        let can_subtract = self.ratios[0] >= SUBTRACTS_FROM;
        let along = |column: usize, sums: &[f64]| self.axes.row(column).dot(&aview1(sums));
        if can_subtract && gaps.len() < count {
            let mut fills: Vec<f64> = gaps.iter().map(|&column| along(column, sums)).collect();
            system.factor(self.pick(gaps.iter().copied(), picked).t(), -1.0, |_| 1.0);
            solve(&system.entries, fills.as_chunks_mut().0);
            return gaps.iter().zip(fills).for_each(|(&column, fill)| row[column] = fill);
        }
        let starts = std::iter::once(0).chain(gaps.iter().map(|gap| gap + 1));
        let seen = starts.zip(gaps.iter().copied().chain([row.len()])).flat_map(|(a, b)| a..b);
        let loss = if can_subtract && 2 * gaps.len() < row.len() {
            system.factor(self.pick(gaps.iter().copied(), picked), -1.0, |_| 1.0)
        } else {
            system.factor(self.pick(seen.clone(), picked), 1.0, |j| self.ratios[j])
        };
        if loss < SOUND {
            solve(&system.entries, sums.as_chunks_mut().0);
        } else {
            self.fit_by_rotations(row, &seen.collect::<Vec<_>>(), sums);
        }
        gaps.iter().for_each(|&column| row[column] = along(column, sums));
    }

    /// Solves the second system of [`Self::fill`] without forming it.
    fn fit_by_rotations(&self, row: &[f64], seen: &[usize], solution: &mut [f64]) {
        let ridge: Vec<f64> = self.ratios.iter().map(|ratio| ratio.sqrt().max(1e-150)).collect();
        let mut system = vec![[0.0]; triangle(ridge.len() + 1)];
        least_squares(&mut system, &ridge, seen.len(), |index, equation| {
            let entries = self.axes.row(seen[index]).into_iter().chain([&row[seen[index]]]);
            equation.iter_mut().zip(entries).for_each(|(out, entry)| *out = [*entry]);
        });
        solution.copy_from_slice(&system.as_flattened()[triangle(ridge.len())..][..ridge.len()]);
    }

    /// These rows of `U`.
    fn pick<'a>(
        &self,
        columns: impl Iterator<Item = usize>,
        picked: &'a mut Vec<f64>,
    ) -> ArrayView2<'a, f64> {
        let (count, axes) = (self.ratios.len(), self.axes.as_slice().expect("row-major"));
        picked.clear();
        columns.for_each(|column| picked.extend_from_slice(&axes[column * count..][..count]));
        ArrayView2::from_shape((picked.len() / count, count), picked).expect("whole rows")
    }
}

/// Buffers that the rows of a tile share.
#[derive(Default)]
struct Scratch {
    picked: Vec<f64>,
    system: System,
}

#[derive(Default)]
struct System {
    gram: Vec<f64>,
    entries: Vec<[f64; 1]>,
}

impl System {
    /// Factors `sign·aᵀa + diagonal`, and returns the cancellation in that.
    fn factor(&mut self, a: ArrayView2<f64>, sign: f64, diagonal: impl Fn(usize) -> f64) -> f64 {
        let order = a.ncols();
        self.gram.resize(order * order, 0.0);
        let gram = ArrayViewMut2::from_shape((order, order), &mut self.gram).expect("a square");
        multiply(a.t(), a, gram, Update::Assign, &mut Ahead::default());
        self.entries.clear();
        for (i, row) in self.gram.chunks_exact(order).enumerate() {
            self.entries.extend(row[..=i].iter().map(|entry| [sign * entry]));
            self.entries[triangle(i) + i][0] += diagonal(i);
        }
        factor(&mut self.entries, order)
    }
}

pub(super) fn serial_product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    multiply(a, b, product.view_mut(), Update::Assign, &mut Ahead::default());
    product
}

/// Some rows, centred and scaled, with their gaps filled.
struct Filled {
    rows: Range<usize>,
    cells: Array2<f64>,
    /// The row and the column of each gap.
    gaps: Vec<(usize, usize)>,
}

/// Sets each NaN to zero, and returns their places in order. No branch depends on a cell.
fn take_gaps(cells: &mut Array2<f64>) -> Vec<(usize, usize)> {
    let count = cells.fold(0, |count, cell| count + usize::from(cell.is_nan()));
    let (mut gaps, mut len) = (vec![(0, 0); count + 1], 0);
    for (row, cells) in cells.rows().into_iter().enumerate() {
        for (column, cell) in cells.to_slice().expect("row-major").iter().enumerate() {
            gaps[len] = (row, column);
            len += usize::from(cell.is_nan());
        }
    }
    gaps.truncate(count);
    gaps.iter().for_each(|&at| cells[at] = 0.0);
    gaps
}

impl Model {
    /// Visits the rows a tile at a time, with the rows of `out` that belong to them.
    fn sweep_filled<T: Real>(
        &self,
        batch: &Batch,
        mut out: ArrayViewMut2<T>,
        visit: impl Fn(Filled, ArrayViewMut2<T>) + Sync,
    ) -> Result<()> {
        let (count, width) = self.shape();
        batch.require_width(width, "the fitted space")?;
        let (conditional, affine) = (Conditional::new(self), Affine::new(&self.scaling()));
        let flops = 20.0 * out.nrows() as f64 * width as f64 * (count + 4) as f64;
        let step = (16_384 / width).clamp(8, 256);
        let mut tiles: Vec<_> = out.axis_chunks_iter_mut(Axis(0), step).collect();
        let fill_tile = |index: usize, out: &mut ArrayViewMut2<T>| {
            let rows = index * step..index * step + out.nrows();
            let mut cells = Array2::<f64>::zeros((rows.len(), width));
            batch.read(rows.clone(), 0..width, affine.whole(), cells.view_mut());
            if cells.fold(false, |found, cell| found | cell.is_infinite()) {
                return Err(infinite_cell(batch, rows));
            }
            let gaps = take_gaps(&mut cells);
            if !gaps.is_empty() && !conditional.ratios.is_empty() {
                let mut sums = serial_product(cells.view(), conditional.axes.view());
                let (mut scratch, mut columns) = (Scratch::default(), Vec::new());
                for of_row in gaps.chunk_by(|a, b| a.0 == b.0) {
                    if count > 32 {
                        pool::checkpoint()?;
                    }
                    columns.clear();
                    columns.extend(of_row.iter().map(|gap| gap.1));
                    let [row, sums] = [&mut cells, &mut sums]
                        .map(|all| all.row_mut(of_row[0].0).into_slice().expect("row-major"));
                    conditional.fill(row, &columns, sums, &mut scratch);
                }
            }
            visit(Filled { rows, cells, gaps }, out.view_mut());
            Ok(())
        };
        pool::parallel(flops, || pool::for_each(&mut tiles, fill_tile))
    }

    /// Maps a centred and scaled cell back to the units of its column.
    fn restore(&self, column: usize, cell: f64) -> f64 {
        let parts = self.parts();
        let scale = parts.scale.as_ref().map_or(1.0, |scale| scale[column]);
        parts.mean[column] + (cell * scale + parts.mean_low[column])
    }

    /// Copies the rows to `out`, with each NaN replaced by its mean given the rest of its row.
    pub fn impute<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let width = self.shape().1;
        let identity = Affine::<T>::identity(width);
        self.sweep_filled(batch, out, |Filled { rows, cells, gaps }, mut out| {
            batch.read(rows, 0..width, identity.whole(), out.view_mut());
            gaps.into_iter().for_each(|at| out[at] = T::of(self.restore(at.1, cells[at])));
        })
    }

    /// The scores of rows that may have gaps, whitened if the model is.
    pub fn filled_coordinates<T: Real>(&self, batch: &Batch, out: ArrayViewMut2<T>) -> Result<()> {
        let axes = to_standard(self.projection().scoring_axes());
        self.sweep_filled(batch, out, |filled, mut out| {
            let scores = serial_product(filled.cells.view(), axes.view());
            out.zip_mut_with(&scores, |out, &score| *out = T::of(score));
        })
    }

    /// The reconstructions of rows that may have gaps, in the original units.
    pub fn filled_closest_points<T: Real>(
        &self,
        batch: &Batch,
        out: ArrayViewMut2<T>,
    ) -> Result<()> {
        let project = self.projector();
        self.sweep_filled(batch, out, |filled, out| {
            Zip::indexed(out)
                .and(&project(&filled.cells))
                .for_each(|at, out, &cell| *out = T::of(self.restore(at.1, cell)));
        })
    }

    /// The squared errors of rows that may have gaps, summed over their observed cells.
    pub fn filled_errors<T: Real>(&self, batch: &Batch, out: ArrayViewMut1<T>) -> Result<()> {
        let project = self.projector();
        self.sweep_filled(batch, out.insert_axis(Axis(1)), |filled, mut out| {
            let mut residuals = project(&filled.cells) - &filled.cells;
            filled.gaps.into_iter().for_each(|at| residuals[at] = 0.0);
            for (out, residual) in out.iter_mut().zip(residuals.rows()) {
                *out = T::of(residual.dot(&residual));
            }
        })
    }

    fn projector(&self) -> impl Fn(&Array2<f64>) -> Array2<f64> + Sync + '_ {
        let basis = &self.parts().components;
        let axes = to_standard(basis.t());
        move |cells| serial_product(serial_product(cells.view(), axes.view()).view(), basis.view())
    }
}

/// The error for rows in which an infinity has shown up. It names the cell, and overlooks gaps.
pub(super) fn infinite_cell(batch: &Batch, rows: Range<usize>) -> crate::Error {
    let width = batch.shape().1;
    let (identity, mut cells) = (Affine::identity(width), Array2::<f64>::zeros((1, width)));
    for row in rows.filter(|&row| batch.weights().is_none_or(|weights| weights[row] > 0.0)) {
        batch.read(row..row + 1, 0..width, identity.whole(), cells.view_mut());
        if let Some(column) = cells.iter().position(|cell| cell.is_infinite()) {
            return batch.bad_cell(row, column, cells[[0, column]]);
        }
    }
    crate::Error::Invalid("the input's values overflow float64 once centred; rescale it".into())
}
