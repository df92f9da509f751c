//! The cost model that picks a route. It is a pure function of the shape, so results repeat.
//!
//! Costs are in floating-point operations of the `f64` product kernel, or the time they take.

use super::rough::with_spare;
use crate::data::FLOPS_PER_CELL;
use crate::linalg::{MAX_ORDER, Packed, Pair};
use crate::{Batch, Moments, Options, Precision, Profile, Rank, Result, Solver, memory};

/// Stands in for a row count that the source does not know.
const MANY_ROWS: usize = 1 << 22;
/// Stands in for the count that a variance target needs, until Lanczos has a better guess.
const LIKELY_COUNT: usize = 40;

/// The routes for one problem, with their costs.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub solver: Solver,
    pub reason: &'static str,
    /// Whether to work with `AAᵀ`.
    pub transposed: bool,
    /// Whether a Gram matrix is first tried from rounded cells.
    pub rough: bool,
    pub lanczos: Lanczos,
}

/// The shape and price of a Lanczos iteration.
#[derive(Clone, Copy)]
pub(super) struct Lanczos {
    pub dim: usize,
    pub block: usize,
    /// The cost of one product with a block.
    pub sweep: f64,
    /// The cost of the other route: give up when the rest of the iteration would cost more.
    pub budget: f64,
    /// Steps that the first eigenpair takes on a typical spectrum.
    pub lead: f64,
}

impl Lanczos {
    /// Iteration on a symmetric matrix in memory, in place of a dense eigensolver.
    pub fn on_matrix(order: usize, count: usize) -> Self {
        let sweep = 24.0 * (order as f64).powi(2);
        Self { dim: order, block: 8, sweep, budget: factorisation(order, count), lead: 16.0 }
    }

    /// The most vectors held while `count` are wanted.
    pub fn capacity(&self, count: usize) -> usize {
        (4 * (count + 16))
            .min(2 * count + 160)
            .max(count + 6 * self.block)
            .min(self.dim.saturating_sub(2 * self.block))
    }

    /// Whether the space leaves room to iterate.
    pub fn has_room(&self, count: usize) -> bool {
        self.capacity(count) >= count + 3 * self.block
    }

    /// The cost of a step with so many vectors held.
    pub fn step(&self, held: usize) -> f64 {
        self.sweep + 8.0 * (self.block * self.dim * (held + 48)) as f64 + 1e7
    }

    /// The likely cost of finding `count` eigenpairs.
    pub fn cost(&self, count: usize) -> f64 {
        if !self.has_room(count) {
            return f64::INFINITY;
        }
        let steps = self.lead + 3.0 * count as f64 / self.block as f64;
        let held = self.capacity(count).min(steps as usize * self.block);
        steps * self.step(2 * held / 3) + 3.0 * factorisation(held, count)
    }
}

/// The cost of the leading eigenpairs by a dense eigensolver.
pub(super) fn factorisation(order: usize, count: usize) -> f64 {
    let (order, count) = (order as f64, count as f64);
    let reduction = order.powi(2) * (order * (order / 600.0).clamp(2.5, 7.0) + 800.0);
    reduction + order * count.min(order) * (5.0 * order + 3500.0)
}

/// The cost of the leading eigenpairs of a matrix in memory, by the cheaper way.
fn eigensolve(order: usize, count: usize) -> f64 {
    factorisation(order, count).min(Lanczos::on_matrix(order, count).cost(count))
}

/// Refuses a Gram matrix that is too large to factorise.
pub(super) fn ensure_gram(order: usize, copies: f64) -> Result<()> {
    let job = || format!("a Gram matrix of order {order}; ask for fewer components");
    memory::ensure(copies * (order as f64).powi(2), job)?;
    if order > MAX_ORDER {
        let size = 8e-9 * copies * (order as f64).powi(2);
        return Err(crate::Error::TooLarge(format!(
            "{size:.1} GB and more than the limit of order {MAX_ORDER} are needed for {}",
            job()
        )));
    }
    Ok(())
}

pub(super) fn plan(
    profile: &Profile,
    in_memory: Option<&Batch>,
    options: &Options,
    precision: Precision,
) -> Result<Plan> {
    let (rows, columns) = (profile.rows.unwrap_or(MANY_ROWS), profile.columns);
    let transposed = in_memory.is_some() && rows < columns;
    let (long, dim) = if transposed { (columns, rows) } else { (rows, columns) };
    let count = match options.rank {
        Rank::Count(k) => k,
        Rank::Fraction(share) if share < 1.0 => LIKELY_COUNT.min(dim),
        _ => rows.min(columns),
    };
    let cells = long as f64 * dim as f64;
    let (read, single) = (profile.flops_per_cell * cells, precision == Precision::Single);
    let is_loose = single || options.tol.is_some_and(|tol| tol >= 1e-5);
    let rate = if single { 0.5 } else { 1.0 };

    let mut scatter =
        Moments::tile_time(in_memory.filter(|_| !transposed), precision) * cells * dim as f64;
    if let Some(density) = profile.density {
        scatter =
            scatter.min(50.0 * cells * dim as f64 * density.powi(2) + 80.0 * (dim as f64).powi(2));
    }
    // The other routes need a pass for the means, which the tall Gram route has built in.
    scatter += profile.flops_per_gram_entry * (dim as f64).powi(2);
    let means = if transposed { 0.0 } else { 2.0 * read };
    let exact = scatter + read + eigensolve(dim, count);
    let found = with_spare(count);
    let can_round = in_memory.is_some() && profile.density.is_none() && Pair::is_available();
    let has_count = matches!(options.rank, Rank::Count(_)) && 3 * found < dim;
    let mut rounded = f64::INFINITY;
    if can_round && has_count && options.solver != Some(Solver::Svd) {
        let product = read.max(4.0 * cells * rate * found as f64) + read / 2.0;
        // Many rows mostly average the rounding away, as far as `f32` results need.
        let products = if is_loose && long >= 40 * dim { 0.2 } else { 1.2 };
        rounded = means + read + cells * (0.3 * dim as f64 + 12.0);
        rounded += products * product + (1.0 + products) * eigensolve(dim, found);
    }
    // Rounding is a bet, so it must promise a gain.
    let rough = rounded < 0.95 * exact;
    let gram = match (dim > MAX_ORDER, rough) {
        (true, _) => f64::INFINITY,
        (false, true) => rounded,
        (false, false) => exact,
    };
    let iteration = |line: usize| {
        let per_line = match profile.density {
            Some(density) => 2.0 * FLOPS_PER_CELL * (cells * density + 4.0 * long as f64),
            None => 4.0 * cells * rate * line as f64,
        };
        // A dear reading should carry more vectors, while they leave room to iterate.
        let most_lines = (dim.saturating_sub(count) / (8 * line)).clamp(1, 8);
        let lines = ((read / per_line / 4.0) as usize).clamp(1, most_lines);
        let sweep = read.max(per_line * lines as f64) + read / 2.0;
        Lanczos {
            dim,
            block: lines * line,
            sweep,
            budget: gram,
            lead: if is_loose { 7.0 } else { 11.0 },
        }
    };
    let (narrow, wide) = (iteration(8), iteration(16));
    let mut lanczos =
        if single && wide.cost(count) < 1.1 * narrow.cost(count) { wide } else { narrow };

    let (solver, reason) = match options.solver {
        Some(Solver::Lanczos) if !lanczos.has_room(count) => {
            (Solver::Gram, "lanczos was asked for, but the space is too small to iterate in")
        }
        Some(solver) => {
            lanczos.budget = f64::INFINITY;
            (solver, "asked for")
        }
        None if means + lanczos.cost(count) < gram => (
            Solver::Lanczos,
            "few components of a large matrix: sweeps cost less than its Gram matrix",
        ),
        None => (Solver::Gram, "the Gram matrix of the shorter side is the cheapest route"),
    };
    let outputs = 5.0 * count as f64 * columns as f64;
    let job = || format!("{count} components of {columns} columns; ask for fewer components");
    if solver == Solver::Lanczos {
        memory::ensure(
            outputs + (lanczos.capacity(count) + 8 * lanczos.block) as f64 * dim as f64,
            job,
        )?;
    } else {
        memory::ensure(outputs, job)?;
        ensure_gram(dim, 3.0)?;
    }
    Ok(Plan { solver, reason, transposed, rough, lanczos })
}
