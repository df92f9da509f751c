//! Block Lanczos, in stages.
//!
//! One stage finds everything in most spectra. Another follows, on the complement of what is found,
//! when the wanted values span more than squaring can resolve, or when a tie fills the block.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::goal::RESOLVABLE_IN_SINGLE;
use super::krylov::{Apply, Krylov};
use super::plan::{Lanczos, factorisation};
use super::{Goal, Spectrum};
use crate::linalg::{
    Eigenpairs, MAX_ORDER, orthonormalise, product, random_vectors, remove_span, to_standard,
};
use crate::{Error, Precision, Result, pool};

/// The residual, relative to the stage's largest value, below which rounding has the last word.
const FLOOR: f64 = 1e-14;
const MOST_STEPS: usize = 5000;
/// The part of the allowed residual that is left for the errors of cheaper products.
const LEEWAY: f64 = 0.25;

/// The products that an iteration can call on.
#[derive(Clone, Copy)]
pub(super) struct Products<'a> {
    pub apply: &'a Apply<'a>,
    pub precision: Precision,
    /// An eigenvalue this far below the largest is their rounding.
    pub null: f64,
    /// A faster one, whose error on a unit vector is at most this times the vector's singular value.
    /// A wanted vector holds less and less of each later block, so late products need fewer digits.
    pub cheaper: Option<(&'a Apply<'a>, f64)>,
}

/// How the iteration ended.
pub(super) enum Outcome {
    /// With the largest residual over `λ₁`.
    Found(Spectrum, f64),
    /// Another route would be faster from here.
    TooDear,
    /// The wanted values are too small for `f32` products.
    NeedsDouble,
}

/// What the Ritz pairs of a stage call for.
enum Verdict {
    /// The first so many have converged.
    Converged {
        count: usize,
        reach: Reach,
        residual: f64,
    },
    /// About so many more steps are needed, for so many pairs.
    Continue {
        steps: f64,
        count: usize,
        /// The error of the cheaper product, if those steps can afford it.
        affords: Option<f64>,
    },
    /// The cheaper products have spoilt the basis, since a wanted vector turned up late.
    StartOver,
    Stop(Outcome),
}

#[derive(PartialEq)]
enum Reach {
    /// They are all that is wanted.
    Goal,
    /// They end in a tie that may have more copies.
    Tie,
    /// They dwarf the rest.
    Dominant,
}

struct Run<'a> {
    plan: &'a Lanczos,
    goal: &'a Goal,
    products: Products<'a>,
    /// The eigenvalues of earlier stages.
    found: Vec<f64>,
    steps: usize,
    spent: f64,
}

/// The leading eigenpairs of the matrix behind these products.
/// It takes fewer steps if the columns of `near` almost span them.
pub(super) fn leading(
    products: Products,
    plan: &Lanczos,
    goal: &Goal,
    mut near: Option<ArrayView2<f64>>,
) -> Result<Outcome> {
    let apply = products.apply;
    let mut run = Run { plan, goal, products, found: Vec::new(), steps: 0, spent: 0.0 };
    let mut random = Pcg64Mcg::seed_from_u64(goal.seed);
    let (mut locked, mut worst) = (Array2::zeros((plan.dim, 0)), 0f64);
    loop {
        let start = match near.take() {
            Some(near) => {
                product(near, random_vectors(near.ncols(), plan.block, &mut random).view())?
            }
            None => random_vectors(plan.dim, plan.block, &mut random),
        };
        let mut krylov = Krylov::new(apply, locked.view(), start.view(), &mut random)?;
        let (ritz, count, reach, residual) = match run.stage(&mut krylov)? {
            (ritz, Verdict::Converged { count, reach, residual }) => (ritz, count, reach, residual),
            (_, Verdict::Stop(outcome)) => return Ok(outcome),
            (_, Verdict::StartOver) => {
                run.products.cheaper = None;
                continue;
            }
            (_, Verdict::Continue { .. }) => unreachable!("a stage runs to its end"),
        };
        let mut vectors = krylov.vectors(&ritz, count)?;
        drop(krylov);
        if reach == Reach::Dominant {
            // One more product clears the vectors of the tiny directions that the next stage is after.
            vectors = apply(vectors.view())? / Array1::from(ritz.values[..count].to_vec());
            // It magnifies their rounding along the locked vectors, by more than one pass removes.
            for _ in 0..2 {
                remove_span(locked.view(), vectors.view_mut())?;
                vectors = orthonormalise(vectors)?;
            }
        }
        locked = to_standard(
            concatenate(Axis(1), &[locked.view(), vectors.view()]).expect("equal lengths").view(),
        );
        run.found.extend(&ritz.values[..count]);
        worst = worst.max(residual);
        if reach == Reach::Goal {
            // Copies of a tie from different stages can be out of order by their rounding.
            run.found.sort_by(|a, b| b.total_cmp(a));
            let residual = run.found.first().map_or(0.0, |largest| worst / largest);
            return Ok(Outcome::Found(Spectrum::from_squares(&run.found, locked), residual));
        }
    }
}

impl<'a> Run<'a> {
    fn on_complement(&self) -> Lanczos {
        Lanczos { dim: self.plan.dim - self.found.len(), ..*self.plan }
    }

    fn stage<'b>(&mut self, krylov: &mut Krylov<'b>) -> Result<(Eigenpairs, Verdict)>
    where
        'a: 'b,
    {
        let plan = self.on_complement();
        let block = plan.block;
        let mut count =
            if self.goal.energy.is_some() { block } else { self.goal.most - self.found.len() };
        let mut due = count.div_ceil(block) + 2;
        // Whether the Ritz values have yet to add up to a variance target.
        let mut is_short = self.goal.energy.is_some();
        loop {
            if !plan.has_room(count) {
                return Ok((
                    Eigenpairs { values: vec![], vectors: Array2::zeros((0, 0)) },
                    Verdict::Stop(Outcome::TooDear),
                ));
            }
            if plan.capacity(count) > krylov.capacity() {
                krylov.grow(plan.capacity(count))?;
            }

            for _ in 0..due {
                if !krylov.is_full() {
                    pool::checkpoint()?;
                    krylov.step()?;
                    (self.steps, self.spent) = (self.steps + 1, self.spent + plan.step(krylov.len));
                }
            }
            let seen = if is_short { krylov.len } else { self.pairs_to_see(krylov, count) };
            let ritz = krylov.ritz(seen)?;
            is_short = self.wanted(&ritz.values).is_none();
            let check = factorisation(krylov.len, ritz.values.len());
            self.spent += check;
            let (steps, affords);
            (steps, count, affords) = match self.judge(krylov, &ritz) {
                Verdict::Continue { steps, count, affords } => (steps, count, affords),
                verdict => return Ok((ritz, verdict)),
            };
            if let Some(((cheaper, _), error)) = self.products.cheaper.zip(affords) {
                krylov.relax(cheaper, error);
            }
            let step = plan.step(krylov.len);
            let has_stalled = self.steps > MOST_STEPS + 10 * count;
            let is_dear = steps * step > plan.budget || self.spent > 2.0 * plan.budget;
            if is_dear || (has_stalled && plan.dim <= MAX_ORDER) {
                return Ok((ritz, Verdict::Stop(Outcome::TooDear)));
            }
            if has_stalled {
                let message =
                    format!("Lanczos has not converged in {} sweeps; raise tol", self.steps);
                return Err(Error::NotConverged(message));
            }
            // Checking too often wastes eigensolves, and too seldom wastes sweeps.
            let cheap_interval = (2.0 * self.steps as f64 * check / step).sqrt();
            due =
                (0.7 * steps).min(2.0 * cheap_interval).max(0.5 * cheap_interval).max(1.0) as usize;
            if krylov.is_full() && plan.capacity(count) < krylov.len + block {
                if count + block > krylov.len {
                    return Ok((ritz, Verdict::Stop(Outcome::TooDear)));
                }
                krylov.restart(&ritz, krylov.worth_keeping(count).min(ritz.values.len()))?;
            }
        }
    }

    /// How many values are wanted in all, unless these fall short of a variance target.
    fn wanted(&self, values: &[f64]) -> Option<usize> {
        self.goal.count(self.found.iter().chain(values).copied())
    }

    /// Enough to judge the wanted ones, and to restart from.
    fn pairs_to_see(&self, krylov: &Krylov, count: usize) -> usize {
        let to_judge = count + self.plan.block + 1;
        if krylov.is_full() { krylov.worth_keeping(count).max(to_judge) } else { to_judge }
    }

    fn judge(&self, krylov: &Krylov, ritz: &Eigenpairs) -> Verdict {
        let (values, block, known) = (&ritz.values, self.plan.block, self.found.len());
        let top = values[0];
        if top <= self.products.null * self.found.first().unwrap_or(&0.0) {
            return Verdict::Converged { count: 0, reach: Reach::Goal, residual: 0.0 };
        }
        let Some(wanted) = self.wanted(values) else {
            return self.short_of_energy(values);
        };
        let wanted = wanted.saturating_sub(known).max(1);
        let single = self.products.precision == Precision::Single;
        let resolvable = if single { RESOLVABLE_IN_SINGLE } else { self.goal.resolvable() };
        let spans_too_much = values[wanted.min(values.len()) - 1] < resolvable * top;
        // Products carry the rounding of the largest value of all, even on its complement.
        let floor = FLOOR * top.max(0.2 * self.found.first().unwrap_or(&0.0).sqrt() * top.sqrt());
        let (count, tolerance) = if spans_too_much {
            let dominant = values.partition_point(|&value| value >= 1e-3 * top).min(wanted);
            (dominant, if single { 1e-6 * top } else { floor })
        } else if wanted > values.len() {
            return Verdict::Continue {
                steps: ((wanted - values.len()) / block + 2) as f64,
                count: wanted,
                affords: None,
            };
        } else {
            (wanted, self.tolerance(values, wanted).max(floor))
        };

        let residual = krylov.residual(ritz, count);
        let share = if spans_too_much { 0.0 } else { LEEWAY };
        let leeway = share * self.goal.residual_tol * values[count - 1];
        if krylov.doubts(ritz, count).iter().any(|&doubt| doubt > leeway.max(floor)) {
            return Verdict::StartOver;
        }
        if residual > tolerance {
            // The error shrinks like a Chebyshev polynomial on the gap to the first value past the block.
            let beyond = values[(count + block).min(values.len()) - 1].max(f64::MIN_POSITIVE);
            let rate = (2.0 * values[count - 1] / beyond - 1.0).max(1.0001).acosh();
            let last = values[count - 1];
            let error = self.products.cheaper.map(|(_, error)| error * last.sqrt());
            let affords = error.filter(|error| {
                // About what all later blocks will hold of a wanted vector, or of one tied with it.
                let tied = values.partition_point(|&value| value >= 0.9999 * last);
                let held = 1.25 * krylov.residual(ritz, tied) / (last * (last - beyond)).sqrt();
                error * held < leeway
            });
            return Verdict::Continue {
                steps: (residual / tolerance).ln() / rate,
                count: wanted,
                affords,
            };
        }
        if spans_too_much && single {
            // With few steps the last Ritz values are small only because they have not risen yet.
            return match krylov.len < (2 * wanted).min(krylov.capacity() - block) {
                true => Verdict::Continue { steps: 1.0, count: wanted, affords: None },
                false => Verdict::Stop(Outcome::NeedsDouble),
            };
        }
        let width = 4.0 * tolerance;
        let tie = (block..count).find(|&end| {
            values[end - block] - values[end - 1] <= width && values[end - 1] - values[end] > width
        });
        let reach = match tie {
            _ if spans_too_much => Reach::Dominant,
            Some(_) => Reach::Tie,
            None => Reach::Goal,
        };
        Verdict::Converged { count: tie.unwrap_or(count), reach, residual }
    }

    /// The residual allowed on the first `count` pairs.
    ///
    /// A value's error is its residual squared over the gap to what the basis has not seen. That
    /// gap may be as small as a cluster that fills the block.
    fn tolerance(&self, values: &[f64], count: usize) -> f64 {
        let spans = values.windows(self.plan.block).map(|run| run[0] - run[run.len() - 1]);
        let gap = spans.take(count).fold(f64::INFINITY, f64::min);
        let error = self.goal.value_tol * values[count - 1];
        let for_values = error.max(0.3 * error.sqrt() * gap.sqrt());
        for_values.min(0.7 * self.goal.residual_tol * values[count - 1])
    }

    /// The Ritz values do not add up to the variance target yet, so the count must be guessed.
    fn short_of_energy(&self, values: &[f64]) -> Verdict {
        let trusted = &values[..values.len().div_ceil(3)];
        let missing =
            self.goal.energy.unwrap_or(0.0) - self.found.iter().chain(trusted).sum::<f64>();
        // No later value exceeds the last trusted one, so at least this many are needed.
        let fewest = (trusted.len() as f64
            + missing / trusted[trusted.len() - 1].max(f64::MIN_POSITIVE))
        .min(self.goal.most as f64);
        let (plan, count) = (self.on_complement(), (2 * values.len() / 3).max(self.plan.block));
        let can_grow = plan.capacity(count) >= values.len() + plan.block;
        if !can_grow || plan.cost(fewest as usize) > plan.budget + self.spent {
            return Verdict::Stop(Outcome::TooDear);
        }
        Verdict::Continue {
            steps: (values.len() / self.plan.block / 2 + 1) as f64,
            count,
            affords: None,
        }
    }
}
