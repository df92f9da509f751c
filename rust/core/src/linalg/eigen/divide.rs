//! The eigenpairs of a tridiagonal matrix by divide and conquer (Cuppen, 1981).
//!
//! No tie or cluster troubles it. Vectors are rows here, and in no order until the end.

use ndarray::{Array2, ArrayViewMut2, Axis, Zip, s};

use super::secular::{Root, Secular};
use super::{Eigenpairs, Tridiagonal, descending, jacobi};
use crate::linalg::{Tile, Update, copy, product_into, vectorised};
use crate::real::unit_for;
use crate::{Result, pool};

/// A coupling this far below the matrix's largest entry is rounding error.
const NEGLIGIBLE: f64 = 2.0 * f64::EPSILON;
/// Roots, or poles, that are worth a task of their own.
const TASK: usize = 64;

/// The `count` largest eigenpairs.
pub fn leading(matrix: Tridiagonal, count: usize) -> Result<Eigenpairs> {
    let Tridiagonal { diagonal: mut values, mut beside } = matrix;
    let order = values.len();
    let unit = unit_for(values.iter().chain(&beside).fold(0.0, |top, x| x.abs().max(top)));
    values.iter_mut().chain(&mut beside).for_each(|entry| *entry *= unit);
    let mut rows = Array2::zeros((order, order));
    let cost = (order as f64 + 500.0) * (order as f64).powi(2);
    pool::parallel(cost, || solve(&mut values, &beside, rows.view_mut(), count))?;
    let kept = &descending(&values)[..count];
    let mut vectors = Array2::zeros((order, count));
    for (kept, out) in kept.chunks(32).zip(vectors.axis_chunks_iter_mut(Axis(1), 32)) {
        copy(gather(&rows.view_mut(), kept).corner(kept.len(), order).t(), out);
    }
    Ok(Eigenpairs { values: kept.iter().map(|&row| values[row] / unit).collect(), vectors })
}

fn gather(matrix: &ArrayViewMut2<f64>, rows: &[usize]) -> Tile<f64> {
    let mut tile = Tile::new(rows.len(), matrix.ncols());
    for (at, &row) in rows.iter().enumerate() {
        let entries = matrix.row(row).to_slice().expect("row-major");
        tile.row_mut(at)[..entries.len()].copy_from_slice(entries);
    }
    tile
}

/// Turns the diagonal into the eigenvalues, and the zeros of `rows` into the vectors of at least
/// the `count` largest.
fn solve(
    values: &mut [f64],
    beside: &[f64],
    mut rows: ArrayViewMut2<f64>,
    count: usize,
) -> Result<()> {
    let order = values.len();
    if order <= jacobi::MOST {
        for at in 0..order {
            rows[[at, at]] = values[at];
            rows.get_mut([at, at + 1]).into_iter().for_each(|entry| *entry = beside[at]);
        }
        let pairs = jacobi::eigenpairs(rows.view());
        values.copy_from_slice(&pairs.values);
        rows.assign(&pairs.vectors.t());
        return Ok(());
    }
    // The matrix is two independent halves, plus `z·zᵀ` for a `z` with one entry in each.
    let half = (order / 2).next_multiple_of(4);
    let coupling = beside[half - 1];
    values[half - 1..=half].iter_mut().for_each(|entry| *entry -= coupling.abs());
    let (first, last) = values.split_at_mut(half);
    let (top, bottom) = rows.multi_slice_mut((s![..half, ..half], s![half.., half..]));
    let halves = pool::join(
        || solve(first, &beside[..half], top, order),
        || solve(last, &beside[half..], bottom, order),
    );
    halves.0.and(halves.1)?;
    let root = coupling.abs().sqrt();
    let poles = descending(values).into_iter().map(|row| match row < half {
        true => Pole { row, z: root * rows[[row, half - 1]], reach: Reach::Top },
        false => Pole { row, z: root.copysign(coupling) * rows[[row, half]], reach: Reach::Bottom },
    });
    let poles = deflate(poles.collect(), 2f64.sqrt() * root, values, &mut rows);
    if poles.is_empty() { Ok(()) } else { merge(&poles, half, values, rows, count) }
}

/// An eigenpair of the halves, with its entry of `z`.
#[derive(Clone, Copy)]
struct Pole {
    row: usize,
    z: f64,
    reach: Reach,
}

/// The halves in which a vector has entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Top,
    Both,
    Bottom,
}

/// Drops the poles that are eigenpairs of the whole already, or become one by a rotation with
/// their neighbour. `length` is that of `z`.
fn deflate(
    poles: Vec<Pole>,
    length: f64,
    values: &mut [f64],
    rows: &mut ArrayViewMut2<f64>,
) -> Vec<Pole> {
    let mut coupled: Vec<Pole> = Vec::with_capacity(poles.len());
    for mut pole in poles.into_iter().filter(|pole| pole.z.abs() * length > NEGLIGIBLE) {
        let is_tied = |last: &mut Pole| {
            let gap = values[last.row] - values[pole.row];
            gap * (last.z * pole.z).abs() <= NEGLIGIBLE * (last.z * last.z + pole.z * pole.z)
        };
        if let Some(last) = coupled.pop_if(is_tied) {
            let z = last.z.hypot(pole.z);
            let (cosine, sine) = (pole.z / z, last.z / z);
            let (freed, kept) = rows.multi_slice_mut((s![last.row, ..], s![pole.row, ..]));
            Zip::from(freed).and(kept).for_each(|a, b| {
                (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
            });
            let (high, low) = (values[last.row], values[pole.row]);
            let shift = sine * sine * (high - low);
            (values[last.row], values[pole.row]) = (high - shift, high.min(low + shift));
            pole.z = z;
            pole.reach = if last.reach == pole.reach { pole.reach } else { Reach::Both };
        }
        coupled.push(pole);
    }
    coupled
}

/// Replaces the poles by the eigenpairs that they give together, which take the first rows.
fn merge(
    poles: &[Pole],
    half: usize,
    values: &mut [f64],
    mut rows: ArrayViewMut2<f64>,
    count: usize,
) -> Result<()> {
    let (len, count) = (poles.len(), count.min(poles.len()));
    let secular = Secular {
        poles: poles.iter().map(|pole| values[pole.row]).collect(),
        weights: poles.iter().map(|pole| pole.z * pole.z).collect(),
    };
    let (mut roots, mut weights) = (vec![Root::default(); len], vec![0.0; len]);
    in_tasks(roots.chunks_mut(TASK), |first, out| secular.roots(first, out))?;
    in_tasks(weights.chunks_mut(TASK), |first, out| secular.exact_weights(&roots, first, out))?;

    // In this order the product skips the zeros of each half.
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by_key(|&at| poles[at].reach);
    let places: Vec<f64> = order.iter().map(|&at| secular.poles[at]).collect();
    let z: Vec<f64> = order.iter().map(|&at| weights[at].sqrt().copysign(poles[at].z)).collect();
    let mut mix = Tile::new(count, len);
    let stride = mix.stride();
    in_tasks(mix.values_mut().chunks_mut(TASK * stride), |first, band| {
        for (root, vector) in roots[first..].iter().zip(band.chunks_exact_mut(stride)) {
            write_vector(*root, &places, &z, vector);
        }
    })?;
    let sources: Vec<usize> = order.iter().map(|&at| poles[at].row).collect();
    let [both, bottom] = [Reach::Both, Reach::Bottom]
        .map(|reach| order.partition_point(|&at| poles[at].reach < reach));
    let mut is_free = vec![false; values.len()];
    sources.iter().for_each(|&row| is_free[row] = true);
    let moves =
        (0..len).filter(|&row| !is_free[row]).zip(sources.iter().filter(|&&row| row >= len));
    let moves: Vec<(usize, usize)> = moves.map(|(from, &to)| (from, to)).collect();

    let update = |mut side: ArrayViewMut2<f64>, terms: std::ops::Range<usize>| {
        let old = gather(&side, &sources[terms.clone()]);
        for &(from, to) in &moves {
            let (from, mut to) = side.multi_slice_mut((s![from, ..], s![to, ..]));
            to.assign(&from);
        }
        let old = old.corner(terms.len(), side.ncols());
        let mix = mix.corner(count, len).slice_move(s![.., terms]);
        product_into(mix, old, side.slice_mut(s![..count, ..]), Update::Assign)
    };
    let (left, right) = rows.view_mut().split_at(Axis(1), half);
    let sides = pool::join(|| update(left, 0..bottom), || update(right, both..len));
    moves.iter().for_each(|&(from, to)| values[to] = values[from]);
    values.iter_mut().zip(roots).for_each(|(value, root)| *value = root.value());
    sides.0.and(sides.1)
}

/// Calls `work` on each chunk of [`TASK`] items, with the index of its first.
fn in_tasks<'a, T: Send + 'a>(
    chunks: impl Iterator<Item = &'a mut [T]>,
    work: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    pool::for_each(&mut chunks.collect::<Vec<_>>(), |index, chunk| {
        work(index * TASK, chunk);
        Ok(())
    })
}

/// Writes the root's unit vector to a row of whole cache lines.
fn write_vector(root: Root, poles: &[f64], z: &[f64], out: &mut [f64]) {
    vectorised(
        #[inline(always)]
        || {
            for (out, (pole, z)) in out.iter_mut().zip(poles.iter().zip(z)) {
                *out = z / root.up_to(*pole);
            }
            let factor = super::reduction::dot(out, out).sqrt().recip();
            out.iter_mut().for_each(|entry| *entry *= factor);
        },
    );
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    /// An entry of the diagonal and the one beside it, from its index and two numbers in 0..1.
    type Kind = fn(f64, f64, f64) -> (f64, f64);

    const KINDS: [Kind; 9] = [
        |_, a, b| (a - 0.5, b - 0.5),
        |_, _, _| (2.0, -1.0),
        |_, _, _| (0.0, 0.0),
        // Wilkinson's matrices have pairs of close values, and gluing them makes clusters.
        |at, _, _| ((at % 21.0 - 10.0).abs(), if at % 21.0 == 20.0 { 1e-12 } else { 1.0 }),
        |at, _, _| ((at - 50.0).abs(), 1.0),
        |at, a, b| (a * 0.8f64.powf(at), b * 0.8f64.powf(at)),
        |_, a, b| (1.0 + 1e-14 * a, 1e-14 * b),
        |_, a, b| (1e-20f64.powf(a), 1e-20f64.powf(b)),
        |_, a, b| ((3.0 * a).floor(), 1e-16f64.powf(b)),
    ];

    fn largest(matrix: Array2<f64>) -> f64 {
        assert!(matrix.iter().all(|entry| entry.is_finite()));
        matrix.fold(0.0, |top, entry| entry.abs().max(top))
    }

    #[test]
    fn clustered_and_graded_matrices_get_orthonormal_eigenvectors() {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        for (order, kind) in (9..40).chain([101, 210]).flat_map(|n| KINDS.map(|kind| (n, kind))) {
            let (diagonal, mut beside): (Vec<_>, Vec<_>) =
                (0..order).map(|at| kind(at as f64, random.random(), random.random())).unzip();
            beside[order - 1] = 0.0;
            let dense = Array2::from_shape_fn((order, order), |(i, j)| match i.abs_diff(j) {
                0 => diagonal[i],
                1 => beside[i.min(j)],
                _ => 0.0,
            });
            let matrix = Tridiagonal { diagonal, beside };
            let all = leading(matrix.clone(), order).unwrap();
            assert!(all.values.is_sorted_by(|a, b| a >= b));
            let residuals =
                dense.dot(&all.vectors) - &all.vectors * Array1::from(all.values.clone());
            assert!(largest(residuals) <= 4e-15 * largest(dense));
            assert!(largest(all.vectors.t().dot(&all.vectors) - Array2::<f64>::eye(order)) < 4e-15);

            let some = leading(matrix, order / 3).unwrap();
            assert_eq!(some.values, all.values[..order / 3]);
            assert_eq!(some.vectors, all.vectors.slice(s![.., ..order / 3]));
        }
    }
}
