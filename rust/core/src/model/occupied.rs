//! Fits of a wide sparse matrix whose columns are mostly empty, as hashed features are. The solver
//! sees only the others, which may be the shorter side.

use ndarray::Array2;

use super::{Model, Parts};
use crate::{Adjust, Batch, Error, Options, Rank, Result, memory};

impl Model {
    /// What `fit` gives for the batch, or `None` unless leaving out columns suits it.
    pub(crate) fn of_occupied_columns(
        batch: &Batch,
        options: &Options,
        fit: impl FnOnce(&Batch, &Options) -> Result<Self>,
    ) -> Result<Option<Self>> {
        let (rows, width) = batch.shape();
        let is_given = |adjust| matches!(adjust, &Adjust::Given(_));
        let suits = rows < width && !is_given(&options.centre) && !is_given(&options.scale);
        let Some(sparse) = batch.sparse().filter(|_| suits) else { return Ok(None) };
        let present =
            batch.weights().map_or(rows, |all| all.iter().filter(|&&one| one > 0.0).count());
        if options.check(present, width).is_err() {
            return Ok(None);
        }
        let least = match options.rank {
            Rank::Count(count) => count,
            Rank::All => present,
            Rank::Fraction(_) => 1,
        };
        ensure_model(least, width)?;
        let Some((narrow, columns)) = sparse.without_empty_columns()? else { return Ok(None) };
        let rank = match options.rank {
            Rank::Count(count) => Rank::Count(count.min(columns.len())),
            rank => rank,
        };
        match fit(&batch.with_cells(narrow), &Options { rank, ..options.clone() }) {
            Ok(model) => model.widened(&columns, width, least).map(Some),
            Err(Error::NotFinite { row, column, value }) => {
                Err(Error::NotFinite { row, column: columns[column], value })
            }
            Err(error) => Err(error),
        }
    }

    /// The model with its columns at these places among empty ones, and at least `least` components.
    /// The axes of the empty columns are its first null directions.
    fn widened(self, columns: &[usize], width: usize, least: usize) -> Result<Self> {
        let (count, mut parts) = (self.shape().0.max(least), self.parts);
        ensure_model(count, width)?;
        let rank = parts.singular_values.partition_point(|&value| value > 0.0);
        let axes = rank..count.min(rank + width - columns.len());
        let mut components = Array2::zeros((count, width));
        for (row, narrow) in (0..rank).chain(axes.end..count).zip(parts.components.outer_iter()) {
            columns
                .iter()
                .zip(narrow)
                .for_each(|(&column, entry)| components[[row, column]] = *entry);
        }
        let empty = (0..width).filter(|column| columns.binary_search(column).is_err());
        axes.zip(empty).for_each(|place| components[place] = 1.0);
        parts.singular_values.resize(count, 0.0);
        let spread = |narrow: &[f64], otherwise: f64| {
            let mut wide = vec![otherwise; width];
            columns.iter().zip(narrow).for_each(|(&column, value)| wide[column] = *value);
            wide
        };
        Ok(Self::of(Parts {
            mean: spread(&parts.mean, 0.0),
            mean_low: spread(&parts.mean_low, 0.0),
            scale: parts.scale.map(|scale| spread(&scale, 1.0)),
            column_norms: spread(&parts.column_norms, 0.0),
            components,
            ..parts
        }))
    }
}

/// Leaves room to hand the components over too.
fn ensure_model(count: usize, width: usize) -> Result<()> {
    memory::ensure((3.0 * count as f64 + 8.0) * width as f64, || {
        format!("{count} components of {width} columns; ask for fewer components")
    })
}
