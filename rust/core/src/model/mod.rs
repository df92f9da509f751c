//! The fitted model.

mod finish;
mod occupied;
mod probabilistic;

use std::sync::OnceLock;

use ndarray::{Array1, Array2, Axis, s};
use serde::{Deserialize, Serialize};

pub use finish::fix_signs;
pub(crate) use probabilistic::minka_evidence;

use crate::data::{NEAR, Scaling};
use crate::error::require;
use crate::linalg::product;
use crate::options::require_vector;
use crate::real::norm;
use crate::{Precision, Projection, Report, Result, Subspace, memory};

/// All that a model consists of. Sizes are kept as norms, whose squares could overflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parts {
    /// The centre is `mean + mean_low`. Length d.
    pub mean: Vec<f64>,
    /// What one double cannot hold of the centre. Length d.
    pub mean_low: Vec<f64>,
    /// What the centred columns are divided by. Length d.
    pub scale: Option<Vec<f64>>,
    /// One unit direction in each row: k × d.
    pub components: Array2<f64>,
    /// Of the centred, scaled and weighted rows, in descending order. Length k.
    pub singular_values: Vec<f64>,
    /// The norm of each column of those rows, which its correlations need. Length d.
    pub column_norms: Vec<f64>,
    /// The Frobenius norm of those rows.
    pub total_norm: f64,
    /// The Frobenius norm of what the components leave of them.
    pub discarded_norm: f64,
    /// A squared norm over this is a variance.
    pub divisor: f64,
    /// The sum of the rows' weights, unless the model came from a covariance matrix.
    pub n_samples: Option<f64>,
    /// Whether scores have unit variance.
    pub whiten: bool,
    /// Whether incomplete rows are filled in, instead of refused.
    pub fills_gaps: bool,
    /// The precision of the rows, and so of the results.
    pub precision: Precision,
    /// How it was computed.
    pub report: Report,
}

/// Principal components. A model never changes, and threads can share one.
pub struct Model {
    parts: Parts,
    projection: OnceLock<Projection>,
}

impl Model {
    /// Checks that the parts fit together, as those of a saved model must.
    pub fn from_parts(parts: Parts) -> Result<Self> {
        let (count, width) = parts.components.dim();
        require!(
            width > 0 && count <= width,
            "{count} components of {width} columns are not a model"
        );
        require_vector("mean", &parts.mean, width)?;
        require_vector("mean_low", &parts.mean_low, width)?;
        require_vector("column_norms", &parts.column_norms, width)?;
        if let Some(scale) = &parts.scale {
            require_vector("scale", scale, width)?;
            require!(
                scale.iter().all(|&scale| scale > 0.0 && scale.recip().is_finite()),
                "scale must be positive"
            );
        }
        let values = &parts.singular_values;
        require!(
            values.len() == count,
            "there are {} singular values for {count} components",
            values.len()
        );
        let sizes =
            [parts.total_norm, parts.discarded_norm, parts.divisor, parts.n_samples.unwrap_or(1.0)];
        require!(
            values.iter().chain(&sizes).all(|size| size.is_finite() && *size >= 0.0)
                && parts.divisor > 0.0,
            "singular values, norms and counts must be finite and non-negative"
        );
        require!(
            values.is_sorted_by(|a, b| a >= b),
            "the singular values are not in descending order"
        );
        let whole = norm(values.iter().copied().chain([parts.discarded_norm]));
        require!(
            (whole - parts.total_norm).abs() <= 1e-2 * parts.total_norm,
            "the kept and discarded variance do not add up to the total"
        );
        memory::ensure_copies(3.0, (count, count))?;
        let excess =
            product(parts.components.view(), parts.components.t())? - Array2::<f64>::eye(count);
        require!(
            excess.iter().all(|excess| excess.abs() <= 1e-5),
            "the components are not orthonormal"
        );
        Ok(Self::of(parts))
    }

    pub(crate) fn of(parts: Parts) -> Self {
        Self { parts, projection: OnceLock::new() }
    }

    /// All that the model consists of.
    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    pub(crate) fn into_parts(self) -> Parts {
        self.parts
    }

    /// The number of components, and the number of columns.
    pub fn shape(&self) -> (usize, usize) {
        self.parts.components.dim()
    }

    /// Maps cells to the centred and scaled space.
    pub fn scaling(&self) -> Scaling {
        let mut scaling = Scaling::about(self.parts.mean.clone(), self.parts.mean_low.clone());
        scaling
            .factor
            .iter_mut()
            .zip(self.parts.scale.iter().flatten())
            .for_each(|(factor, scale)| *factor = scale.recip());
        scaling
    }

    /// Transforms rows, reconstructs them and measures their errors.
    pub fn projection(&self) -> &Projection {
        self.projection.get_or_init(|| {
            let deviations = self.parts.whiten.then(|| self.deviations());
            let mut scaling = self.scaling();
            let mut columns =
                scaling.origin.iter().zip(&scaling.factor).zip(&self.parts.column_norms);
            let reach = NEAR / self.parts.divisor.sqrt();
            // Every column must pass, or a component made of small ones would lose its digits.
            scaling.is_near =
                columns.all(|((mean, factor), norm)| (mean * factor).abs() <= reach * norm);
            Projection::new(scaling, self.parts.components.clone(), deviations)
        })
    }

    fn deviation(&self, norm: f64) -> f64 {
        norm / self.parts.divisor.sqrt()
    }

    /// The standard deviation along each component.
    pub fn deviations(&self) -> Vec<f64> {
        self.parts.singular_values.iter().map(|&value| self.deviation(value)).collect()
    }

    /// The variance along each component.
    pub fn explained_variance(&self) -> Vec<f64> {
        self.deviations().iter().map(|deviation| deviation * deviation).collect()
    }

    /// Each component's share of the total variance.
    pub fn explained_variance_ratio(&self) -> Vec<f64> {
        let ratio = |&value: &f64| {
            if value > 0.0 { (value / self.parts.total_norm).powi(2).min(1.0) } else { 0.0 }
        };
        self.parts.singular_values.iter().map(ratio).collect()
    }

    /// The variance of all columns together.
    pub fn total_variance(&self) -> f64 {
        self.deviation(self.parts.total_norm).powi(2)
    }

    /// The variance that the components leave.
    pub fn discarded_variance(&self) -> f64 {
        self.deviation(self.parts.discarded_norm).powi(2)
    }

    /// The standard deviation in each of the d − k directions that are left.
    pub fn noise_deviation(&self) -> f64 {
        let (count, width) = self.shape();
        self.deviation(self.parts.discarded_norm) / ((width - count).max(1) as f64).sqrt()
    }

    /// The directions times their standard deviations: k × d.
    pub fn loadings(&self) -> Array2<f64> {
        &self.parts.components * &Array1::from(self.deviations()).insert_axis(Axis(1))
    }

    /// The span of the components, in the space of the scaled columns.
    pub fn subspace(&self) -> Subspace {
        let Parts { mean, mean_low, scale, components, .. } = &self.parts;
        let scaled = |values: &[f64]| {
            scale.as_ref().map_or(values.to_vec(), |scale| {
                values.iter().zip(scale).map(|(value, scale)| value / scale).collect()
            })
        };
        Subspace::of_orthonormal(components.clone(), Scaling::about(scaled(mean), scaled(mean_low)))
    }

    /// The model of the first `count` components.
    pub fn truncate(&self, count: usize) -> Result<Self> {
        memory::ensure_copies(2.2, self.shape())?;
        let mut parts = self.parts.clone();
        require!(
            count <= self.shape().0,
            "k must be between 0 and the model's {} components, not {count}",
            self.shape().0
        );
        parts.discarded_norm =
            norm(parts.singular_values.split_off(count).into_iter().chain([parts.discarded_norm]));
        parts.components = parts.components.slice(s![..count, ..]).to_owned();
        Ok(Self::of(parts))
    }

    /// The same model, with each direction on the side of the reference's direction of that rank.
    pub fn align(&self, reference: ndarray::ArrayView2<f64>) -> Result<Self> {
        let (width, other) = (self.shape().1, reference.ncols());
        require!(width == other, "the reference has {other} columns, but the model has {width}");
        memory::ensure_copies(1.2, self.shape())?;
        let mut parts = self.parts.clone();
        for (mut own, other) in parts.components.rows_mut().into_iter().zip(reference.rows()) {
            if own.dot(&other) < 0.0 {
                own.mapv_inplace(|entry| 0.0 - entry);
            }
        }
        Ok(Self::of(parts))
    }
}
