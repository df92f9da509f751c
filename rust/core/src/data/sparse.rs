//! Compressed sparse rows, checked and in canonical form.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array1, ArrayViewMut2};

use super::scaling::AffinePart;
use crate::error::require;
use crate::linalg::vectorised;
use crate::{Error, Precision, Real, Result, Term, memory, pool};

/// An array of indices, as SciPy stores them.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Index<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

/// The stored cells of a sparse matrix.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

/// Evaluates `$body` with `$values` bound to the slice inside a [`Values`].
macro_rules! with_values {
    ($stored:expr, $values:ident => $body:expr) => {
        match $stored {
            $crate::data::Values::F32($values) => {
                let $values: &[f32] = $values;
                $body
            }
            $crate::data::Values::F64($values) => {
                let $values: &[f64] = $values;
                $body
            }
        }
    };
}
pub(super) use with_values;

/// A sparse matrix whose rows have strictly increasing column indices.
#[derive(Clone)]
pub struct Sparse<'a> {
    pub(super) starts: Vec<usize>,
    pub(super) indices: Cow<'a, [u32]>,
    pub(super) values: Values<'a>,
    pub(super) width: usize,
    pub(super) precision: Precision,
}

impl<'a> Sparse<'a> {
    /// Checks CSR arrays. They are borrowed if they are canonical, and else sorted and summed in a copy.
    pub fn from_rows(
        (rows, width): (usize, usize),
        starts: Index,
        indices: Index<'a>,
        values: Values<'a>,
    ) -> Result<Self> {
        require!(
            width <= i32::MAX as usize,
            "a sparse matrix can have at most 2³¹ − 1 rows and columns"
        );
        let narrowed = if let Index::I64(indices) = indices { indices.len() / 2 } else { 0 };
        memory::ensure(3.0 * rows as f64 + narrowed as f64, || {
            "the sparse matrix's indices".into()
        })?;
        let indices = match indices {
            // A negative index becomes a large one, which the check below refuses.
            Index::I32(indices) => Cow::Borrowed(bytemuck::cast_slice(indices)),
            Index::I64(indices) => {
                indices.iter().map(|&index| u32::try_from(index).unwrap_or(u32::MAX)).collect()
            }
        };
        let starts: Vec<usize> = match starts {
            Index::I32(starts) => starts.iter().map(|&start| start as usize).collect(),
            Index::I64(starts) => starts.iter().map(|&start| start as usize).collect(),
        };
        let stored = indices.len().min(with_values!(&values, values => values.len()));
        require!(
            starts.len() == rows + 1
                && starts[0] == 0
                && starts.is_sorted()
                && starts[rows] <= stored,
            "the sparse matrix's index pointers (indptr) are out of order or out of bounds; rebuild the matrix"
        );
        let precision =
            if matches!(values, Values::F32(_)) { Precision::Single } else { Precision::Double };
        let sparse = Self { starts, indices, values, width, precision };
        if sparse.check_indices()? { Ok(sparse) } else { sparse.summed() }
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.width)
    }

    /// The number of stored cells.
    pub fn stored(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Whether the rows are canonical. Short rows would make a branch for each unpredictable.
    fn check_indices(&self) -> Result<bool> {
        let shares = self.shares(1 << 17);
        let check = |share: usize| {
            let (rows, starts) = (shares[share].clone(), &self.starts);
            let indices = &self.indices[starts[rows.start]..starts[rows.end]];
            let Some(last) = indices.len().checked_sub(1) else { return Ok(true) };
            let (largest, falls) = vectorised(
                #[inline(always)]
                || {
                    let falls = |(largest, falls): (u32, usize), at: usize| {
                        (
                            largest.max(indices[at]),
                            falls + usize::from(indices[at] >= indices[at + 1]),
                        )
                    };
                    (0..last).fold((indices[last], 0), falls)
                },
            );
            if largest as usize >= self.width {
                let row = rows.clone().find(|&row| self.row_indices(row).contains(&largest));
                return Err(Error::Invalid(format!(
                    "the sparse matrix has an index out of bounds in compressed row or column {}; rebuild the matrix",
                    row.expect("the index is in one of the rows")
                )));
            }
            // An index may fall only where a row with cells begins.
            let falls_into = |row: usize| {
                let first = starts[row] - starts[rows.start];
                usize::from((first > 0) & (indices[first.saturating_sub(1)] >= indices[first]))
            };
            Ok(vectorised(
                #[inline(always)]
                || falls == self.filled_rows(rows.clone()).map(falls_into).sum(),
            ))
        };
        let cost = 20.0 * self.stored() as f64 + 80.0 * self.shape().0 as f64;
        pool::parallel(cost, || pool::reduce(shares.len(), check, |a, b| a && b))
    }

    fn summed(&self) -> Result<Sparse<'static>> {
        self.rebuilt(0, |row, cells| {
            self.for_cells(row, |column, value| cells.push((column as u32, value)));
            cells.sort_by_key(|(column, _)| *column);
            cells.dedup_by(|next, kept| {
                next.0 == kept.0 && {
                    kept.1 += next.1;
                    true
                }
            });
        })
    }

    /// A matrix of this shape, whose canonical rows `make_row` writes to an empty list. It has
    /// at most `added` more cells.
    pub(super) fn rebuilt(
        &self,
        added: usize,
        mut make_row: impl FnMut(usize, &mut Vec<(u32, f64)>),
    ) -> Result<Sparse<'static>> {
        let stored = self.stored() + added;
        memory::ensure(1.5 * stored as f64 + 2.0 * self.starts.len() as f64, || {
            "a copy of the sparse matrix".into()
        })?;
        let (mut indices, mut values) = (Vec::with_capacity(stored), Vec::with_capacity(stored));
        let (mut starts, mut cells) = (vec![0], Vec::new());
        for row in 0..self.shape().0 {
            make_row(row, &mut cells);
            indices.extend(cells.iter().map(|cell| cell.0));
            values.extend(cells.drain(..).map(|cell| cell.1));
            starts.push(indices.len());
        }
        Ok(Sparse {
            starts,
            indices: indices.into(),
            values: Values::F64(values.into()),
            width: self.width,
            precision: self.precision,
        })
    }

    /// The columns that have a stored cell, and their places, if most have none but some do.
    pub(crate) fn without_empty_columns(&self) -> Result<Option<(Sparse<'_>, Vec<usize>)>> {
        let (indices, mut places, mut width) =
            (&self.indices[..self.stored()], vec![0; self.width], 0);
        for &column in indices {
            width += 1 - std::mem::replace(&mut places[column as usize], 1u32) as usize;
            if 2 * width > self.width {
                return Ok(None);
            }
        }
        memory::ensure(0.5 * indices.len() as f64, || "the sparse matrix's indices".into())?;
        let columns: Vec<usize> = (0..self.width).filter(|&column| places[column] > 0).collect();
        columns.iter().zip(0..).for_each(|(&column, place)| places[column] = place);
        let indices = indices.iter().map(|&column| places[column as usize]).collect();
        let values = match &self.values {
            Values::F32(values) => Values::F32(Cow::Borrowed(values)),
            Values::F64(values) => Values::F64(Cow::Borrowed(values)),
        };
        let (starts, precision) = (self.starts.clone(), self.precision);
        Ok((width > 0).then_some((Sparse { starts, indices, values, width, precision }, columns)))
    }

    /// The transpose, in a copy. It turns compressed columns into compressed rows.
    pub fn transposed(&self) -> Result<Sparse<'static>> {
        let (rows, stored) = (self.shape().0, self.stored());
        require!(
            rows <= i32::MAX as usize,
            "a sparse matrix can have at most 2³¹ − 1 rows and columns"
        );
        memory::ensure(1.5 * stored as f64 + 2.0 * self.width as f64, || {
            "a transposed copy of the sparse matrix".into()
        })?;
        let mut starts = vec![0; self.width + 1];
        self.indices[..stored].iter().for_each(|&column| starts[column as usize + 1] += 1);
        (0..self.width).for_each(|column| starts[column + 1] += starts[column]);
        let mut indices = vec![0; stored];
        let values = match &self.values {
            Values::F32(values) => {
                Values::F32(self.transpose_cells(values, &starts, &mut indices)?.into())
            }
            Values::F64(values) => {
                Values::F64(self.transpose_cells(values, &starts, &mut indices)?.into())
            }
        };
        Ok(Sparse {
            starts,
            indices: indices.into(),
            values,
            width: rows,
            precision: self.precision,
        })
    }

    /// Each task owns a band of columns, and finds it in every row by bisection.
    fn transpose_cells<V: Real>(
        &self,
        values: &[V],
        starts: &[usize],
        mut new_indices: &mut [u32],
    ) -> Result<Vec<V>> {
        let mut transposed = vec![V::zero(); self.stored()];
        let mut new_values = transposed.as_mut_slice();
        let mut bands: Vec<_> = (shares(starts, (1 << 18).max(24 * self.shape().0)).into_iter())
            .map(|columns| {
                let cells = ..starts[columns.end] - starts[columns.start];
                (
                    columns,
                    new_indices.split_off_mut(cells).expect("counted"),
                    new_values.split_off_mut(cells).expect("counted"),
                )
            })
            .collect();
        pool::parallel(200.0 * self.stored() as f64, || {
            pool::for_each(&mut bands, |_, (columns, new_indices, new_values)| {
                let mut next: Vec<usize> = starts[columns.clone()]
                    .iter()
                    .map(|start| start - starts[columns.start])
                    .collect();
                for row in self.filled_rows(0..self.shape().0) {
                    for cell in self.cells_within(row, columns) {
                        let slot = &mut next[self.indices[cell] as usize - columns.start];
                        (new_indices[*slot], new_values[*slot]) = (row as u32, values[cell]);
                        *slot += 1;
                    }
                }
                Ok(())
            })
        })?;
        Ok(transposed)
    }

    /// Ranges of rows with about equal work, of at least about `least` cells each.
    pub(crate) fn shares(&self, least: usize) -> Vec<Range<usize>> {
        shares(&self.starts, least)
    }

    /// Those of `rows` that have a stored cell. A branch for each row would be unpredictable.
    #[inline(always)]
    pub(crate) fn filled_rows(&self, rows: Range<usize>) -> impl Iterator<Item = usize> {
        pool::pieces(rows, 64).flat_map(
            #[inline(always)]
            |rows| {
                let ends = self.starts[rows.start..=rows.end].windows(2).enumerate();
                let mut bits =
                    ends.fold(0, |bits, (at, ends)| bits | u64::from(ends[0] != ends[1]) << at);
                (0..bits.count_ones()).map(move |_| {
                    let row = rows.start + bits.trailing_zeros() as usize;
                    bits &= bits - 1;
                    row
                })
            },
        )
    }

    /// Visits the stored cells of these rows, as column, value and the weight of their row.
    #[inline(always)]
    pub(crate) fn for_weighted_cells(
        &self,
        rows: Range<usize>,
        weights: Option<&[f64]>,
        mut visit: impl FnMut(usize, f64, f64),
    ) {
        let Some(weights) = weights else {
            let places = self.starts[rows.start]..self.starts[rows.end];
            return self.for_places(places, |column, value| visit(column, value, 1.0));
        };
        for row in self.filled_rows(rows) {
            self.for_cells(row, |column, value| visit(column, value, weights[row]));
        }
    }

    pub(super) fn row_indices(&self, row: usize) -> &[u32] {
        &self.indices[self.starts[row]..self.starts[row + 1]]
    }

    /// The places of a row's cells that lie in these columns.
    #[inline(always)]
    pub(super) fn cells_within(&self, row: usize, columns: &Range<usize>) -> Range<usize> {
        let place = |column| {
            self.starts[row]
                + self.row_indices(row).partition_point(|&index| (index as usize) < column)
        };
        let start = if columns.start == 0 { self.starts[row] } else { place(columns.start) };
        start..if columns.end == self.width { self.starts[row + 1] } else { place(columns.end) }
    }

    /// Visits the stored cells of a row, as column and value.
    #[inline(always)]
    pub(crate) fn for_cells(&self, row: usize, visit: impl FnMut(usize, f64)) {
        self.for_places(self.starts[row]..self.starts[row + 1], visit);
    }

    #[inline(always)]
    pub(super) fn for_places(&self, places: Range<usize>, mut visit: impl FnMut(usize, f64)) {
        with_values!(&self.values, values => {
            for (index, value) in self.indices[places.clone()].iter().zip(&values[places]) {
                visit(*index as usize, value.widen());
            }
        });
    }

    pub(crate) fn read<T: Real>(
        &self,
        rows: impl IntoIterator<Item = usize>,
        columns: Range<usize>,
        affine: AffinePart<T>,
        mut out: ArrayViewMut2<T>,
    ) {
        let empty: Array1<T> =
            (0..columns.len()).map(|column| affine.apply(column, T::zero())).collect();
        for (row, mut out) in rows.into_iter().zip(out.rows_mut()) {
            out.assign(&empty);
            self.for_places(self.cells_within(row, &columns), |column, value| {
                out[column - columns.start] = affine.apply(column - columns.start, T::of(value));
            });
        }
    }
}

/// Cuts compressed rows into ranges of about equal work, counting a row as one more cell.
fn shares(starts: &[usize], least: usize) -> Vec<Range<usize>> {
    let rows = starts.len() - 1;
    let share = pool::share(starts[rows] + rows, 1, least);
    let mut ranges = Vec::new();
    let mut first = 0;
    for due in (share..starts[rows] + rows).step_by(share) {
        let (mut end, mut beyond) = (first, rows);
        while end < beyond {
            let middle = end.midpoint(beyond);
            (end, beyond) =
                if starts[middle] + middle < due { (middle + 1, beyond) } else { (end, middle) };
        }
        if first < end && end < rows {
            ranges.push(first..end);
            first = end;
        }
    }
    ranges.push(first..rows);
    ranges
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn only_rows_whose_indices_rise_are_canonical() {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        for _ in 0..5000 {
            let (mut starts, mut indices, mut rises) = (vec![0], Vec::new(), true);
            for _ in 0..random.random_range(0..5) {
                let row: Vec<u32> =
                    (0..random.random_range(0..3)).map(|_| random.random_range(0..4)).collect();
                rises &= row.is_sorted_by(|a, b| a < b);
                indices.extend(row);
                starts.push(indices.len());
            }
            let (values, precision) = (Values::F64(Cow::Borrowed(&[])), Precision::Double);
            let is_within = !indices.contains(&3);
            let sparse = Sparse { starts, indices: indices.into(), values, width: 3, precision };
            assert_eq!(sparse.check_indices().ok(), is_within.then_some(rises));
        }
    }
}
