//! Count, mean and centred scatter: exact, and mergeable in any order.

mod covariance;
mod dense;
mod integer;
mod moving;
mod running;
mod scan;
mod sparse;

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

pub(crate) use moving::translate;

use crate::data::Batch;
use crate::error::require;
use crate::linalg::{mirror_upper, rescale, vectorised};
use crate::real::{two_sum, unit_for};
use crate::{Error, Precision, Result};

/// The moments of some rows, in `f64`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    /// The sum of the weights.
    weight: f64,
    /// Rows with a positive weight.
    rows: usize,
    /// The mean is `mean + low`: one double cannot place it finely enough beside a large offset.
    mean: Vec<f64>,
    low: Vec<f64>,
    /// About the largest deviation in each column.
    peak: Vec<f64>,
    /// The power of two that a column's deviations are multiplied by, so that squares stay in range.
    unit: Vec<f64>,
    /// The diagonal of the scatter.
    squares: Vec<f64>,
    /// The upper triangle of the scatter, unless only the diagonal is kept.
    scatter: Option<Array2<f64>>,
}

impl Moments {
    /// The most columns whose whole scatter a stream keeps: 2 GiB.
    pub const MAX_WIDTH: usize = 16_384;

    fn empty(width: usize) -> Self {
        let zeros = vec![0.0; width];
        let (mean, low, peak) = (zeros.clone(), zeros.clone(), zeros.clone());
        Self { mean, low, peak, unit: vec![1.0; width], squares: zeros, ..Self::default() }
    }

    /// Adds a batch. After an error nothing has changed.
    pub fn update(&mut self, batch: &Batch) -> Result<()> {
        self.merge(Self::of_batch(batch, self.width())?)
    }

    /// Refuses a stream that has too many columns.
    pub fn require_narrow(width: usize) -> Result<()> {
        require!(
            width <= Self::MAX_WIDTH,
            "Moments keeps a d × d matrix and takes at most {} columns, not {width}; use Tracker, or give pca rows it can read again",
            Self::MAX_WIDTH
        );
        Ok(())
    }

    /// The moments of a batch for a stream of this width, which is 0 before its first batch.
    pub fn of_batch(batch: &Batch, stream_width: usize) -> Result<Self> {
        let width = batch.shape().1;
        Self::require_narrow(width)?;
        if stream_width > 0 {
            batch.require_width(stream_width, "the stream")?;
        }
        Self::scan(batch, true, Precision::Double)
    }

    /// Adds the rows behind `other`. After an error nothing has changed.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let (width, other_width) = (self.width(), other.width());
        require!(
            width == other_width || width == 0 || other_width == 0,
            "cannot merge moments of {width} and of {other_width} columns"
        );
        *self = std::mem::take(self).pooled(other);
        Ok(())
    }

    /// The one merge (Chan, Golub and LeVeque, 1979) that threads, streams and clusters share.
    pub(crate) fn pooled(mut self, mut other: Self) -> Self {
        if other.weight == 0.0 && self.width() > 0 {
            return self;
        }
        if self.weight == 0.0 {
            return other;
        }
        let mut gap = vec![0.0; self.width()];
        pool_means(
            (&mut self.mean, &mut self.low, self.weight),
            (&other.mean, &other.low, other.weight),
            &mut gap,
        );
        self.widen(other.peak.iter().zip(&gap).map(|(peak, gap)| peak.max(gap.abs())));
        other.widen(self.peak.iter().copied());
        self.squares.iter_mut().zip(&other.squares).for_each(|(sum, part)| *sum += part);
        self.scatter = self.scatter.zip(other.scatter).map(|(sum, part)| sum + part);
        self.add_outer(gap, self.weight * (other.weight / (self.weight + other.weight)));
        self.weight += other.weight;
        self.rows += other.rows;
        self
    }

    /// Measures the scatter about `centre` instead, which then stands in for the mean.
    pub(crate) fn recentre(&mut self, centre: &[f64]) {
        let gap: Vec<f64> =
            (0..self.width()).map(|j| self.mean[j] - centre[j] + self.low[j]).collect();
        self.widen(gap.iter().map(|gap| gap.abs()));
        self.add_outer(gap, self.weight);
        self.mean.copy_from_slice(centre);
        self.low.fill(0.0);
    }

    /// Raises the peaks, and changes units where that needs it.
    fn widen(&mut self, peaks: impl Iterator<Item = f64>) {
        for (column, peak) in peaks.enumerate() {
            let before = self.peak[column];
            self.peak[column] = before.max(peak);
            let unit = safe_unit(self.peak[column]);
            if unit == self.unit[column] {
                continue;
            }
            let change = if before > 0.0 { unit / self.unit[column] } else { 0.0 };
            self.unit[column] = unit;
            self.squares[column] = self.squares[column] * change * change;
            if let Some(scatter) = &mut self.scatter {
                [0, 1].map(Axis).into_iter().for_each(|axis| {
                    scatter.index_axis_mut(axis, column).mapv_inplace(|entry| entry * change)
                });
            }
        }
    }

    fn add_outer(&mut self, mut gap: Vec<f64>, weight: f64) {
        let root = weight.sqrt();
        gap.iter_mut().zip(&self.unit).for_each(|(gap, unit)| *gap = *gap * unit * root);
        self.squares.iter_mut().zip(&gap).for_each(|(square, gap)| *square += gap * gap);
        let Some(scatter) = &mut self.scatter else { return };
        let rows = scatter.as_slice_mut().expect("row-major").chunks_exact_mut(gap.len());
        vectorised(
            #[inline(always)]
            || {
                for (i, row) in rows.enumerate() {
                    let first = gap[i];
                    row[i..]
                        .iter_mut()
                        .zip(&gap[i..])
                        .for_each(|(entry, second)| *entry += first * second);
                }
            },
        );
    }

    /// The number of columns, or 0 before the first batch.
    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// The sum of the weights.
    pub fn count(&self) -> f64 {
        self.weight
    }

    /// The number of rows with a positive weight.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The mean, as a rounded part and the rest.
    pub fn mean(&self) -> (&[f64], &[f64]) {
        (&self.mean, &self.low)
    }

    /// The root of each column's sum of squared deviations.
    pub fn norms(&self) -> Vec<f64> {
        let mut norms = self.squares.clone();
        vectorised(
            #[inline(always)]
            || {
                norms
                    .iter_mut()
                    .zip(&self.unit)
                    .for_each(|(norm, unit)| *norm = norm.max(0.0).sqrt() / unit)
            },
        );
        norms
    }

    /// What a variance divides by.
    pub fn divisor(&self, ddof: f64) -> Result<f64> {
        let count = self.weight;
        require!(ddof.is_finite() && ddof >= 0.0, "ddof must be a non-negative number, not {ddof}");
        require!(
            self.rows > 0,
            "there are no rows: the input is empty, or every row was dropped or has zero weight"
        );
        require!(
            count >= 1e-80,
            "the weights sum to {count:e}, below the limit of 1e-80; rescale them"
        );
        if count - ddof > 1e-6 * count {
            return Ok(count - ddof);
        }
        Err(Error::Invalid(if count == self.rows as f64 {
            format!("{count} row(s) are too few for ddof={ddof}; add rows, or pass ddof=0")
        } else {
            format!(
                "the weights sum to {count}, too little for ddof={ddof}; weights are frequencies, so pass ddof=0 if yours are normalised"
            )
        }))
    }

    /// The covariance matrix.
    pub fn covariance(self, ddof: f64) -> Result<Array2<f64>> {
        let factors = vec![self.divisor(ddof)?.sqrt().recip(); self.width()];
        Ok(self.into_scatter(&factors))
    }

    /// The correlation matrix. A constant column has correlation 0 with every column, itself included.
    pub fn correlation(self) -> Result<Array2<f64>> {
        self.divisor(0.0)?;
        let factors: Vec<f64> =
            self.norms().iter().map(|&norm| if norm > 0.0 { norm.recip() } else { 0.0 }).collect();
        let mut correlation = self.into_scatter(&factors).mapv_into(|entry| entry.clamp(-1.0, 1.0));
        correlation.diag_mut().mapv_inplace(f64::round);
        Ok(correlation)
    }

    /// The whole scatter matrix, after each column has been multiplied by its factor.
    pub(crate) fn into_scatter(self, factors: &[f64]) -> Array2<f64> {
        let factors: Vec<f64> =
            factors.iter().zip(&self.unit).map(|(factor, unit)| factor / unit).collect();
        let mut scatter = self.scatter.expect("the whole scatter was kept");
        rescale(scatter.view_mut(), &factors);
        mirror_upper(scatter.view_mut());
        scatter
    }
}

/// Deviations whose squares are safe.
const SAFE: std::ops::Range<f64> = 1e-90..1e90;

/// 1 wherever squares are safe, so that ordinary data is never rescaled.
fn safe_unit(peak: f64) -> f64 {
    if SAFE.contains(&peak) { 1.0 } else { unit_for(peak) }
}

/// Moves a two-part mean to its weighted average with another, and writes their difference to `gap`.
#[inline(always)]
fn pool_means(own: (&mut [f64], &mut [f64], f64), other: (&[f64], &[f64], f64), gap: &mut [f64]) {
    // Starting from the heavier mean keeps a far, light one from rounding it.
    let from_other = other.2 > own.2;
    let share = if from_other { -own.2 } else { other.2 } / (own.2 + other.2);
    for (((mean, low), (other_mean, other_low)), gap) in
        own.0.iter_mut().zip(own.1).zip(other.0.iter().zip(other.1)).zip(gap)
    {
        *gap = (other_mean - *mean) + (other_low - *low);
        let (start, start_low) = if from_other { (*other_mean, *other_low) } else { (*mean, *low) };
        (*mean, *low) = two_sum(start, start_low + share * *gap);
    }
}
