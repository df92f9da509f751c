//! Centres and weighs cells, and sums each column, in one pass.

use std::iter::StepBy;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::{Simd, WithSimd};

use super::ahead::Hints;
use super::band::Blocks;
use super::{Ahead, Tile, load};
use crate::Real;

/// Multiply-adds that take as long as the pass over one cell.
pub const DEVIATING: usize = 4;
/// Rows that are read together while each vector of columns is summed in registers.
const BAND: usize = 16;

/// Where the cells of a pass lie, and where their deviations go. Either all rows are contiguous and
/// at least a cache line long, or all columns are contiguous.
pub enum Cells<'a, T> {
    /// The deviations are only summed.
    Summed(ArrayView2<'a, T>),
    Copied(ArrayView2<'a, T>, ArrayViewMut2<'a, T>),
    /// Contiguous rows are whole cache lines.
    InPlace(ArrayViewMut2<'a, T>),
    /// The rows are short and contiguous. The upper triangle of the deviations' products is added
    /// to the tile, as [`Blocks::add`] does it.
    Multiplied(ArrayView2<'a, T>, &'a mut Tile<T>),
}

/// What the deviations `root·(cell − origin)` of each column added up to in the last pass.
pub struct ColumnSums<T>(Tile<T>);

impl<T: Real> ColumnSums<T> {
    pub fn new(columns: usize) -> Self {
        Self(Tile::new(3, columns))
    }

    /// The deviations times their roots, their squares if they were only summed, and their largest
    /// size before weighing.
    pub fn totals(&self) -> [&[T]; 3] {
        [self.0.row(0), self.0.row(1), self.0.row(2)]
    }

    /// Roots are 1 unless they are given.
    pub fn pass(&mut self, cells: Cells<T>, origin: &[T], roots: Option<&[T]>, ahead: &mut Ahead) {
        let mut products = None;
        let (from, to) = match cells {
            Cells::Multiplied(from, tile) => {
                assert!(from.strides()[1] == 1 && from.ncols() >= T::LINE);
                products = Some(tile);
                (from.raw_view(), None)
            }
            Cells::Summed(from) => (from.raw_view(), None),
            Cells::Copied(from, mut to) => (from.raw_view(), Some(to.raw_view_mut())),
            Cells::InPlace(mut cells) => {
                assert!(cells.strides()[1] != 1 || cells.ncols().is_multiple_of(T::LINE));
                let cells = cells.raw_view_mut();
                (cells.raw_view(), Some(cells))
            }
        };
        let (rows, columns) = from.dim();
        let by_rows = from.strides()[1] == 1 && columns >= T::LINE;
        let (along, across) = (usize::from(by_rows), usize::from(!by_rows));
        let is_alike = |dim, strides: &[isize]| {
            dim == from.dim() && (strides[along] == 1 || from.shape()[along] == 1)
        };
        assert!(is_alike(from.dim(), from.strides()));
        assert!(to.is_none_or(|to| is_alike(to.dim(), to.strides())));
        assert!(roots.is_none_or(|roots| roots.len() == rows));
        let pass = Pass {
            from: (from.as_ptr(), from.strides()[across]),
            to: to.map(|mut to| (to.as_mut_ptr(), to.strides()[across])),
            by_rows,
            rows,
            origin: &origin[..columns],
            roots,
            totals: &mut self.0,
            ahead,
        };
        match products {
            Some(products) => pulp::Arch::new().dispatch(Multiplying(pass, products)),
            None => pulp::Arch::new().dispatch(pass),
        }
    }
}

/// Each matrix is its first cell, and the distance between its contiguous lines.
struct Pass<'a, 'b, T> {
    from: (*const T, isize),
    to: Option<(*mut T, isize)>,
    by_rows: bool,
    rows: usize,
    origin: &'a [T],
    roots: Option<&'a [T]>,
    totals: &'a mut Tile<T>,
    ahead: &'a mut Ahead<'b>,
}

impl<T: Real> WithSimd for Pass<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Each call inlines loops of its own, without the steps that it does not need.
        match (self.to, self.roots) {
            (None, None) => Self { to: None, roots: None, ..self }.run(simd),
            (Some(to), None) => Self { to: Some(to), roots: None, ..self }.run(simd),
            _ => self.run(simd),
        }
    }
}

/// A pass along rows that multiplies each band at once, and fetches the later ones meanwhile.
struct Multiplying<'a, 'b, T>(Pass<'a, 'b, T>, &'a mut Tile<T>);

impl<T: Real> WithSimd for Multiplying<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.0.roots {
            None => Pass { roots: None, ..self.0 }.multiply(simd, self.1),
            Some(_) => self.0.multiply(simd, self.1),
        }
    }
}

impl<T: Real> Pass<'_, '_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(mut self, simd: S, products: &mut Tile<T>) {
        let (lanes, columns) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.origin.len());
        let height = if columns <= 32 { 48 } else { 64 };
        let (blocks, mut band) = (Blocks::new(columns, lanes), Tile::<T>::new(height, columns));
        let ((start, stride), roots) = (self.from, self.roots);
        // Fetching never pauses, even while a band is centred, and stays over a band ahead.
        let steps = columns.div_ceil(2 * lanes) + blocks.steps();
        let row_bytes = stride * size_of::<T>() as isize;
        let (pace, lead) = (row_bytes / steps as isize + 1, height as isize * row_bytes + 2048);
        self.totals.values_mut().fill(T::zero());
        for first in (0..self.rows).step_by(height) {
            let rows = height.min(self.rows - first);
            self.from.0 = start.wrapping_offset(first as isize * stride);
            self.to = Some((band.values_mut().as_mut_ptr(), band.stride() as isize));
            self.roots = roots.map(|roots| &roots[first..]);
            let hints = &mut Hints::along(self.from.0.cast::<u8>().wrapping_offset(lead), pace);
            self.across(simd, (0..rows).step_by(1), &mut Ahead::default(), Some(hints));
            blocks.add(simd, (&band, rows), products, hints);
        }
        self.join_last::<S>();
    }

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let mut ahead = *self.ahead;
        match self.by_rows {
            true => self.along_rows(simd, &mut ahead),
            false => self.along_columns(simd, &mut ahead),
        }
        *self.ahead = ahead;
    }

    #[inline(always)]
    fn along_rows<S: Simd>(&mut self, simd: S, ahead: &mut Ahead) {
        self.totals.values_mut().fill(T::zero());
        // The processor fetches eight distant runs faster than one, so mere sums take spaced rows.
        let band = if self.to.is_some() { BAND } else { 8 };
        let bands = self.rows.div_ceil(band);
        for index in 0..bands {
            let rows = match self.to {
                Some(_) => (index * band..self.rows.min((index + 1) * band)).step_by(1),
                None => (index..self.rows).step_by(bands),
            };
            self.across(simd, rows, ahead, None);
        }
        self.join_last::<S>();
    }

    /// Sums every vector of columns over these rows. It takes a hint for each two vectors.
    #[inline(always)]
    fn across<S: Simd>(
        &mut self,
        simd: S,
        rows: StepBy<Range<usize>>,
        ahead: &mut Ahead,
        mut hints: Option<&mut Hints>,
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let (slots, work) = (self.origin.len().div_ceil(lanes), rows.len() * lanes * DEVIATING);
        for pair in 0..slots / 2 {
            ahead.step(2 * work);
            self.band::<S, 2>(simd, rows.clone(), 2 * pair, hints.as_deref_mut());
        }
        if slots % 2 == 1 {
            ahead.step(work);
            self.band::<S, 1>(simd, rows, slots - 1, hints);
        }
    }

    /// Moves the totals of the last vector, which overlapped its neighbour, to their columns.
    #[inline(always)]
    fn join_last<S: Simd>(&mut self) {
        let (lanes, columns) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.origin.len());
        let (whole, end, stride) =
            (columns / lanes * lanes, columns.next_multiple_of(lanes), self.totals.stride());
        for totals in self.totals.values_mut().chunks_exact_mut(stride).filter(|_| whole < end) {
            totals.copy_within(end - (columns - whole)..end, whole);
        }
    }

    /// Sums `N` vectors of columns from `slot` on. The last of a row overlaps its neighbour.
    #[inline(always)]
    fn band<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        rows: StepBy<Range<usize>>,
        slot: usize,
        mut hints: Option<&mut Hints>,
    ) {
        let (lanes, columns) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.origin.len());
        let zero = T::Vector::<S>::zeroed();
        let (mut firsts, mut centres, mut totals) = ([0; N], [zero; N], [[zero; 3]; N]);
        for at in 0..N {
            firsts[at] = ((slot + at) * lanes).min(columns - lanes);
            centres[at] = load(&self.origin[firsts[at]..]);
        }
        for row in rows {
            if let Some(hints) = &mut hints {
                hints.step();
            }
            let root = match self.roots {
                Some(roots) => T::splat(simd, roots[row]),
                None => zero,
            };
            for at in 0..N {
                // SAFETY: `pass` has checked the shapes, and the vector ends within the row.
                unsafe { self.step(simd, (row, firsts[at]), centres[at], root, &mut totals[at]) };
            }
        }
        let stride = self.totals.stride() / lanes;
        let held = &mut cast_slice_mut::<_, T::Vector<S>>(self.totals.values_mut())[slot..];
        for at in 0..N {
            held[at] = T::plus(simd, held[at], totals[at][0]);
            held[stride + at] = T::plus(simd, held[stride + at], totals[at][1]);
            held[2 * stride + at] = T::peak(simd, held[2 * stride + at], totals[at][2]);
        }
    }

    #[inline(always)]
    fn along_columns<S: Simd>(&mut self, simd: S, ahead: &mut Ahead) {
        let (columns, whole) = (self.origin.len(), self.origin.len() / 4 * 4);
        for first in (0..whole).step_by(4) {
            self.columns::<S, 4>(simd, first, ahead);
        }
        for column in whole..columns {
            self.columns::<S, 1>(simd, column, ahead);
        }
    }

    /// Sums `N` contiguous columns together: the processor fetches several runs faster than one.
    #[inline(always)]
    fn columns<S: Simd, const N: usize>(&mut self, simd: S, first: usize, ahead: &mut Ahead) {
        let (lanes, rows) = (size_of::<T::Vector<S>>() / size_of::<T>(), self.rows);
        let (whole, zero) = (rows / lanes * lanes, T::Vector::<S>::zeroed());
        let (mut centres, mut totals) = ([zero; N], [[zero; 3]; N]);
        for (column, centre) in (first..).zip(&mut centres) {
            *centre = T::splat(simd, self.origin[column]);
        }
        for top in (0..whole).step_by(BAND * lanes) {
            let end = whole.min(top + BAND * lanes);
            ahead.step((end - top) * N * DEVIATING);
            for row in (top..end).step_by(lanes) {
                let roots = match self.roots {
                    Some(roots) => load(&roots[row..]),
                    None => zero,
                };
                for at in 0..N {
                    // SAFETY: `pass` has checked the shapes, and the vector ends within the column.
                    unsafe {
                        self.step(simd, (first + at, row), centres[at], roots, &mut totals[at])
                    };
                }
            }
        }
        for (column, totals) in (first..).zip(totals) {
            let origin = self.origin[column];
            let (mut sum, mut square) = (T::total(simd, totals[0]), T::total(simd, totals[1]));
            let mut peak = T::largest(simd, totals[2]);
            for row in (whole..rows).take(lanes - 1) {
                let place = |stride: isize| column as isize * stride + row as isize;
                let root = self.roots.map_or(T::one(), |roots| roots[row]);
                // SAFETY: `pass` has checked the shapes.
                let plain = unsafe { *self.from.0.offset(place(self.from.1)) } - origin;
                if let Some((to, stride)) = self.to {
                    // SAFETY: as above.
                    unsafe { *to.offset(place(stride)) = plain * root };
                }
                sum += plain * root * root;
                square += (plain * root).powi(2);
                peak = if plain.abs() > peak { plain.abs() } else { peak };
            }
            for (row, total) in [sum, square, peak].into_iter().enumerate() {
                self.totals.row_mut(row)[column] = total;
            }
        }
    }

    /// # Safety
    /// A whole vector starts at cell `first` of this line.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        &self,
        simd: S,
        (line, first): (usize, usize),
        origin: T::Vector<S>,
        roots: T::Vector<S>,
        [sum, square, peak]: &mut [T::Vector<S>; 3],
    ) {
        let place = |stride: isize| line as isize * stride + first as isize;
        // SAFETY: the caller vouches for the vector.
        let cells = unsafe {
            self.from.0.offset(place(self.from.1)).cast::<T::Vector<S>>().read_unaligned()
        };
        let mut deviations = T::minus(simd, cells, origin);
        *peak = T::peak(simd, *peak, deviations);
        if self.roots.is_some() {
            deviations = T::times(simd, deviations, roots);
            *sum = T::fused(simd, deviations, roots, *sum);
        } else {
            *sum = T::plus(simd, *sum, deviations);
        }
        match self.to {
            // SAFETY: as above.
            Some((to, stride)) => unsafe {
                to.offset(place(stride)).cast::<T::Vector<S>>().write_unaligned(deviations)
            },
            None => *square = T::fused(simd, deviations, deviations, *square),
        }
    }
}
