//! The cost model that picks a route. It is a pure function of the shape, so results repeat.
//!
//! Costs are in floating-point operations of the `f64` product kernel, or the time they take.

use super::rough::with_spare;
use crate::data::{FLOPS_PER_CELL, has_long_rows};
use crate::linalg::{MAX_ORDER, Packed, Pair};
use crate::{Batch, Moments, Options, Precision, Profile, Rank, Result, Solver, memory};

/// Stands in for a row count that the source does not know.
const MANY_ROWS: usize = 1 << 22;
/// Stands in for the count that a variance target needs, until Lanczos has a better guess.
const LIKELY_COUNT: usize = 40;

/// What a step and its sweep hold beside the Lanczos basis.
const SPARE_VECTORS: usize = 100;

/// What it costs to share out a sweep. A cheaper one takes twice as long on one thread instead.
const WAKING: f64 = 8e6;

/// The routes for one problem, with their costs.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub solver: Solver,
    pub reason: &'static str,
    /// Whether to work with `AAᵀ`.
    pub transposed: bool,
    /// Whether Lanczos works on the other, longer side.
    pub turned: bool,
    /// Whether a Gram matrix is first tried from rounded cells.
    pub rough: bool,
    pub precision: Precision,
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
        let sweep = 16.0 * (order as f64).powi(2);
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
        self.sweep + 8.0 * (self.block * self.dim * (held + 48)) as f64 + 1.5e6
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

/// What the costs of one fit depend on. The Gram matrix has order `dim`, and sums `long` terms.
struct Problem<'a> {
    profile: &'a Profile,
    long: usize,
    dim: usize,
    count: usize,
    is_single: bool,
    /// Whether the tolerance is no tighter than that of `f32`.
    is_loose: bool,
}

impl Problem<'_> {
    fn cells(&self) -> f64 {
        self.long as f64 * self.dim as f64
    }

    fn read(&self) -> f64 {
        self.profile.flops_per_cell * self.cells()
    }

    /// The arithmetic of a normal product with so many vectors. For sparse rows they are one line.
    fn products(&self, vectors: usize) -> f64 {
        match self.profile.density {
            Some(density) => {
                2.0 * FLOPS_PER_CELL * (self.cells() * density + 4.0 * self.long as f64)
            }
            None => self.cells() * vectors as f64 * if self.is_single { 2.0 } else { 4.0 },
        }
    }

    fn sweep(&self, products: f64) -> f64 {
        self.read().max(products) + self.read() / 2.0
    }

    /// The Gram route, where a product of dense tiles takes `tile_time` of that in `f64`.
    fn exact_gram(&self, tile_time: f64) -> f64 {
        let (terms, entries) = (self.cells() * self.dim as f64, (self.dim as f64).powi(2));
        let by_pairs = |density: f64| {
            50.0 * terms * density.powi(2) + 1200.0 * self.cells() * density + 80.0 * entries
        };
        let scatter = (tile_time * terms).min(self.profile.density.map_or(f64::INFINITY, by_pairs));
        scatter
            + self.profile.flops_per_gram_entry * entries
            + self.read()
            + eigensolve(self.dim, self.count)
    }

    /// The Gram route from rounded cells, with the products that mend it.
    fn rough_gram(&self) -> f64 {
        let found = with_spare(self.count);
        if self.profile.density.is_some() || 3 * found >= self.dim || !Pair::is_available() {
            return f64::INFINITY;
        }
        // Many rows mostly average the rounding away, as far as `f32` results need.
        let mendings = if self.is_loose && self.long >= 40 * self.dim { 0.2 } else { 1.2 };
        let scatter = self.read() + self.cells() * (0.3 * self.dim as f64 + 12.0);
        scatter
            + mendings * self.sweep(self.products(found))
            + (1.0 + mendings) * eigensolve(self.dim, found)
    }

    /// Long rows are swept faster, and fill the registers with eight vectors in `f32` too.
    fn lanczos(&self, budget: f64, has_long_rows: bool) -> Lanczos {
        let (dim, lead) = (self.dim, if self.is_loose { 7.0 } else { 11.0 });
        let [narrow, wide] = [8, 16].map(|line| {
            // A dear reading should carry more vectors, while they leave room to iterate.
            let most_lines = (dim.saturating_sub(self.count) / (8 * line)).clamp(1, 8);
            let lines = ((self.read() / self.products(line) / 4.0) as usize).clamp(1, most_lines);
            let sweep = self.sweep(self.products(line) * lines as f64);
            let sweep = if has_long_rows { 0.7 * sweep } else { sweep };
            let sweep = sweep + sweep.min(WAKING);
            Lanczos { dim, block: lines * line, sweep, budget, lead }
        });
        if self.is_single && !has_long_rows && wide.cost(self.count) < 1.1 * narrow.cost(self.count)
        {
            wide
        } else {
            narrow
        }
    }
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
    let is_single = precision == Precision::Single;
    let is_loose = options.tol.map_or(profile.precision == Precision::Single, |tol| tol >= 1e-5);
    let problem = Problem { profile, long, dim, count, is_single, is_loose };

    // The other routes need a pass for the means, which the tall exact Gram route has built in.
    let means = if transposed { 0.0 } else { 2.0 * problem.read() };
    let integer_time = in_memory.filter(|_| !transposed).and_then(Moments::integer_tile_time);
    let exact = problem.exact_gram(integer_time.unwrap_or(if is_single { 0.5 } else { 1.0 }));
    let rounded = means + problem.rough_gram();
    let can_round = in_memory.is_some()
        && matches!(options.rank, Rank::Count(_))
        && options.solver != Some(Solver::Svd);
    // Rounding is a bet, so it must promise a gain.
    let rough = can_round && rounded < 0.95 * exact;
    let gram = match (dim > MAX_ORDER, rough) {
        (true, _) => f64::INFINITY,
        (false, true) => rounded,
        (false, false) => exact,
    };
    let is_long = |transposed| in_memory.is_some_and(|batch| has_long_rows(batch, transposed));
    let mut lanczos = problem.lanczos(gram, is_long(transposed));
    // Contiguous rows are read once in a sweep, and columns twice. That repays longer vectors, as
    // long as they add little to the memory of the input.
    let added = 8.0 * (lanczos.capacity(count) + SPARE_VECTORS) as f64 * (long - dim) as f64;
    let turned = matches!(options.rank, Rank::Count(_))
        && lanczos.has_room(count)
        && in_memory.is_some_and(|batch| added <= 0.1 * batch.bytes())
        && is_long(!transposed);
    if turned {
        lanczos = Problem { long: dim, dim: long, ..problem }.lanczos(gram, true);
    }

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
            outputs + (lanczos.capacity(count) + 8 * lanczos.block) as f64 * lanczos.dim as f64,
            job,
        )?;
    } else {
        memory::ensure(outputs, job)?;
        ensure_gram(dim, 3.0)?;
    }
    // So is `f32`, whose work is repeated if a wanted value turns out small.
    let gains_little = || problem.exact_gram(integer_time.unwrap_or(1.0)) < 1.2 * exact;
    let is_exact_gram = solver != Solver::Lanczos && !rough;
    let precision =
        if is_single && is_exact_gram && gains_little() { Precision::Double } else { precision };
    Ok(Plan { solver, reason, transposed, turned, rough, precision, lanczos })
}
