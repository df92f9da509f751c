//! The spectrum from a rough Gram matrix, which exact products mend where the goal needs it.
//!
//! A product with the leading vectors gives the true matrix on their span. What error is left lies
//! between the other directions, and reaches an eigenvector only through its tiny part in them.
//!
//! The bounds treat the rounding errors as Gaussian, whose tails are heavier.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};

use super::goal::{RESOLVABLE_IN_SINGLE, ingredients};
use super::gram::leading;
use super::operator::Operator;
use super::{Goal, Report, Spectrum};
use crate::data::RoughGram;
use crate::linalg::{Update, inner, product, product_into, remove_span, to_standard};
use crate::real::norm;
use crate::{Precision, Result, Solver, pool};

/// Standard deviations that an error is taken to stay within.
const TAIL: f64 = 6.0;
/// The error of a cell in `f32` and its product with a gain, which is not random.
const STAGING: f64 = 1.5e-7;
const MOST_PRODUCTS: usize = 3;
/// A tighter residual than this always needs mending, so the first pairs may be rougher.
const UNMENDED: f64 = 1e-5;

/// The wanted pairs and a few more, in the hope of a gap among them. They fill whole vectors.
pub(super) fn with_spare(count: usize) -> usize {
    (count + 2).next_multiple_of(4)
}

/// The spectrum of a matrix whose norm is `total`, or `None` if it needs the exact Gram matrix.
/// The goal is a count.
pub(super) fn solve(
    operator: &Operator,
    total: f64,
    goal: &Goal,
    report: &mut Report,
) -> Result<Option<Spectrum>> {
    let RoughGram { mut gram, noise, rows } = operator.rough_gram(goal.seed)?;
    let (order, noise) = (gram.nrows(), Noise::new(noise, rows, total));
    let (count, found) = (goal.most, with_spare(goal.most));
    report.workspace = report.workspace.max(24 * order * order);
    pool::begin("eigenpairs", None);
    let exactly = Goal { most: found, ..*goal };
    let roughly = Goal {
        value_tol: goal.value_tol.max(1e-4),
        residual_tol: if goal.residual_tol < UNMENDED { 1e-3 } else { goal.residual_tol.max(1e-4) },
        ..exactly
    };
    let (mut spectrum, mut residual) = leading(&gram, &roughly, None)?;
    if spectrum.values.len() < found {
        return Ok(None);
    }
    let [largest, smallest, beyond] = [0, count - 1, found - 1].map(|j| spectrum.values[j].powi(2));
    if let Some(error) = noise.harmless_to(&spectrum, goal) {
        report.residual = residual + error / largest;
        return Ok(Some(spectrum));
    }

    let outside = noise.outside(&spectrum.values[..found]);
    // Without a gap, a direction that the products miss could belong among the wanted ones.
    if smallest - beyond < 4.0 * outside || smallest < goal.resolvable() * largest {
        return Ok(None);
    }
    let suits_single = smallest >= RESOLVABLE_IN_SINGLE * largest;
    let precision = if suits_single { operator.precision } else { Precision::Double };
    pool::begin("refining", None);
    for _ in 0..MOST_PRODUCTS {
        let basis = spectrum.vectors.slice_move(s![.., ..found]);
        mend(&mut gram, basis.view(), operator.normal_product_in(basis.view(), precision)?)?;
        (spectrum, residual) = leading(&gram, &exactly, Some(basis.view()))?;
        let mut strayed = spectrum.vectors.slice(s![.., ..count]).to_owned();
        remove_span(basis.view(), strayed.view_mut())?;
        let lengths = ingredients(strayed.view(), &vec![1.0; order]);
        let is_met = lengths.iter().zip(&spectrum.values).all(|(length, value)| {
            let (error, square) = (outside * length, value * value);
            error <= 0.7 * goal.residual_tol * square
                && 2.0 * error * length <= goal.value_tol * square
        });
        if is_met && spectrum.values[count - 1].powi(2) - beyond >= 3.0 * outside {
            let error = outside * lengths.iter().fold(0.0, |top, length| length.max(top));
            let rounding = if precision == Precision::Single { 1e-6 } else { 0.0 };
            report.residual = residual + error / largest + rounding;
            report.escalate(Solver::Gram, "exact products mended it");
            return Ok(Some(spectrum));
        }
    }
    Ok(None)
}

/// Changes a symmetric matrix as little as it takes to map the orthonormal `basis` to `image`.
fn mend(gram: &mut Array2<f64>, basis: ArrayView2<f64>, mut image: Array2<f64>) -> Result<()> {
    image -= &product(gram.view(), basis)?;
    let within = inner(basis, image.view())?;
    product_into(basis, within.view(), image.view_mut(), Update::Add(-0.5))?;
    let joined = |a, b| concatenate(Axis(1), &[a, b]).expect("equal lengths");
    let (left, right) = (joined(basis.view(), image.view()), joined(image.view(), basis.view()));
    let (left, right) = (to_standard(left.view()), to_standard(right.t()));
    product_into(left.view(), right.view(), gram.view_mut(), Update::Add(1.0))
}

/// The size of `N`, where the rough matrix has the error `E = Aᵀ·N + Nᵀ·A + Nᵀ·N`.
struct Noise {
    /// The standard deviation of a cell in each column, the largest of those, and their norm.
    columns: Vec<f64>,
    cell: f64,
    row: f64,
    rows: f64,
    /// The norm of `A`.
    total: f64,
}

impl Noise {
    fn new(columns: Vec<f64>, rows: usize, total: f64) -> Self {
        let cell = columns.iter().fold(0.0, |top, noise| noise.max(top));
        Self { cell, row: norm(columns.iter().copied()), columns, rows: rows as f64, total }
    }

    /// The norm of what these leading singular values leave of `A`.
    fn tail(&self, values: &[f64]) -> f64 {
        let left = self.total.powi(2) - norm(values.iter().copied()).powi(2);
        (left.max(0.0) + 1e-4 * self.total.powi(2)).sqrt()
    }

    /// A bound on `‖E·u‖`, for a unit vector with `‖A·u‖ ≤ value` whose own noise is `along`. It
    /// counts the directions of a part of `A` whose largest value and norm are given.
    fn on_vector(&self, value: f64, along: f64, (largest, total): (f64, f64)) -> f64 {
        let crossed =
            (value * (self.row + TAIL * self.cell)).hypot(along * (total + TAIL * largest));
        let squared = along * (self.rows * self.cell + self.rows.sqrt() * self.row);
        crossed + squared + 2.0 * STAGING * value * largest
    }

    /// The same for any unit vector outside the directions of these leading values, and for the
    /// part of its image that stays outside.
    fn outside(&self, values: &[f64]) -> f64 {
        let last = values[values.len() - 1];
        self.on_vector(last, self.cell, (last, self.tail(values)))
    }

    /// The largest residual of the wanted pairs, if they meet the goal as they are.
    fn harmless_to(&self, spectrum: &Spectrum, goal: &Goal) -> Option<f64> {
        if goal.residual_tol < UNMENDED {
            return None;
        }
        let count = goal.most;
        let (values, mut worst) = (&spectrum.values[..count], 0f64);
        let alongs = ingredients(spectrum.vectors.slice(s![.., ..count]), &self.columns);
        let tail = self.tail(values);
        for (&value, along) in values.iter().zip(alongs) {
            // The errors add up over as many directions as could share this value.
            let sharing = count as f64 + (tail / value).powi(2);
            let shared = self.row.min(self.cell * sharing.sqrt());
            let moved = 1.5 * shared + TAIL * along + self.rows * along * along / value;
            let residual = self.on_vector(value, along, (values[0], self.total));
            let allowed =
                goal.residual_tol * value * value + goal.residual_floor() * values[0].powi(2);
            if !(moved <= 0.9 * goal.value_tol * value && residual <= 0.9 * allowed) {
                return None;
            }
            worst = worst.max(residual);
        }
        Some(worst)
    }
}
