//! Moments from dense tiles.

use std::ops::Range;

use ndarray::{Array2, Axis, concatenate};

use super::Moments;
use super::running::{Running, Tiles};
use crate::data::Batch;
use crate::linalg::{
    DEVIATING, Filled, SHORT, Strip, Tile, Update, accumulate_scatter, multiply_thin, product_into,
    strip_ranges,
};
use crate::{Real, Result, pool};

pub(super) fn scan_whole<T: Real>(
    batch: &Batch,
    rows: Range<usize>,
    unit: &[f64],
) -> Result<Moments> {
    let mut strips: Vec<_> = strip_ranges(unit.len())
        .map(|columns| Running::<T>::new(batch, columns.clone(), &unit[columns], Tiles::ByRows))
        .collect();
    let scatter = accumulate_scatter(rows, unit.len(), &mut strips, |rows, work| {
        batch.ahead(rows, 0..unit.len(), work)
    })?;
    let (moments, excess): (Vec<_>, Vec<_>) = strips.into_iter().map(Running::finish).unzip();
    let moments = Moments::side_by_side(&moments);
    let excess: Vec<_> = excess.iter().map(|strip| strip.view()).collect();
    let excess = concatenate(Axis(1), &excess).expect("one row for each tile");
    with_scatter(moments, scatter, excess)
}

/// As [`scan_whole`], for so few columns that vectors are better laid along them.
pub(super) fn scan_narrow(batch: &Batch, rows: Range<usize>, unit: &[f64]) -> Result<Moments> {
    let width = unit.len();
    let step = ((4096 / width.max(4)).next_multiple_of(8) - 1).min(rows.len());
    let (mut tile, mut scatter) = (Tile::new(width, step + 1), Array2::zeros((width, width)));
    let mut running = Running::<f64>::new(batch, 0..width, unit, Tiles::ByColumns);
    for piece in pool::pieces(rows.clone(), step) {
        pool::checkpoint()?;
        let next = piece.end..rows.end.min(piece.end + step);
        let ahead = &mut batch.ahead(next, 0..width, step * width * (DEVIATING + width / 2));
        let Filled { rows: height, weight } = running.fill(piece.clone(), &mut tile, ahead)?;
        let columns = tile.corner(width, height);
        multiply_thin(columns, columns.t(), scatter.view_mut(), Update::AddUpper(weight), ahead);
        pool::advance(piece.len());
    }
    let (moments, excess) = running.finish();
    with_scatter(moments, scatter, excess)
}

fn with_scatter(
    mut moments: Moments,
    mut products: Array2<f64>,
    excess: Array2<f64>,
) -> Result<Moments> {
    if !excess.is_empty() {
        product_into(excess.t(), excess.view(), products.view_mut(), Update::Add(-1.0))?;
    }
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
    let step = if by_columns { 64 * T::LINE } else { 64 }.min(rows.len());
    let mut tile = if by_columns { Tile::new(width, step) } else { Tile::new(step, width) };
    let mut running =
        Running::<T>::new(batch, columns.clone(), unit, Tiles::Scratch { by_columns });
    for piece in pool::pieces(rows.clone(), step) {
        pool::checkpoint()?;
        let next = piece.end..rows.end.min(piece.end + step);
        let ahead = &mut batch.ahead(next, columns.clone(), step * width * DEVIATING);
        running.fill(piece, &mut tile, ahead)?;
    }
    Ok(running.finish().0)
}
