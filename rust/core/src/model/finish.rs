//! The one constructor that turns any solver's spectrum into a model: rank, null directions, signs.

use ndarray::{Array2, Axis, Zip, s};

use super::{Model, Parts};
use crate::data::Scaling;
use crate::linalg::{complement, copy_on_pool, orthonormalise};
use crate::real::norm;
use crate::solve::{Frame, Solution, ingredients};
use crate::{Options, Precision, Rank, Result, Rows};

impl Model {
    /// `rows` are read once more if the discarded variance is too small to get by subtraction.
    pub(crate) fn finish(
        mut solution: Solution,
        options: &Options,
        rows: Option<&dyn Rows>,
    ) -> Result<Self> {
        let Solution { frame, goal, spectrum, .. } = &mut solution;
        let found = goal.count_among(&spectrum.values).min(spectrum.vectors.ncols());
        let sizes = ingredients(spectrum.vectors.slice(s![.., ..found]), &frame.norms);
        let kept: Vec<usize> =
            (0..found).filter(|&j| spectrum.values[j] > goal.null() * sizes[j]).collect();
        let mut values: Vec<f64> = kept.iter().map(|&j| spectrum.values[j]).collect();
        let count = match options.rank {
            Rank::Count(count) => count,
            Rank::All => frame.most,
            Rank::Fraction(_) => values.len().max(1),
        };
        let mut vectors = std::mem::take(&mut spectrum.vectors);
        for (to, &from) in kept.iter().enumerate().filter(|(to, from)| to != *from) {
            let (from, to) = vectors.multi_slice_mut((s![.., from], s![.., to]));
            Zip::from(from).and(to).for_each(std::mem::swap);
        }
        // The null vectors of a whole spectrum are as good as any that could be made up.
        let usable = if spectrum.is_whole { count.min(vectors.ncols()) } else { kept.len() };
        vectors.slice_collapse(s![.., ..usable]);
        let mut components = fill_up(vectors, kept.len(), frame, count)?;
        fix_signs(&mut components, goal.precision);

        let discarded = if count >= frame.max_rank
            || frame.total == 0.0
            || (values.len() < count && !spectrum.is_whole)
        {
            0.0
        } else if spectrum.is_whole {
            norm(spectrum.values[found..].iter().copied())
        } else {
            solution.discarded(components.view(), &values, rows)?
        };
        let Solution { frame, goal, spectrum, report, .. } = solution;
        let is_rounding = discarded <= goal.null() * frame.total
            && !(spectrum.is_whole
                && values.last().is_some_and(|last| discarded > goal.null() * last)
                && goal.precision == Precision::Double);
        values.resize(count, 0.0);
        let Frame { scaling: Scaling { origin, low, .. }, gain, .. } = frame;
        Ok(Self::of(Parts {
            mean: origin,
            mean_low: low,
            scale: frame.scale,
            components,
            singular_values: values.iter().map(|value| value / gain).collect(),
            column_norms: frame.norms.iter().map(|norm| norm / gain).collect(),
            total_norm: frame.total / gain,
            discarded_norm: if is_rounding { 0.0 } else { discarded / gain },
            divisor: frame.divisor,
            n_samples: Some(frame.count),
            whiten: options.whiten,
            fills_gaps: false,
            precision: goal.precision,
            report,
        }))
    }
}

/// The first `found` vectors as rows, cleared of constant columns, and then null directions up to
/// `count`: the axes of those columns, the other vectors, and then any.
fn fill_up(
    mut vectors: Array2<f64>,
    found: usize,
    frame: &Frame,
    count: usize,
) -> Result<Array2<f64>> {
    let constant: Vec<usize> =
        (0..frame.norms.len()).filter(|&column| frame.norms[column] == 0.0).collect();
    let mut cleared = 0.0;
    for &column in &constant {
        cleared += vectors.row(column).dot(&vectors.row(column));
        vectors.row_mut(column).fill(0.0);
    }
    if cleared > 1e-15 {
        vectors = orthonormalise(vectors)?;
    }
    let mut rows = Array2::zeros((count, vectors.nrows()));
    copy_on_pool(vectors.slice(s![.., ..found]).t(), rows.slice_mut(s![..found, ..]))?;
    (found..count).zip(&constant).for_each(|(row, &column)| rows[[row, column]] = 1.0);
    let (axes, known) =
        (count.min(found + constant.len()), count.min(vectors.ncols() + constant.len()));
    let spare = vectors.slice(s![.., found..found + known - axes]);
    copy_on_pool(spare.t(), rows.slice_mut(s![axes..known, ..]))?;
    if known < count {
        let (known, missing) = rows.view_mut().split_at(Axis(0), known);
        copy_on_pool(complement(known.t(), missing.nrows())?.t(), missing)?;
    }
    Ok(rows)
}

/// Makes positive, in each row, the first entry whose magnitude is within rounding of the largest.
pub fn fix_signs(directions: &mut Array2<f64>, precision: Precision) {
    let within = if precision == Precision::Single { 1.0 - 1e-3 } else { 1.0 - 1e-8 };
    for mut row in directions.rows_mut() {
        let largest =
            row.fold(0.0, |top: f64, entry| if entry.abs() > top { entry.abs() } else { top });
        if row
            .iter()
            .find(|entry| entry.abs() >= within * largest)
            .is_some_and(|entry| *entry < 0.0)
        {
            row.mapv_inplace(|entry| 0.0 - entry);
        }
    }
}
