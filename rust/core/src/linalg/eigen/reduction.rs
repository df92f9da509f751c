//! Householder's reduction to tridiagonal form, with one pass over the triangle for each column.
//!
//! The pass applies one column's update and multiplies by the next column's reflector.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::Tridiagonal;
use crate::linalg::{Tile, simd_fn, vectorised};
use crate::{Result, pool};

/// The triangle is kept in whole squares of this side, which are cache lines.
const SIDE: usize = 8;
/// Rows that share each load of the vectors.
const GROUP: usize = 4;
/// Entries that are worth a task of their own.
const TASK: usize = 15_000;

/// The rows of the tile that holds the vectors. The pending update is `−u·wᵀ − w·uᵀ`.
const U: usize = 0;
const W: usize = 1;
const REFLECTOR: usize = 2;

/// Reduces the upper triangle of `rows`. Row `i` becomes the `v` of the reflector `I − v·vᵀ` of
/// step `i`, which is zero up to and including entry `i`.
pub fn reduce(rows: &mut [f64], order: usize) -> Result<Tridiagonal> {
    let padded = order.next_multiple_of(SIDE);
    let mut triangle = Tile::<f64>::new(padded, padded);
    for index in 0..order {
        let row = triangle.row_mut(index);
        row[index..order].copy_from_slice(&rows[index * order..][index..order]);
        (index / SIDE * SIDE..index).for_each(|left| row[left] = rows[left * order + index]);
    }
    let mut vectors = Tile::<f64>::new(3, padded);
    let mut products = Tile::<f64>::new(bands(padded), padded);
    let mut result = Tridiagonal { diagonal: vec![0.0; order], beside: vec![0.0; order] };
    for (step, row) in rows.chunks_exact_mut(order).enumerate() {
        (result.diagonal[step], result.beside[step]) = vectorised(
            #[inline(always)]
            || reflect(&triangle.row(step)[..padded], step, &mut vectors),
        );
        row.copy_from_slice(&vectors.row(REFLECTOR)[..order]);
        let bands = pass(&mut triangle, (step + 1) / GROUP * GROUP, &vectors, &mut products)?;
        vectorised(
            #[inline(always)]
            || next_update(&mut products, bands, step, &mut vectors),
        );
    }
    Ok(result)
}

fn bands(order: usize) -> usize {
    1 << (order * order / (2 * TASK)).max(1).ilog2()
}

/// Finds the reflector that clears the updated row, and returns the two entries that it leaves.
#[inline(always)]
fn reflect(row: &[f64], step: usize, vectors: &mut Tile<f64>) -> (f64, f64) {
    let stride = vectors.stride();
    let (pending, reflector) = vectors.values_mut().split_at_mut(REFLECTOR * stride);
    let (u, w) = pending.split_at(stride);
    let start = step / SIDE * SIDE;
    let reflector = &mut reflector[start..row.len()];
    let terms = row[start..].iter().zip(u[start..].iter().zip(&w[start..]));
    for (out, (entry, (u_entry, w_entry))) in reflector.iter_mut().zip(terms) {
        *out = entry - (u[step] * w_entry + w[step] * u_entry);
    }
    let (diagonal, next) = (reflector[step - start], step + 1 - start);
    reflector[..next].fill(0.0);
    let length = dot(reflector, reflector).sqrt();
    if length < 1e-140 {
        reflector.fill(0.0);
        return (diagonal, 0.0);
    }
    let length = length.copysign(reflector[next]);
    reflector[next] += length;
    let factor = (length * reflector[next]).sqrt().recip();
    reflector.iter_mut().for_each(|entry| *entry *= factor);
    (diagonal, -length)
}

/// Updates the rows from `first` on. Their product with the reflector is the sum of the returned
/// number of rows of `products`.
fn pass(
    triangle: &mut Tile<f64>,
    first: usize,
    vectors: &Tile<f64>,
    products: &mut Tile<f64>,
) -> Result<usize> {
    let (order, stride) = (triangle.view_mut().nrows(), triangle.stride());
    let (mut rows, count) = (&mut triangle.values_mut()[first * stride..], bands(order - first));
    if count == 1 {
        update_and_multiply(rows, first, order, vectors, products.row_mut(0));
        return Ok(1);
    }
    // Bands of equal area.
    let edge = |band: usize| {
        let left = (order - first) as f64 * (1.0 - band as f64 / count as f64).sqrt();
        order - left as usize / GROUP * GROUP
    };
    let mut tasks: Vec<_> = (products.values_mut().chunks_exact_mut(stride).zip(0..count))
        .map(|(product, band)| {
            let entries = ..(edge(band + 1) - edge(band)) * stride;
            (rows.split_off_mut(entries).expect("within the triangle"), product)
        })
        .collect();
    pool::for_each(&mut tasks, |band, (rows, product)| {
        update_and_multiply(rows, edge(band), order, vectors, product);
        Ok(())
    })?;
    Ok(count)
}

/// Turns the product with the reflector into the next pending update, and clears it.
#[inline(always)]
fn next_update(products: &mut Tile<f64>, bands: usize, step: usize, vectors: &mut Tile<f64>) {
    let (stride, start) = (vectors.stride(), step / SIDE * SIDE);
    let (pending, reflector) = vectors.values_mut().split_at_mut(REFLECTOR * stride);
    let (u, w) = pending.split_at_mut(stride);
    let (u, w, reflector) = (&mut u[start..], &mut w[start..], &reflector[start..]);
    w.fill(0.0);
    for product in products.values_mut().chunks_exact_mut(stride).take(bands) {
        for (sum, part) in w.iter_mut().zip(&mut product[start..]) {
            *sum += std::mem::take(part);
        }
    }
    let half = 0.5 * dot(w, reflector);
    for ((u, w), entry) in u.iter_mut().zip(w.iter_mut()).zip(reflector) {
        (*u, *w) = (*entry, *w - half * entry);
    }
    w[..=step - start].fill(0.0);
}

/// For whole cache lines.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; SIDE];
    for (a, b) in a.as_chunks::<SIDE>().0.iter().zip(b.as_chunks::<SIDE>().0) {
        (0..SIDE).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum()
}

simd_fn! {
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    fn update_and_multiply<T: crate::Real>(
        simd,
        rows: &'a mut [T],
        first: usize,
        order: usize,
        vectors: &'a Tile<T>,
        product: &'a mut [T],
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let (len, stride) = (order / lanes, vectors.stride() / lanes);
        let (u, w, v) = (vectors.row(U), vectors.row(W), vectors.row(REFLECTOR));
        let line = |values: &'a [T]| &cast_slice::<_, T::Vector<S>>(values)[..len];
        let (us, ws, vs) = (line(u), line(w), line(v));
        let groups = cast_slice_mut::<_, T::Vector<S>>(rows).chunks_exact_mut(GROUP * stride);
        for (group, top) in groups.zip((first..).step_by(GROUP)) {
            let (upper, lower) = group.split_at_mut(2 * stride);
            let ((a, b), (c, d)) = (upper.split_at_mut(stride), lower.split_at_mut(stride));
            let rows = [&mut a[..len], &mut b[..len], &mut c[..len], &mut d[..len]];
            let zero = T::Vector::<S>::zeroed();
            let (mut own, mut dots) = ([[zero; 3]; GROUP], [zero; GROUP]);
            for row in 0..GROUP {
                let at = top + row;
                own[row] = [T::splat(simd, -u[at]), T::splat(simd, -w[at]), T::splat(simd, v[at])];
            }
            let square = top / SIDE * SIDE;
            let before: [T; SIDE] = *product[square..].first_chunk().expect("whole lines");
            let sums = &mut cast_slice_mut::<_, T::Vector<S>>(product)[..len];
            for at in square / lanes..len {
                // The compiler would load these again after each store.
                let (u, w, v, mut sum) = (us[at], ws[at], vs[at], sums[at]);
                for row in 0..GROUP {
                    let entries = T::fused(simd, own[row][0], w, rows[row][at]);
                    let entries = T::fused(simd, own[row][1], u, entries);
                    rows[row][at] = entries;
                    dots[row] = T::fused(simd, entries, v, dots[row]);
                    sum = T::fused(simd, entries, own[row][2], sum);
                }
                sums[at] = sum;
            }
            // The square on the diagonal is whole, so it has no mirror image to add.
            product[square..][..SIDE].copy_from_slice(&before);
            for row in 0..GROUP {
                product[top + row] += T::total(simd, dots[row]);
            }
        }
    }
}
