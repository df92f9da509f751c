//! One pass over a batch, shared among the threads.

use std::ops::Range;

use super::{Moments, SAFE, dense, safe_unit, sparse};
use crate::data::{Batch, FLOPS_PER_CELL, Implicit, Scaling};
use crate::error::require;
use crate::linalg::{SHORT, scatter_share, vectorised};
use crate::{Error, Precision, Result, memory, pool, with_real};

impl Moments {
    /// The moments of one batch: the `whole` scatter, or only its diagonal. Tiles are multiplied in
    /// `precision` where its range allows.
    pub fn scan(batch: &Batch, whole: bool, precision: Precision) -> Result<Self> {
        let (rows, width) = batch.shape();
        require!(width > 0, "the input has no columns");
        let size = width as f64 * if whole { 2.0 * width as f64 } else { 24.0 };
        memory::ensure(size, || format!("the moments of {width} columns"))?;
        if rows == 0 {
            return Ok(Self::empty(width));
        }
        let tile_cost = rows as f64
            * (width + 8) as f64
            * (if whole { width as f64 } else { 0.0 } + 8.0 * pool::FLOPS_PER_BYTE);
        let moments = match batch.sparse() {
            Some(matrix) if !whole || matrix.pair_cost() < tile_cost => {
                let shares = matrix.shares((1 << 16).max(32 * width));
                let part = |share: usize| {
                    in_range(
                        batch,
                        shares[share].clone(),
                        Precision::Double,
                        0..width,
                        |rows, unit, _| Ok(sparse::scan(batch, matrix, rows, unit)),
                    )
                };
                let cost = 4.0 * FLOPS_PER_CELL * matrix.stored() as f64;
                let mut moments =
                    pool::parallel(cost, || pool::reduce(shares.len(), part, Self::pooled))?;
                if whole {
                    let mut scaling = Scaling::about(moments.mean.clone(), moments.low.clone());
                    scaling.factor = (0..width)
                        .map(|j| if moments.squares[j] > 0.0 { moments.unit[j] } else { 0.0 })
                        .collect();
                    moments.keep_scatter(
                        Implicit::new(matrix, &scaling, batch.weights(), Implicit::GRAM_LOSS)?
                            .gram()?,
                    );
                }
                Ok(moments)
            }
            _ if whole => pool::parallel(tile_cost, || {
                if let Some(moments) = super::integer::scan(batch)? {
                    return Ok(moments);
                }
                // With very few columns `f32` products are no faster.
                let precision = if width < SHORT { Precision::Double } else { precision };
                // Columns that are contiguous already need no turning, which suits more of them.
                let row_bytes = width * with_real!(precision, T => size_of::<T>());
                let is_narrow = width < SHORT || (batch.by_columns() && row_bytes <= 800);
                let scan = |rows, unit: &[f64], precision| match is_narrow {
                    true => with_real!(precision, T => dense::scan_narrow::<T>(batch, rows, unit)),
                    false => with_real!(precision, T => dense::scan_whole::<T>(batch, rows, unit)),
                };
                pool::reduce_shares(
                    rows,
                    scatter_share::<f64>(rows, width),
                    |rows| in_range(batch, rows, precision, 0..width, scan),
                    Self::pooled,
                )
            }),
            _ => pool::parallel(tile_cost, || {
                let strip = |columns: Range<usize>| {
                    let scan = |rows, unit: &[f64], precision| with_real!(precision, T => dense::scan_diagonal::<T>(batch, rows, columns.clone(), unit));
                    let part = |rows| in_range(batch, rows, precision, columns.clone(), scan);
                    let least = if batch.by_columns() {
                        2048
                    } else {
                        ((1 << 20) / columns.len()).min(2048)
                    };
                    pool::reduce_shares(rows, pool::share(rows, 64, least), part, Self::pooled)
                };
                // Long rows are read faster, but contiguous columns gain nothing from company.
                let most = if batch.by_columns() { 128 } else { 2048 };
                let step = width.div_ceil(width.div_ceil(most)).next_multiple_of(16);
                let mut strips = vec![Self::default(); width.div_ceil(step)];
                pool::for_each(&mut strips, |index, moments| {
                    *moments = strip(index * step..width.min((index + 1) * step))?;
                    Ok(())
                })?;
                Ok(Self::side_by_side(&strips))
            }),
        };
        // A strip names the first bad cell of its own rows, which need not be the first of all.
        if let Err(Error::NotFinite { .. }) = moments {
            batch.require_finite(0..rows)?;
        }
        moments
    }

    /// The time that a product of tiles takes over that in `f64`, if they would hold integers.
    pub(crate) fn integer_tile_time(batch: &Batch) -> Option<f64> {
        let cells = super::integer::cells_per_lane(batch);
        (cells > 0).then(|| 0.6 / cells as f64)
    }

    pub(super) fn keep_scatter(&mut self, scatter: ndarray::Array2<f64>) {
        self.squares.iter_mut().zip(scatter.diag()).for_each(|(square, entry)| *square = *entry);
        self.scatter = Some(scatter);
    }

    /// Joins the moments of strips of the same rows, of which there is at least one.
    pub(super) fn side_by_side(strips: &[Self]) -> Self {
        let joined =
            |part: fn(&Self) -> &[f64]| strips.iter().map(part).collect::<Vec<_>>().concat();
        Self {
            mean: joined(|strip| &strip.mean),
            low: joined(|strip| &strip.low),
            peak: joined(|strip| &strip.peak),
            unit: joined(|strip| &strip.unit),
            squares: joined(|strip| &strip.squares),
            scatter: None,
            ..strips[0]
        }
    }
}

/// Scans as if the data were ordinary, and again in more precision or other units if it was not.
fn in_range(
    batch: &Batch,
    rows: Range<usize>,
    precision: Precision,
    columns: Range<usize>,
    scan: impl Fn(Range<usize>, &[f64], Precision) -> Result<Moments>,
) -> Result<Moments> {
    let ones = vec![1.0; columns.len()];
    let moments = scan(rows.clone(), &ones, precision)?;
    let finite = moments.mean.iter().fold(true, |finite, mean| finite & mean.is_finite());
    if !finite {
        batch.require_finite(rows.clone())?;
    }
    let all_within = |low: f64, high: f64| {
        let is_within = |peak: f64| (peak == 0.0) | ((peak >= low) & (peak < high));
        vectorised(
            #[inline(always)]
            || moments.peak.iter().fold(finite, |all, peak| all & is_within(*peak)),
        )
    };
    if precision == Precision::Single && !all_within(1e-12, 1e12) {
        return in_range(batch, rows, Precision::Double, columns, scan);
    }
    if all_within(SAFE.start, SAFE.end) {
        return Ok(moments);
    }
    require!(
        all_within(0.0, 1e300f64.next_up()),
        "the input has values that spread beyond the limit of 1e300; rescale it"
    );
    let unit: Vec<f64> = moments.peak.iter().map(|&peak| safe_unit(peak)).collect();
    Ok(Moments { peak: moments.peak, ..scan(rows, &unit, precision)? })
}
