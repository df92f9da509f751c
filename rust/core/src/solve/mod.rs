//! The three routes to a spectrum, and the plan that picks among them.

mod discarded;
mod drive;
mod frame;
mod goal;
mod gram;
mod krylov;
mod lanczos;
mod operator;
mod plan;
mod polish;
mod rough;
mod stable;
mod support;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

pub(crate) use drive::{Solution, solve, solve_moments};
pub(crate) use frame::Frame;
pub(crate) use goal::{Goal, ingredients};

use crate::linalg::product;
use crate::{Result, Solver};

/// Singular values in descending order, with their vectors in columns.
///
/// There may be more than were wanted. If there are fewer, the rest are zero.
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Array2<f64>,
    /// Whether every singular value is here, and accurate.
    pub is_whole: bool,
}

impl Spectrum {
    fn from_squares(squares: &[f64], vectors: Array2<f64>) -> Self {
        Self {
            values: squares.iter().map(|square| square.max(0.0).sqrt()).collect(),
            vectors,
            is_whole: false,
        }
    }

    /// Replaces pairs from `first` on by better ones, whose vectors are in their coordinates. If
    /// those are fewer, it ends with them.
    fn refine(&mut self, first: usize, better: Self) -> Result<()> {
        let (span, count) = better.vectors.dim();
        let turned =
            product(self.vectors.slice(s![.., first..first + span]), better.vectors.view())?;
        self.vectors.slice_mut(s![.., first..first + count]).assign(&turned);
        if count < span {
            self.values.truncate(first + count);
            self.vectors.slice_collapse(s![.., ..first + count]);
        }
        // A tie across `first` could otherwise end up out of order.
        let above = self.values[..first].last().copied().unwrap_or(f64::INFINITY);
        for (value, better) in self.values[first..].iter_mut().zip(better.values) {
            *value = better.min(above);
        }
        Ok(())
    }
}

/// How a model was computed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The route that gave the result.
    pub solver: Solver,
    /// Why the plan took it, and each escalation on the way.
    pub reason: String,
    /// How often the rows were read.
    pub sweeps: usize,
    /// The largest `‖Cv − λv‖ / λ₁`: measured by Lanczos, and estimated for the direct routes.
    pub residual: f64,
    /// About how many bytes the solver held.
    pub workspace: usize,
}

impl Report {
    fn escalate(&mut self, solver: Solver, why: &str) {
        self.solver = solver;
        self.reason = format!("{}; {why}", self.reason);
    }
}
