//! The centre and scale of a fit, from its moments and options.

use crate::data::{NEAR, Scaling};
use crate::error::require;
use crate::linalg::vectorised;
use crate::real::{norm, unit_for};
use crate::{Adjust, Moments, Options, Result};

/// Solvers work on `A = gain·√weights·(X − centre) / scale`, whose largest column has a norm near 1.
pub(crate) struct Frame {
    /// Gives `A`, with the factor of a constant column set to zero.
    pub scaling: Scaling,
    pub scale: Option<Vec<f64>>,
    pub gain: f64,
    /// The norms of the columns of `A`, and of all of it.
    pub norms: Vec<f64>,
    pub total: f64,
    pub count: f64,
    pub divisor: f64,
    /// The most components that a model can have, and the most that can be non-zero.
    pub most: usize,
    pub max_rank: usize,
}

impl Frame {
    /// Also moves the moments to the chosen centre.
    pub fn new(moments: &mut Moments, options: &Options) -> Result<Self> {
        let (rows, width, divisor) =
            (moments.rows(), moments.width(), moments.divisor(options.ddof)?);
        options.check(rows, width)?;
        match &options.centre {
            Adjust::Fitted => {}
            Adjust::No => moments.recentre(&vec![0.0; width]),
            Adjust::Given(centre) => moments.recentre(centre),
        }
        let mut norms = moments.norms();
        let scale: Option<Vec<f64>> = match &options.scale {
            Adjust::No => None,
            Adjust::Fitted => Some(
                norms
                    .iter()
                    .map(|&norm| if norm > 0.0 { norm / divisor.sqrt() } else { 1.0 })
                    .collect(),
            ),
            Adjust::Given(scale) => Some(scale.clone()),
        };
        for (norm, scale) in norms.iter_mut().zip(scale.iter().flatten()) {
            *norm /= scale;
        }
        // Sizes are in the order of their bits, whose comparison vectorises.
        let largest = f64::from_bits(vectorised(
            #[inline(always)]
            || norms.iter().fold(0, |top, norm| norm.abs().to_bits().max(top)),
        ));
        let (gain, typical_weight) = (unit_for(largest), moments.count() / rows as f64);
        let common = gain * typical_weight.sqrt();
        let mut factor: Vec<f64> =
            norms.iter().map(|&norm| if norm > 0.0 { common } else { 0.0 }).collect();
        for (factor, scale) in factor.iter_mut().zip(scale.iter().flatten()) {
            *factor /= scale;
        }
        norms.iter_mut().for_each(|norm| *norm *= gain);
        let total = norm(norms.iter().copied());
        require!(
            (total / gain).is_finite()
                && factor.iter().fold(true, |finite, factor| finite & factor.is_finite()),
            "the input's values lie outside the limits of 1e-300 to 1e300; rescale it"
        );
        let (mean, low) = moments.mean();
        let offset = norm(mean.iter().zip(&factor).map(|(mean, factor)| mean * factor));
        let is_near = offset * (rows as f64).sqrt() <= NEAR * total;
        let (origin, low) = (mean.to_vec(), low.to_vec());
        let scaling = Scaling { origin, low, factor, typical_weight, is_near };
        let max_rank = width.min(rows - usize::from(options.centre == Adjust::Fitted));
        Ok(Self {
            scaling,
            scale,
            gain,
            norms,
            total,
            count: moments.count(),
            divisor,
            most: width.min(rows),
            max_rank,
        })
    }

    /// The factors that turn the moments' scatter into `AᵀA`.
    pub fn scatter_factors(&self) -> Vec<f64> {
        self.scaling
            .factor
            .iter()
            .map(|factor| factor / self.scaling.typical_weight.sqrt())
            .collect()
    }
}
