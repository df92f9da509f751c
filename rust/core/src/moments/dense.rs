//! Moments from dense tiles.

use std::ops::Range;

use ndarray::{Array2, Axis, concatenate};

use super::Moments;
use super::running::{Running, Tiles};
use crate::data::Batch;
use crate::linalg::{
    Ahead, DEVIATING, Filled, SHORT, Strip, Tile, Update, accumulate_scatter, multiply_thin,
    product_into, strip_ranges, vectorised,
};
use crate::{Real, Result, pool};

/// The most columns whose products stay in the second-level cache, to be added to band by band.
const SHORT_ROW: usize = 320;

pub(super) fn scan_whole<T: Real>(
    batch: &Batch,
    rows: Range<usize>,
    unit: &[f64],
) -> Result<Moments> {
    if unit.len() <= SHORT_ROW {
        let running = Running::<T>::new(batch, 0..unit.len(), unit, Tiles::Products);
        if running.is_plain(rows.clone()) {
            return scan_short_rows(running, rows, unit.len());
        }
    }
    let mut strips: Vec<_> = strip_ranges(unit.len())
        .map(|columns| Running::<T>::new(batch, columns.clone(), &unit[columns], Tiles::ByRows))
        .collect();
    let scatter = accumulate_scatter(rows, unit.len(), &mut strips, |rows, work| {
        batch.ahead(rows, 0..unit.len(), work)
    })?;
    let (moments, corrections): (Vec<_>, Vec<_>) = strips.into_iter().map(Running::finish).unzip();
    let moments = Moments::side_by_side(&moments);
    let corrections: Vec<_> = corrections.iter().map(|strip| strip.view()).collect();
    let corrections = concatenate(Axis(1), &corrections).expect("the same spans");
    with_scatter(moments, scatter, corrections)
}

/// As [`scan_whole`], for rows so short that they are multiplied as they are read.
fn scan_short_rows<T: Real>(
    mut running: Running<T>,
    rows: Range<usize>,
    width: usize,
) -> Result<Moments> {
    let mut products = Tile::new(width.next_multiple_of(8), width);
    let (mut scatter, mut first) = (Array2::zeros((width, width)), rows.start);
    while first < rows.end {
        pool::checkpoint()?;
        // The first tile is read twice, so it is short.
        let end = rows.end.min(first + (first - rows.start).clamp(256, 2048));
        let Filled { weight, .. } =
            running.fill(first..end, &mut products, &mut Ahead::default())?;
        take_products(&mut scatter, &mut products, weight);
        pool::advance(end - first);
        first = end;
    }
    let (moments, corrections) = running.finish();
    with_scatter(moments, scatter, corrections)
}

/// Moves the upper triangle of `products` into the scatter.
fn take_products<T: Real>(scatter: &mut Array2<f64>, products: &mut Tile<T>, weight: f64) {
    let width = scatter.ncols();
    let rows = scatter.as_slice_mut().expect("row-major").chunks_exact_mut(width);
    vectorised(
        #[inline(always)]
        || {
            for (index, sums) in rows.enumerate() {
                for (sum, product) in
                    sums[index..].iter_mut().zip(&mut products.row_mut(index)[index..])
                {
                    *sum += weight * std::mem::replace(product, T::zero()).widen();
                }
            }
        },
    );
}

/// As [`scan_whole`], for few or contiguous columns, where vectors are better laid along them.
pub(super) fn scan_narrow<T: Real>(
    batch: &Batch,
    rows: Range<usize>,
    unit: &[f64],
) -> Result<Moments> {
    let width = unit.len();
    let step = (512 * T::LINE / width.clamp(4, 12)).next_multiple_of(T::LINE).min(rows.len());
    let (mut tile, mut scatter) = (Tile::new(width, step), Array2::zeros((width, width)));
    let mut products = Tile::new(width, width);
    let mut running = Running::<T>::new(batch, 0..width, unit, Tiles::ByColumns);
    for piece in pool::pieces(rows.clone(), step) {
        pool::checkpoint()?;
        let next = piece.end..rows.end.min(piece.end + step);
        let ahead = &mut batch.ahead(next, 0..width, step * width * (DEVIATING + width / 2));
        let Filled { rows: height, weight } = running.fill(piece.clone(), &mut tile, ahead)?;
        let columns = tile.corner(width, height);
        multiply_thin(columns, columns.t(), products.view_mut(), Update::AddUpper(1.0), ahead);
        take_products(&mut scatter, &mut products, weight);
        pool::advance(piece.len());
    }
    let (moments, corrections) = running.finish();
    with_scatter(moments, scatter, corrections)
}

fn with_scatter(
    mut moments: Moments,
    mut products: Array2<f64>,
    corrections: Array2<f64>,
) -> Result<Moments> {
    let mut signed = corrections.clone();
    signed.axis_iter_mut(Axis(0)).skip(1).step_by(2).for_each(|mut excess| excess *= -1.0);
    product_into(corrections.t(), signed.view(), products.view_mut(), Update::Add(1.0))?;
    moments.keep_scatter(products);
    Ok(moments)
}

pub(super) fn scan_diagonal<T: Real>(
    batch: &Batch,
    rows: Range<usize>,
    columns: Range<usize>,
    unit: &[f64],
) -> Result<Moments> {
    let width = columns.len();
    let by_columns = rows.len() >= SHORT && (width < SHORT || batch.by_columns());
    let mut running =
        Running::<T>::new(batch, columns.clone(), unit, Tiles::Scratch { by_columns });
    let converts = running.converts();
    let step = match (by_columns, converts) {
        (true, _) => 64 * T::LINE,
        (false, true) => (32_768 / width).clamp(16, 64),
        (false, false) => (65_536 / width).clamp(64, 512),
    };
    let shape = if converts { (step.min(rows.len()), width) } else { (0, 0) };
    let mut tile =
        if by_columns { Tile::new(shape.1, shape.0) } else { Tile::new(shape.0, shape.1) };
    for piece in pool::pieces(rows.clone(), step) {
        pool::checkpoint()?;
        running.fill(piece, &mut tile, &mut Ahead::default())?;
    }
    Ok(running.finish().0)
}
