//! The model as a normal distribution: probabilistic PCA (Tipping and Bishop, 1999).

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2};

use super::Model;
use crate::error::require;
use crate::linalg::{mirror_upper, product};
use crate::{Batch, Projection, Result, memory};

impl Model {
    /// The covariance in the original units: the components' variances, and the noise elsewhere.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        self.covariance_power(1)
    }

    /// The inverse of the covariance.
    pub fn precision(&self) -> Result<Array2<f64>> {
        self.require_full_rank()?;
        self.covariance_power(-1)
    }

    fn covariance_power(&self, power: i32) -> Result<Array2<f64>> {
        let (count, width) = self.shape();
        memory::ensure((width + 3 * count) as f64 * width as f64, || {
            format!("a {width} × {width} matrix")
        })?;
        let noise = if count < width { self.noise_deviation().powi(2 * power) } else { 0.0 };
        let excess: Array1<f64> =
            self.deviations().iter().map(|deviation| deviation.powi(2 * power) - noise).collect();
        let scale = self.parts.scale.as_ref().map_or_else(
            || Array1::ones(width),
            |scale| scale.iter().map(|scale| scale.powi(power)).collect(),
        );
        let directions = &self.parts.components * &scale;
        let mut matrix = product((&directions.t() * &excess).view(), directions.view())?;
        matrix.diag_mut().zip_mut_with(&scale, |entry, scale| *entry += noise * scale * scale);
        mirror_upper(matrix.view_mut());
        require!(
            matrix.iter().all(|entry| entry.is_finite()),
            "the matrix overflows float64; rescale the data"
        );
        Ok(matrix)
    }

    fn require_full_rank(&self) -> Result<()> {
        let (count, width) = self.shape();
        require!(
            self.parts.singular_values.iter().all(|&value| value > 0.0)
                && (count == width || self.parts.discarded_norm > 0.0),
            "the model's covariance is singular, because some directions have no variance; keep fewer components than the data's rank"
        );
        Ok(())
    }

    /// The log-density of each row.
    pub fn log_likelihood(&self, batch: &Batch) -> Result<Array1<f64>> {
        self.require_full_rank()?;
        let ((count, width), rows) = (self.shape(), batch.shape().0);
        memory::ensure((rows + 4 * width) as f64 * (count + 2) as f64, || {
            format!("the scores of {rows} rows; pass fewer rows at a time")
        })?;
        // In units of the noise, so that no square overflows.
        let unit = if count < width { self.noise_deviation() } else { 1.0 };
        let (mut scaling, deviations) = (self.scaling(), self.deviations());
        let mut log_volume = deviations
            .iter()
            .chain(self.parts.scale.iter().flatten())
            .map(|size| size.ln())
            .sum::<f64>();
        log_volume += (width - count) as f64 * unit.ln() + 0.5 * width as f64 * TAU.ln();
        scaling.factor.iter_mut().for_each(|factor| *factor /= unit);
        let relative = deviations.iter().map(|deviation| deviation / unit).collect();
        let projection = Projection::new(scaling, self.parts.components.clone(), Some(relative));
        let (mut within, mut errors) = (Array1::<f64>::zeros(rows), Array1::<f64>::zeros(rows));
        projection.lengths(batch, within.view_mut())?;
        if count < width {
            projection.errors(batch, errors.view_mut())?;
        }
        Ok((errors + within).mapv_into(|distance| -0.5 * distance - log_volume))
    }

    /// The log-evidence for each rank from 0 to d − 1, by Laplace's approximation (Minka, 2000).
    ///
    /// The model must have all d components.
    pub fn minka_evidence(&self) -> Result<Vec<f64>> {
        let ((count, width), rows) = (self.shape(), self.parts.n_samples);
        require!(
            count == width && rows.is_some(),
            "Minka's rule needs a fit of every component, to at least as many rows as columns"
        );
        Ok(minka_evidence(&self.explained_variance_ratio(), rows.unwrap_or(1.0)))
    }
}

/// The log-evidence for each rank, given every component's share of the variance of `n` samples.
pub(crate) fn minka_evidence(values: &[f64], n: f64) -> Vec<f64> {
    let (width, d) = (values.len(), values.len() as f64);
    // Exact ties and an exact rank would make the evidence infinite.
    let log_gap = |larger: f64, smaller: f64| (larger - smaller).max(f64::EPSILON * larger).ln();
    let floor = (1e-30 * values[0]).max(f64::MIN_POSITIVE);
    let (mut evidence, mut running) = (vec![f64::NEG_INFINITY; width], 0.0);
    // Any n centred rows have rank n − 1, so that is no evidence.
    let is_candidate =
        |&rank: &usize| rank == 0 || (values[rank - 1] > 0.0 && (rank as f64) < n - 1.0);
    for rank in (0..width).take_while(is_candidate) {
        let (kept, left, k) = (&values[..rank], &values[rank..], rank as f64);
        if let Some((&last, earlier)) = kept.split_last() {
            let half = (d - k + 1.0) / 2.0;
            let curvature = left
                .iter()
                .map(|&value| log_gap(last, value))
                .chain(earlier.iter().map(|value| log_gap(last.recip(), value.recip())));
            running += libm::lgamma(half)
                - half * PI.ln()
                - 2f64.ln()
                - 0.5 * n * last.ln()
                - 0.5 * curvature.sum::<f64>();
        }
        let noise = (left.iter().sum::<f64>() / (d - k)).max(floor);
        let curvature: f64 = kept.iter().map(|value| log_gap(noise.recip(), value.recip())).sum();
        let parameters = d * k - k * (k + 1.0) / 2.0 + k;
        evidence[rank] = running - 0.5 * (d - k) * (n * noise.ln() + curvature)
            + 0.5 * parameters * (TAU / n).ln();
    }
    evidence
}
