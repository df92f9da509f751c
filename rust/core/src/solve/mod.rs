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

use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub(crate) use drive::{Solution, solve, solve_moments};
pub(crate) use frame::Frame;
pub(crate) use goal::{Goal, ingredients};

use crate::Solver;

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
