//! Moments from dense tiles.

use std::ops::Range;

use ndarray::{Array2, Axis, concatenate};

use super::Moments;
use super::running::{Running, Tiles};
use crate::data::Batch;
use crate::linalg::{
    Ahead, DEVIATING, Filled, SHORT, Strip, Tile, Update, accumulate_scatter, multiply_thin,
    product_into, strip_ranges,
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
    let (moments, corrections): (Vec<_>, Vec<_>) = strips.into_iter().map(Running::finish).unzip();
    let moments = Moments::side_by_side(&moments);
    let corrections: Vec<_> = corrections.iter().map(|strip| strip.view()).collect();
    let corrections = concatenate(Axis(1), &corrections).expect("the same spans");
    with_scatter(moments, scatter, corrections)
}

/// As [`scan_whole`], for so few columns that vectors are better laid along them.
pub(super) fn scan_narrow<T: Real>(
    batch: &Batch,
    rows: Range<usize>,
    unit: &[f64],
) -> Result<Moments> {
    let width = unit.len();
    let step = (512 * T::LINE / width.max(4)).next_multiple_of(T::LINE).min(rows.len());
    let (mut tile, mut scatter) = (Tile::new(width, step), Array2::zeros((width, width)));
    let mut products = Array2::zeros((width, width));
    let mut running = Running::<T>::new(batch, 0..width, unit, Tiles::ByColumns);
    for piece in pool::pieces(rows.clone(), step) {
        pool::checkpoint()?;
        let next = piece.end..rows.end.min(piece.end + step);
        let ahead = &mut batch.ahead(next, 0..width, step * width * (DEVIATING + width / 2));
        let Filled { rows: height, weight } = running.fill(piece.clone(), &mut tile, ahead)?;
        let columns = tile.corner(width, height);
        products.fill(T::zero());
        multiply_thin(columns, columns.t(), products.view_mut(), Update::AddUpper(1.0), ahead);
        scatter.zip_mut_with(&products, |sum, product| *sum += weight * product.widen());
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
