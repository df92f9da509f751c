//! Dense cells where they lie: any type, any strides, in one block of columns or many.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder, s};

use super::convert::Runs;
use super::scaling::AffinePart;
use crate::cell::{Cell, Element, Kind};
use crate::error::require;
use crate::linalg::{Ahead, SHORT, Tile, copy};
use crate::{Precision, Real, Result, pool};

/// A borrowed matrix of one cell type.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    start: *const u8,
    kind: Kind,
    shape: [usize; 2],
    strides: [isize; 2],
    cells: PhantomData<&'a [u8]>,
}

// SAFETY: a block only ever reads, like the shared slice that it stands for.
unsafe impl Send for Block<'_> {}
// SAFETY: as above.
unsafe impl Sync for Block<'_> {}

impl Block<'_> {
    /// Describes cells by their strides in bytes. They need not be aligned.
    ///
    /// # Safety
    /// Every cell that `shape` and `strides` reach from `start` stays readable while the block lives.
    pub unsafe fn from_raw(
        start: *const u8,
        kind: Kind,
        shape: [usize; 2],
        strides: [isize; 2],
    ) -> Self {
        Self { start, kind, shape, strides, cells: PhantomData }
    }

    /// Whether its rows or columns are aligned slices of this kind.
    fn has_lines(&self, kind: Kind, are_columns: bool) -> bool {
        let (size, along) = (kind.size() as isize, usize::from(!are_columns));
        self.kind == kind
            && self.start.addr().is_multiple_of(kind.size())
            && self.strides[along] == size
            && self.strides[1 - along] % size == 0
    }

    fn runs(&self, row: usize, column: usize, are_columns: bool) -> Runs {
        let offset = row as isize * self.strides[0] + column as isize * self.strides[1];
        let [stride, step] =
            if are_columns { [self.strides[1], self.strides[0]] } else { self.strides };
        Runs {
            start: self.start.wrapping_offset(offset),
            kind: self.kind,
            stride,
            step,
            are_columns,
        }
    }
}

impl<'a, E: Element> From<ArrayView2<'a, E>> for Block<'a> {
    fn from(view: ArrayView2<'a, E>) -> Self {
        let strides = [0, 1].map(|axis| view.strides()[axis] * size_of::<E>() as isize);
        // SAFETY: the view borrows exactly these cells for `'a`.
        unsafe { Self::from_raw(view.as_ptr().cast(), E::KIND, view.dim().into(), strides) }
    }
}

/// Blocks side by side, as a data frame holds its columns.
#[derive(Clone)]
pub struct Dense<'a> {
    blocks: Blocks<'a>,
    shape: (usize, usize),
}

/// Each with the index of its first column. One block needs no allocation.
#[derive(Clone)]
enum Blocks<'a> {
    One([(usize, Block<'a>); 1]),
    /// With the address of every column, if they are all contiguous and have cells of one size.
    Many(Vec<(usize, Block<'a>)>, Vec<usize>),
}

impl<'a> From<Block<'a>> for Dense<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { blocks: Blocks::One([(0, block)]), shape: block.shape.into() }
    }
}

impl<'a> Dense<'a> {
    /// Joins blocks that have the same number of rows.
    pub fn from_blocks(blocks: impl IntoIterator<Item = Block<'a>>) -> Result<Self> {
        let (mut placed, mut shape) = (Vec::new(), (0, 0));
        for block in blocks {
            let rows = block.shape[0];
            require!(
                placed.is_empty() || rows == shape.0,
                "columns have {} and {rows} rows",
                shape.0
            );
            placed.push((shape.1, block));
            shape = (rows, shape.1 + block.shape[1]);
        }
        let is_alike = |block: &Block| block.strides[0] == placed[0].1.kind.size() as isize;
        let mut bases = Vec::new();
        if placed.len() > 1 && placed.iter().all(|(_, block)| is_alike(block)) {
            for (_, block) in &placed {
                bases.extend(
                    (0..block.shape[1]).map(|column| block.runs(0, column, true).start.addr()),
                );
            }
        }
        Ok(Self { blocks: Blocks::Many(placed, bases), shape })
    }

    fn blocks(&self) -> &[(usize, Block<'a>)] {
        match &self.blocks {
            Blocks::One(block) => block,
            Blocks::Many(blocks, _) => blocks,
        }
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    pub(super) fn precision(&self) -> Precision {
        let single =
            self.blocks().iter().all(|(_, block)| block.kind.precision() == Precision::Single);
        if single { Precision::Single } else { Precision::Double }
    }

    /// Whether `f32` holds every cell exactly.
    pub(super) fn fits_single(&self) -> bool {
        self.blocks().iter().all(|(_, block)| block.kind.size() < 4 || block.kind == Kind::F32)
    }

    /// The cells, if they are one aligned block of this type with a contiguous axis.
    pub(super) fn view<T: Real>(&self) -> Option<ArrayView2<'a, T>> {
        let [(_, block @ Block { start, shape, strides, .. })] = *self.blocks() else {
            return None;
        };
        let size = size_of::<T>() as isize;
        let is_plain = (block.has_lines(T::KIND, false) || block.has_lines(T::KIND, true))
            && shape.iter().all(|&len| len > 1)
            && strides.iter().all(|&stride| stride > 0);
        let shape = shape.strides(strides.map(|stride| (stride / size) as usize));
        // SAFETY: the block's cells are readable, and have just been found to be aligned `T`s.
        is_plain.then(|| unsafe { ArrayView2::from_shape_ptr(shape, start.cast()) })
    }

    /// The kind of cell, if each row or each column is a slice of it. Columns may lie in many blocks.
    pub(super) fn kind_of_lines(&self, are_columns: bool) -> Option<Kind> {
        let (blocks, kind) = (self.blocks(), self.blocks().first()?.1.kind);
        let are_slices = (are_columns || blocks.len() == 1)
            && blocks.iter().all(|(_, block)| block.has_lines(kind, are_columns));
        are_slices.then_some(kind)
    }

    /// Those slices, if they are of `C`.
    pub(super) fn lines<C: Cell>(&self, are_columns: bool) -> Option<Vec<&'a [C]>> {
        let along = usize::from(!are_columns);
        let lines = self.blocks().iter().flat_map(|(_, block)| {
            (0..block.shape[1 - along]).map(move |line| {
                let start = block.start.wrapping_offset(line as isize * block.strides[1 - along]);
                // SAFETY: the line is within the block, whose cells are aligned `C`s along it.
                unsafe { std::slice::from_raw_parts(start.cast(), block.shape[along]) }
            })
        });
        (self.kind_of_lines(are_columns) == Some(C::KIND)).then(|| lines.collect())
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.blocks().iter().map(|(_, block)| block.shape[1] * block.kind.size()).sum()
    }

    /// Whether the cells of a column lie closer together than those of a row.
    pub(super) fn by_columns(&self) -> bool {
        self.blocks().first().is_some_and(|(_, Block { shape, strides, .. })| {
            shape[0] > 1 && (shape[1] == 1 || strides[0].unsigned_abs() < strides[1].unsigned_abs())
        })
    }

    /// Writes these rows and columns to `out`.
    pub(super) fn read<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        affine: AffinePart<T>,
        mut out: ArrayViewMut2<T>,
    ) {
        /// Runs and cells that are converted together and then transposed, in the first-level cache.
        const STAGED: (usize, usize) = (16, 256);
        assert!(
            rows.end <= self.shape.0
                && columns.end <= self.shape.1
                && out.dim() == (rows.len(), columns.len())
        );
        let by_columns = self.by_columns();
        let along = usize::from(!by_columns);
        let is_contiguous = |axis: usize| out.strides()[axis] == 1 || out.shape()[axis] == 1;
        if is_contiguous(along) || out.is_empty() {
            return self.read_runs(rows, columns, affine, out, by_columns);
        }
        if is_contiguous(1 - along) && (out.shape()[1 - along] == 1 || out.shape()[along] < SHORT) {
            return self.read_runs(rows, columns, affine, out, !by_columns);
        }
        let mut stage =
            Tile::<T>::new(STAGED.0.min(out.shape()[1 - along]), STAGED.1.min(out.shape()[along]));
        for runs in pool::pieces(0..out.shape()[1 - along], STAGED.0) {
            for cells in pool::pieces(0..out.shape()[along], STAGED.1) {
                let staged = stage.corner_mut(runs.len(), cells.len());
                let (mut staged, down, across) = if by_columns {
                    (staged.reversed_axes(), cells, runs.clone())
                } else {
                    (staged, runs.clone(), cells)
                };
                let part = |whole: &Range<usize>, part: &Range<usize>| {
                    whole.start + part.start..whole.start + part.end
                };
                self.read_runs(
                    part(&rows, &down),
                    part(&columns, &across),
                    affine.part(across.clone()),
                    staged.view_mut(),
                    by_columns,
                );
                copy(staged.view(), out.slice_mut(s![down, across]));
            }
        }
    }

    fn read_runs<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        affine: AffinePart<T>,
        mut out: ArrayViewMut2<T>,
        by_columns: bool,
    ) {
        if out.is_empty() {
            return;
        }
        let first = self.blocks().partition_point(|(start, _)| *start <= columns.start) - 1;
        for (start, block) in
            self.blocks()[first..].iter().take_while(|(start, _)| *start < columns.end)
        {
            let shared = columns.start.max(*start)..columns.end.min(start + block.shape[1]);
            let local = shared.start - columns.start..shared.end - columns.start;
            let part;
            (part, out) = out.split_at(ndarray::Axis(1), local.len());
            let runs = block.runs(rows.start, shared.start - start, by_columns);
            // SAFETY: `read` has checked the rows, and `shared` lies within the block's columns.
            unsafe {
                runs.convert(
                    affine.part(local),
                    if by_columns { part.reversed_axes() } else { part },
                )
            };
        }
    }

    /// Where these cells lie, to be fetched over `work` multiply-adds.
    pub(super) fn ahead(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        work: usize,
    ) -> Ahead<'_> {
        if let Blocks::Many(blocks, bases) = &self.blocks
            && !bases.is_empty()
            && !rows.is_empty()
        {
            let size = blocks[0].1.kind.size();
            return Ahead::across(&bases[columns], rows.start * size..rows.end * size, work);
        }
        let [(_, block)] = self.blocks() else { return Ahead::default() };
        let runs = block.runs(rows.start, columns.start, self.by_columns());
        let (count, len) = if runs.are_columns {
            (columns.len(), rows.len())
        } else {
            (rows.len(), columns.len())
        };
        if len == 0 || count == 0 || !(1..=64).contains(&runs.step) {
            return Ahead::default();
        }
        Ahead::new(runs.start, len * runs.step as usize, runs.stride, count, work)
    }
}
