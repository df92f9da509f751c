//! Runs the planned route, and escalates until the accuracy promise is met.

use ndarray::{Array1, Array2, s};

use super::goal::NULL;
use super::krylov::Apply;
use super::lanczos::{self, Outcome, Products};
use super::operator::Operator;
use super::plan::{Plan, ensure_gram, plan};
use super::{Frame, Goal, Report, Spectrum, gram, rough};
use crate::linalg::orthonormalise;
use crate::{Moments, Options, Pass, Precision, Result, Rows, Solver, pool};

/// The error of a product in `f32` with a late Lanczos vector, over the matrix's norm times the last
/// wanted singular value. Repeated rows and one-hot rows, the worst kinds, reach about a quarter of it.
const SINGLE_ERROR: f64 = 4e-8;

/// What a model is made from. The spectrum's vectors have one entry for each column of the data.
pub(crate) struct Solution {
    pub frame: Frame,
    pub goal: Goal,
    pub spectrum: Spectrum,
    /// `AᵀA`, if the spectrum came from it.
    pub gram: Option<Array2<f64>>,
    /// The least precision that any pass had.
    pub precision: Precision,
    pub report: Report,
}

/// Solves for rows that can be read again.
pub(crate) fn solve(rows: &dyn Rows, options: &Options) -> Result<Solution> {
    let profile = rows.profile();
    options.check(profile.rows.unwrap_or(usize::MAX), profile.columns)?;
    // A tolerance below the default asks for more than `f32` products can give.
    let needs_double =
        options.solver == Some(Solver::Svd) || options.tol.is_some_and(|tol| tol < 1e-5);
    let mut least_precision = if needs_double { Precision::Double } else { profile.precision };
    let mut wasted = None;
    loop {
        let plan = plan(&profile, rows.in_memory(), options, least_precision)?;
        let (precision, mut report) = (plan.precision, new_report(plan.solver, plan.reason));
        if let Some(sweeps) = wasted {
            report.sweeps += sweeps;
            report.escalate(
                plan.solver,
                "repeated in float64, as the smallest wanted value is too small for float32",
            );
        }
        let whole = plan.solver != Solver::Lanczos && !plan.transposed && !plan.rough;
        pool::begin(if whole { "scatter" } else { "means" }, profile.rows.filter(|_| whole));
        let mut moments = rows.reduce(&Pass::Moments { whole, precision })?.into_moments();
        let frame = Frame::new(&mut moments, options)?;
        let goal = Goal::new(options, &frame, profile.precision);
        let mut gram = whole.then(|| moments.into_scatter(&frame.scatter_factors()));
        let precision_now =
            if whole || precision == Precision::Double || frame.scaling.suits(precision) {
                precision
            } else {
                Precision::Double
            };
        let operator = Operator::new(rows, &frame.scaling, plan.transposed, precision_now);
        let spectrum = match nothing_to_find(&frame, &goal) {
            None => run(&plan, &operator, &mut gram, (&frame, &goal), &mut report)?,
            empty => empty,
        };
        report.sweeps += operator.sweeps.get();
        drop(operator);
        match spectrum {
            Some(spectrum) => {
                let gram = gram.filter(|_| !plan.transposed);
                return Ok(Solution { frame, goal, spectrum, gram, precision, report });
            }
            None => (least_precision, wasted) = (Precision::Double, Some(report.sweeps)),
        }
    }
}

/// Solves from moments alone.
pub(crate) fn solve_moments(mut moments: Moments, options: &Options) -> Result<Solution> {
    let frame = Frame::new(&mut moments, options)?;
    let goal = Goal::new(options, &frame, Precision::Double);
    let mut report = new_report(Solver::Gram, "the rows cannot be read again");
    ensure_gram(moments.width(), 3.0)?;
    let (mut gram, mut spectrum) = (None, nothing_to_find(&frame, &goal));
    if spectrum.is_none() {
        let scatter = gram.insert(moments.into_scatter(&frame.scatter_factors()));
        spectrum = gram::solve(scatter, None, &goal, &mut report)?;
    }
    let spectrum = spectrum.expect("moments are in f64");
    Ok(Solution { frame, goal, spectrum, gram, precision: Precision::Double, report })
}

fn new_report(solver: Solver, reason: &str) -> Report {
    Report { solver, reason: reason.into(), sweeps: 1, residual: 0.0, workspace: 0 }
}

fn nothing_to_find(frame: &Frame, goal: &Goal) -> Option<Spectrum> {
    (goal.most == 0 || frame.total == 0.0)
        .then(|| Spectrum::from_squares(&[], Array2::zeros((frame.norms.len(), 0))))
}

/// `None` if the work must be repeated in `f64`. It makes `gram` if that is needed and missing.
fn run(
    plan: &Plan,
    operator: &Operator,
    gram: &mut Option<Array2<f64>>,
    (frame, goal): (&Frame, &Goal),
    report: &mut Report,
) -> Result<Option<Spectrum>> {
    if plan.solver == Solver::Lanczos {
        pool::begin("lanczos", None);
        let turned = plan.turned.then(|| operator.turned());
        let operator = turned.as_ref().unwrap_or(operator);
        let outcome = iterate(plan, operator, (frame, goal))?;
        report.sweeps += turned.as_ref().map_or(0, |turned| turned.sweeps.get());
        match outcome {
            Outcome::Found(found, residual) => {
                report.workspace = 8 * operator.dim() * plan.lanczos.capacity(found.values.len());
                report.residual = residual;
                return Ok(Some(found));
            }
            Outcome::NeedsDouble => return Ok(None),
            Outcome::TooDear => {
                report.escalate(Solver::Gram, "the spectrum is too flat for Lanczos to pay")
            }
        }
    }
    ensure_gram(operator.dim(), 3.0)?;
    let mut spectrum = None;
    if plan.rough {
        report.escalate(Solver::Gram, "its cells are rounded to 16 bits");
        spectrum = rough::solve(operator, frame.total, goal, report)?;
        if spectrum.is_none() {
            report.escalate(Solver::Gram, "the smallest wanted value needs the exact cells");
        }
    }
    if spectrum.is_none() {
        let made = gram.take().map_or_else(|| operator.gram(None), Ok)?;
        pool::begin("eigenpairs", None);
        spectrum = gram::solve(gram.insert(made), Some(operator), goal, report)?;
    }
    spectrum.map(|spectrum| right_side(spectrum, operator, goal)).transpose()
}

fn iterate(plan: &Plan, operator: &Operator, (frame, goal): (&Frame, &Goal)) -> Result<Outcome> {
    let in_single: &Apply = &|vectors| operator.normal_product_in(vectors, Precision::Single);
    let products = Products {
        apply: &|vectors| operator.normal_product(vectors),
        precision: operator.precision,
        null: NULL * NULL,
        cheaper: operator.gains_from_single().then_some((in_single, SINGLE_ERROR * frame.total)),
    };
    Ok(match lanczos::leading(products, &plan.lanczos, goal, None)? {
        Outcome::Found(found, residual) => {
            Outcome::Found(right_side(found, operator, goal)?, residual)
        }
        other => other,
    })
}

/// Turns the left singular vectors of a transposed operator into right ones. Each is then cleared of
/// the larger ones before it, which the product magnifies.
fn right_side(mut spectrum: Spectrum, operator: &Operator, goal: &Goal) -> Result<Spectrum> {
    if !operator.transposed {
        return Ok(spectrum);
    }
    let wanted = &spectrum.values[..goal.count_among(&spectrum.values)];
    let count = wanted.iter().take_while(|&&value| value > NULL * wanted[0]).count();
    let left = &spectrum.vectors.slice(s![.., ..count]) / &Array1::from(wanted[..count].to_vec());
    let null = count..wanted.len();
    spectrum.values[null].fill(0.0);
    Ok(Spectrum { vectors: orthonormalise(operator.product(left.view())?)?, ..spectrum })
}
