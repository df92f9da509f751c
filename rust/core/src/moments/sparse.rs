//! Means and variances of sparse rows, from the stored cells alone.

use std::ops::Range;

use super::Moments;
use crate::data::{Batch, Sparse};
use crate::real::two_sum;

/// What the stored cells of one column add up to, about `origin`.
#[derive(Clone, Copy, Default)]
struct Totals {
    origin: f64,
    sum: f64,
    weight: f64,
    count: usize,
}

/// The same cells about their column's rough mean, in the column's unit.
#[derive(Clone, Copy)]
struct Deviations {
    mean: f64,
    unit: f64,
    sum: f64,
    square: f64,
    peak: f64,
}

impl Deviations {
    #[inline(always)]
    fn add(&mut self, value: f64, weight: f64) {
        let deviation = (value - self.mean) * self.unit;
        self.sum += weight * deviation;
        self.square += weight * deviation * deviation;
        self.peak = if deviation.abs() > self.peak { deviation.abs() } else { self.peak };
    }
}

/// The corrected two-pass algorithm, with the cells that are not stored added in one step.
pub(super) fn scan(batch: &Batch, matrix: &Sparse, rows: Range<usize>, unit: &[f64]) -> Moments {
    let weight_of = |row: usize| batch.weights().map_or(1.0, |weights| weights[row]);
    let mut moments = Moments::empty(unit.len());
    let mut totals = vec![Totals::default(); unit.len()];
    // About the first row, the mean of a constant column comes out exactly.
    if let Some(first) = rows.clone().find(|&row| weight_of(row) > 0.0) {
        matrix.for_cells(first, |column, value| totals[column].origin = value);
    }
    (moments.weight, moments.rows) = match batch.weights().map(|weights| &weights[rows.clone()]) {
        Some(weights) => {
            (weights.iter().sum(), weights.iter().filter(|&&weight| weight > 0.0).count())
        }
        None => (rows.len() as f64, rows.len()),
    };
    matrix.for_weighted_cells(rows.clone(), batch.weights(), |column, value, weight| {
        let totals = &mut totals[column];
        totals.sum += weight * (value - totals.origin);
        totals.weight += weight;
        totals.count += usize::from(weight > 0.0);
    });
    let whole = moments.weight.max(f64::MIN_POSITIVE);
    let mut deviations: Vec<_> = (totals.iter().zip(unit))
        .map(|(totals, &unit)| {
            let absent = if totals.count == moments.rows {
                0.0
            } else {
                (moments.weight - totals.weight).max(0.0)
            };
            let mean = totals.origin + (totals.sum - absent * totals.origin) / whole;
            let mut deviations = Deviations { mean, unit, sum: 0.0, square: 0.0, peak: 0.0 };
            if absent > 0.0 {
                deviations.add(0.0, absent);
            }
            deviations
        })
        .collect();
    matrix.for_weighted_cells(rows, batch.weights(), |column, value, weight| {
        if weight > 0.0 {
            deviations[column].add(value, weight);
        }
    });
    for (column, Deviations { mean, unit, sum, square, peak }) in deviations.into_iter().enumerate()
    {
        (moments.mean[column], moments.low[column]) = two_sum(mean, sum / whole / unit);
        moments.squares[column] = (square - sum * (sum / whole)).max(0.0);
        (moments.peak[column], moments.unit[column]) = (peak, unit);
    }
    moments
}
