//! The norm of what a model's components leave of the rows.

use ndarray::{Array1, ArrayView2, Axis};

use super::Solution;
use crate::linalg::{Update, product, product_into};
use crate::real::norm;
use crate::{Pass, Precision, Result, Rows, pool};

impl Solution {
    /// What the orthonormal rows of `basis` leave, where they have these singular values.
    ///
    /// It is a difference of totals unless that would cancel. It is then measured: on the Gram
    /// matrix if that has the digits, and else by reading `rows` once more.
    pub fn discarded(
        &mut self,
        basis: ArrayView2<f64>,
        values: &[f64],
        rows: Option<&dyn Rows>,
    ) -> Result<f64> {
        let total = self.frame.total;
        let share = 1.0 - (norm(values.iter().copied()) / total).powi(2);
        let least = self.least_share();
        if share >= least {
            return Ok(total * share.sqrt());
        }
        if let Some(gram) = &self.gram {
            let floor = (least * self.share_outside(basis)).max(1e-12);
            // The share has an error of its own, so it only says whether to try.
            if share + 1e-3 * least >= floor {
                let square = trace_outside(gram.view(), basis)?;
                if square >= floor * total * total {
                    return Ok(square.sqrt());
                }
            }
        }
        let Some(rows) = rows else {
            return Ok(if share < 1e-14 { 0.0 } else { total * share.sqrt() });
        };
        pool::begin("residual", None);
        self.report.sweeps += 1;
        let pass = Pass::Residual { scaling: self.frame.scaling.clone(), basis: basis.to_owned() };
        Ok(rows.reduce(&pass)?.into_sum()[[0, 0]].sqrt())
    }

    /// The least share of a sum of squares that a subtraction from it leaves accurate enough.
    fn least_share(&self) -> f64 {
        match (self.goal.precision, self.precision) {
            (Precision::Double, _) => 1e-5,
            (_, Precision::Double) => (1e3 * self.report.residual).clamp(1e-10, 1e-3),
            _ => 1e-3,
        }
    }

    /// The share of the total that the basis would leave if the columns did not cancel. Each entry of
    /// a Gram matrix is accurate beside its own two columns, so its rounding scales with this.
    fn share_outside(&self, basis: ArrayView2<f64>) -> f64 {
        let mut outside = Array1::<f64>::ones(basis.ncols());
        for direction in basis.axis_iter(Axis(0)) {
            outside.zip_mut_with(&direction, |outside, entry| *outside -= entry * entry);
        }
        let terms = outside.iter().zip(&self.frame.norms);
        terms.map(|(outside, norm)| outside.abs() * (norm / self.frame.total).powi(2)).sum()
    }
}

/// The trace of `P·G·P`, where `P` projects away from the basis. Its second `P` clears the rounding
/// that the first leaves along the large directions.
fn trace_outside(gram: ArrayView2<f64>, basis: ArrayView2<f64>) -> Result<f64> {
    let mut left = gram.to_owned();
    product_into(basis.t(), product(basis, gram)?.view(), left.view_mut(), Update::Add(-1.0))?;
    Ok(left.diag().sum() - (product(basis, left.t())? * basis).sum())
}
