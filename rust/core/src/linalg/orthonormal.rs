//! Orthonormal sets of vectors.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::factor::{qr, svd};
use super::{
    Ahead, Tile, Update, cholesky, inner, mirror_upper, multiply, product, product_into,
    solve_lower, to_standard,
};
use crate::{Result, pool};

/// Triangles are multiplied in strips of so many columns.
const STRIP: usize = 96;

/// Orthonormalises the columns in order: each keeps its side, and loses its part along earlier ones.
pub fn orthonormalise(mut vectors: Array2<f64>) -> Result<Array2<f64>> {
    let identity = Array2::eye(vectors.ncols());
    let overlaps = overlaps(vectors.view())?;
    let excess = (&overlaps - &identity).mapv_into(f64::abs);
    if excess.iter().all(|&excess| excess <= 1e-14) {
        return Ok(vectors);
    }
    if let Ok(lower) = cholesky(overlaps.view()) {
        let inverse = solve_lower(lower.view(), identity.view())?;
        // One Cholesky step is as good as Householder's when the columns are this close already.
        let is_near = excess.rows().into_iter().all(|row| row.sum() < 0.5);
        // Two are, unless the columns are nearly dependent (Yamamoto and others, 2015).
        let condition = || (inverse.mapv(|entry| entry * entry) * overlaps.diag()).sum().sqrt();
        if is_near || condition() < 1e5 {
            times_triangle(vectors.view_mut(), inverse.t())?;
            return if is_near { Ok(vectors) } else { orthonormalise(vectors) };
        }
    }
    let (basis, triangle) = qr(vectors.view())?;
    Ok(to_standard(basis.view()) * triangle.diag().mapv(|pivot| 1f64.copysign(pivot)))
}

/// `vectorsᵀ·vectors`. Little more than its upper triangle is multiplied.
fn overlaps(vectors: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut overlaps = Array2::zeros((vectors.ncols(), vectors.ncols()));
    for strip in pool::pieces(0..vectors.ncols(), STRIP) {
        let part = inner(vectors.slice(s![.., ..strip.end]), vectors.slice(s![.., strip.clone()]))?;
        overlaps.slice_mut(s![..strip.end, strip]).assign(&part);
    }
    mirror_upper(overlaps.view_mut());
    Ok(overlaps)
}

/// Multiplies by an upper triangle, in place.
fn times_triangle(mut vectors: ArrayViewMut2<f64>, triangle: ArrayView2<f64>) -> Result<()> {
    let (cost, count) = ((vectors.len() * (triangle.ncols() + 20)) as f64, triangle.ncols());
    let triangle = Tile::<f64>::of(triangle);
    let height = (4096 / count).next_multiple_of(96).max(96);
    let mut bands: Vec<_> = vectors.axis_chunks_iter_mut(Axis(0), height).collect();
    pool::parallel(cost, || {
        pool::for_each(&mut bands, |_, band| {
            let old = Tile::of(band.view());
            for strip in pool::pieces(0..count, STRIP / 2) {
                let terms = triangle.top(strip.end).slice_move(s![.., strip.start..]);
                let (old, new) =
                    (old.corner(band.nrows(), strip.end), band.slice_mut(s![.., strip]));
                multiply(old, terms, new, Update::Assign, &mut Ahead::default());
            }
            Ok(())
        })
    })
}

/// Subtracts from `vectors` their part in the span of the orthonormal `basis`, and returns its
/// coordinates.
pub fn remove_span(basis: ArrayView2<f64>, vectors: ArrayViewMut2<f64>) -> Result<Array2<f64>> {
    let coordinates = inner(basis, vectors.view())?;
    product_into(basis, coordinates.view(), vectors, Update::Add(-1.0))?;
    Ok(coordinates)
}

/// Extends orthonormal columns to `count` of them, by the same random ones every time.
pub fn complete(basis: Array2<f64>, count: usize) -> Result<Array2<f64>> {
    if basis.ncols() >= count {
        return Ok(basis);
    }
    let added = random_complement(basis.view(), count - basis.ncols())?;
    let whole =
        ndarray::concatenate(Axis(1), &[basis.view(), added.view()]).expect("equal lengths");
    Ok(to_standard(whole.view()))
}

/// So many orthonormal columns outside the span of the orthonormal `basis`, the same every time.
pub fn complement(basis: ArrayView2<f64>, count: usize) -> Result<Array2<f64>> {
    let known = basis.ncols();
    if 2 * count < known {
        return random_complement(basis, count);
    }
    // The reflection that takes the first axes to the basis takes the next ones out of its span.
    let top = svd(basis.slice(s![..known, ..]))?;
    let mut normals = product(basis, top.right.view())?;
    normals.slice_mut(s![..known, ..]).zip_mut_with(&top.left, |entry, axis| *entry += axis);
    let weights = &normals.slice(s![known..known + count, ..]) / &(-1.0 - Array1::from(top.values));
    let mut added = product(normals.view(), weights.t())?;
    added.slice_mut(s![known.., ..]).diag_mut().mapv_inplace(|entry| entry + 1.0);
    Ok(added)
}

fn random_complement(basis: ArrayView2<f64>, count: usize) -> Result<Array2<f64>> {
    let mut added = random_vectors(basis.nrows(), count, &mut Pcg64Mcg::seed_from_u64(0));
    for _ in 0..2 {
        remove_span(basis, added.view_mut())?;
        added = orthonormalise(added)?;
    }
    Ok(added)
}

/// Vectors with independent entries, uniform between −1 and 1.
pub fn random_vectors(len: usize, count: usize, random: &mut Pcg64Mcg) -> Array2<f64> {
    Array2::from_shape_simple_fn((len, count), || 2.0 * random.random::<f64>() - 1.0)
}
