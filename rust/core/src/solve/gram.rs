//! The spectrum from a Gram matrix, and the tests of whether that is accurate enough.

use ndarray::{Array2, ArrayView2, s};

use super::goal::{GRAM_NOISE, ingredients};
use super::lanczos::{self, Outcome, Products};
use super::operator::Operator;
use super::plan::{Lanczos, ensure_gram};
use super::polish::{SPARE, polish};
use super::stable::SecondPass;
use super::support::Support;
use super::{Goal, Report, Spectrum, stable};
use crate::linalg::{inner, leading_eigenpairs, product};
use crate::{Precision, Result, Solver, pool};

/// An eigenvalue this far below the largest says nothing of how small it really is.
const LOST: f64 = 25.0 * GRAM_NOISE;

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
        let least = goal.resolvable().powi(2).max(LOST);
        let is_near = (least..goal.resolvable()).contains(&spread);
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
    let is_thorough = report.reason == "asked for";
    let second = (operator.filter(|_| goal.precision == Precision::Double || is_thorough))
        .map(|operator| SecondPass { operator, support: &support, is_thorough });
    let mut spectrum = stable::solve((&gram, &norms), first, second, goal)?;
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
            let (precision, null) = (Precision::Double, LOST);
            lanczos::leading(
                Products { apply: &apply, precision, null, cheaper: None },
                &plan,
                &goal,
                near,
            )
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
