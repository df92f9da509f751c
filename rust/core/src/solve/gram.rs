//! The spectrum from a Gram matrix, and the tests of whether that is accurate enough.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2, Axis, s};

use super::goal::{GRAM_NOISE, ingredients};
use super::lanczos::{self, Outcome};
use super::operator::Operator;
use super::plan::{Lanczos, ensure_gram};
use super::polish::{SPARE, polish};
use super::{Goal, Report, Spectrum, stable};
use crate::linalg::{eigenpairs, inner, leading_eigenpairs, product};
use crate::{Precision, Result, Solver, pool};

/// The spectrum behind `gram`, or `None` if it must be formed again in `f64`.
///
/// Without an operator there is no second pass, and small values keep the error of the first.
pub(super) fn solve(
    gram: &Array2<f64>,
    operator: Option<&Operator>,
    goal: &Goal,
    report: &mut Report,
) -> Result<Option<Spectrum>> {
    let order = gram.nrows();
    report.workspace = report.workspace.max(24 * order * order);
    let support = Support::of(gram.view());
    let gram = support.restrict(gram);
    let norms: Vec<f64> = gram.diag().iter().map(|square| square.sqrt()).collect();
    let goal = &Goal { most: goal.most.min(norms.len()), ..*goal };
    let single = operator.is_some_and(|operator| operator.precision == Precision::Single);
    report.residual = if single { 1e-6 } else { GRAM_NOISE };

    let mut first = None;
    if report.solver != Solver::Svd {
        let (mut spectrum, residual) = leading(&gram, goal, None)?;
        report.residual = report.residual.max(residual);
        let count = goal.count_among(&spectrum.values);
        let is_short = goal.energy.is_none() && count < goal.most;
        let spread = if is_short {
            0.0
        } else {
            (spectrum.values[count.max(1) - 1] / spectrum.values[0]).powi(2)
        };
        if single
            && !(spread >= 1e-8
                && is_within(spectrum.vectors.view(), &spectrum.values[..count], &norms, 30.0))
        {
            return Ok(None);
        }
        let mut is_accurate = spread >= goal.resolvable();
        let is_near = (goal.resolvable().powi(2)..goal.resolvable()).contains(&spread);
        if let Some(operator) = operator.filter(|_| is_near && goal.precision == Precision::Double)
        {
            let most = norms.len().min(count + SPARE);
            if spectrum.values.len() < most {
                spectrum = leading(&gram, &Goal { most, energy: None, ..*goal }, None)?.0;
            }
            let within = |vectors: ArrayView2<f64>, values: &[f64]| {
                // Values that are small because their columns are have their digits in `gram`.
                if is_within(vectors, values, &norms, goal.resolvable().recip()) {
                    return inner(vectors, product(gram.view(), vectors)?.view());
                }
                report.escalate(Solver::Gram, "the smallest values took a second pass");
                operator.gram_within(support.embed(vectors.to_owned()).view())
            };
            is_accurate = polish(&mut spectrum, count, within, goal)?;
        }
        if is_accurate {
            spectrum.vectors = support.embed(spectrum.vectors);
            return Ok(Some(spectrum));
        }
        report.escalate(Solver::Svd, "the smallest wanted value is too small for a Gram matrix");
        first = Some(spectrum).filter(|spectrum| spectrum.values.len() == norms.len());
    }

    ensure_gram(order, 9.0)?;
    report.workspace = 72 * order * order;
    let grading = stable::grading(&norms);
    let needs_second_pass =
        operator.filter(|_| goal.precision == Precision::Double || report.reason == "asked for");
    let mut spectrum = match first {
        // Columns of one size gain nothing from a factor of the same Gram matrix.
        Some(spectrum) if grading < 30.0 => spectrum,
        None if grading < 30.0 => eigenpairs(gram.into_owned())
            .map(|pairs| Spectrum::from_squares(&pairs.values, pairs.vectors))?,
        _ => stable::from_gram(gram.view(), grading)?,
    };
    let count = goal.count_among(&spectrum.values);
    let is_accurate = grading >= 30.0
        && is_within(
            spectrum.vectors.view(),
            &spectrum.values[..count],
            &norms,
            goal.resolvable().recip(),
        );
    if let Some(operator) = needs_second_pass.filter(|_| !is_accurate) {
        let mut rotation = Array2::zeros((order, order));
        rotation.slice_mut(s![.., ..norms.len()]).assign(&support.embed(spectrum.vectors.clone()));
        let rotated = operator.gram(Some(rotation.view()))?;
        let refined = stable::from_gram(rotated.slice(s![..norms.len(), ..norms.len()]), grading)?;
        spectrum = Spectrum {
            vectors: product(spectrum.vectors.view(), refined.vectors.view())?,
            ..refined
        };
    } else {
        let sizes = if grading < 30.0 {
            vec![spectrum.values[0]; norms.len()]
        } else {
            ingredients(spectrum.vectors.view(), &norms)
        };
        let noise = spectrum
            .values
            .iter_mut()
            .zip(sizes)
            .filter(|(value, size)| **value <= GRAM_NOISE.sqrt() * size);
        noise.for_each(|(value, _)| *value = 0.0);
    }
    spectrum.vectors = support.embed(spectrum.vectors);
    Ok(Some(spectrum))
}

/// At least the wanted pairs and the largest one, with their residual over `λ₁`.
/// `near` may almost span them.
pub(super) fn leading(
    gram: &Array2<f64>,
    goal: &Goal,
    near: Option<ArrayView2<f64>>,
) -> Result<(Spectrum, f64)> {
    let order = gram.nrows();
    let plan = Lanczos::on_matrix(order, goal.most);
    if plan.cost(if goal.energy.is_some() { order / 20 } else { goal.most }) < plan.budget {
        // Steps are cheap here, so the vectors get close to what LAPACK would give, unless the
        // matrix is only near the true one.
        let share = if near.is_some() { 0.25 } else { 1e-2 };
        let goal = Goal { residual_tol: share * goal.residual_tol, ..*goal };
        let iterate = || {
            let apply = |vectors: ArrayView2<f64>| product(gram.view(), vectors);
            lanczos::leading(&apply, &plan, &goal, Precision::Double, near)
        };
        // The steps are too short to wake the pool for each.
        if let Outcome::Found(spectrum, residual) = pool::parallel(plan.budget, iterate)? {
            return Ok((spectrum, residual));
        }
    }
    // Beside many pairs the spare ones cost little, and asking again would cost as much as all.
    let pairs =
        leading_eigenpairs(gram.clone(), goal.most + if goal.most < 32 { 0 } else { SPARE })?;
    Ok((Spectrum::from_squares(&pairs.values, pairs.vectors), 0.0))
}

/// Whether no square of these values is more than `loss` times smaller than what its vector is made of.
fn is_within(vectors: ArrayView2<f64>, values: &[f64], norms: &[f64], loss: f64) -> bool {
    let sizes = ingredients(vectors.slice(s![.., ..values.len()]), norms);
    sizes.iter().zip(values).all(|(size, value)| *size <= loss.sqrt() * value)
}

/// The columns that are not zero. Leaving out the others keeps their entries exactly zero.
struct Support {
    order: usize,
    columns: Vec<usize>,
}

impl Support {
    fn of(gram: ArrayView2<f64>) -> Self {
        let order = gram.nrows();
        Self { order, columns: (0..order).filter(|&column| gram[[column, column]] > 0.0).collect() }
    }

    fn restrict<'a>(&self, gram: &'a Array2<f64>) -> Cow<'a, Array2<f64>> {
        let kept = &self.columns;
        if kept.len() == self.order {
            Cow::Borrowed(gram)
        } else {
            Cow::Owned(Array2::from_shape_fn((kept.len(), kept.len()), |(i, j)| {
                gram[[kept[i], kept[j]]]
            }))
        }
    }

    fn embed(&self, vectors: Array2<f64>) -> Array2<f64> {
        if self.columns.len() == self.order {
            return vectors;
        }
        let mut whole = Array2::zeros((self.order, vectors.ncols()));
        self.columns
            .iter()
            .zip(vectors.axis_iter(Axis(0)))
            .for_each(|(&row, entries)| whole.row_mut(row).assign(&entries));
        whole
    }
}
