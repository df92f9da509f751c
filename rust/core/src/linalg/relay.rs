//! `AᵀA` times eight vectors, from long rows that are centred as they stream in from memory.
//!
//! Six rows are multiplied at a time. While they are read, the six before them make their second
//! product, so reading never pauses. Each step multiplies a word of a row, which is one `f64` or
//! two `f32`, by a cache line: the entries of all eight vectors for those columns, interleaved.

use bytemuck::{Zeroable, cast, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::{Tile, lanes, load, simd_fn};
use crate::cell::Cell;
use crate::{Real, Term};

/// The rows that are multiplied together, and the vectors that they meet.
pub const ROWS: usize = 6;
pub const VECTORS: usize = 8;
/// The words that are read from a row together.
const WORDS: usize = 4;
/// Groups between two turns of the first product.
const RUN: usize = 16;

type Group = [[f64; WORDS]; ROWS];
type Line<S, T> = [<T as Term>::Vector<S>; 2];
type Lines<S, T> = [Line<S, T>; WORDS];

/// What is taken from the cells: a value for each column, or one for each row.
#[derive(Clone, Copy)]
pub enum Centre<'a, C> {
    Columns(&'a [C]),
    Rows([C; ROWS]),
}

/// A product in progress, in precision `T`.
pub struct Relay<T> {
    /// The last rows, centred, group by group.
    cells: Tile<f64>,
    /// A line for each of them, of its products with the vectors.
    scores: Tile<T>,
    sums: Tile<T>,
}

/// The columns in a group. The last group overlaps the one before it.
const fn columns<T: Term>() -> usize {
    WORDS * T::LINE / VECTORS
}

/// Room for eight vectors, laid out for a [`Relay`].
pub fn interleaved<T: Real>(width: usize) -> Tile<T> {
    Tile::new(1, width.next_multiple_of(columns::<T>()) * VECTORS)
}

/// Where an entry of each vector lies in that layout.
#[inline(always)]
pub fn places<T: Real>(width: usize, entry: usize) -> [usize; VECTORS] {
    let (together, end) = (T::LINE / VECTORS, width.next_multiple_of(columns::<T>()));
    let entry = if entry + columns::<T>() < end { entry } else { entry + end - width };
    std::array::from_fn(|vector| {
        (entry / together * VECTORS + vector) * together + entry % together
    })
}

/// Whether a line is two registers. With wider ones, the general product keeps up with memory.
pub fn is_available() -> bool {
    lanes::<f64>() == WORDS
}

impl<T: Real> Relay<T> {
    pub fn new(width: usize) -> Self {
        let cells = Tile::new(1, width.div_ceil(columns::<T>()) * WORDS * ROWS);
        Self { cells, scores: Tile::new(ROWS, T::LINE), sums: interleaved(width) }
    }

    /// Takes these rows less `centre`. `weigh` turns a row's products with the vectors into its
    /// factors in the sums.
    #[inline(always)]
    pub fn take<C: Cell>(
        &mut self,
        rows: [&[C]; ROWS],
        centre: Centre<C::Wide>,
        vectors: &Tile<T>,
        mut weigh: impl FnMut(usize, [f64; VECTORS]) -> [f64; VECTORS],
    ) {
        step(self, rows, centre, Some(vectors));
        for (row, line) in self.scores.values_mut().chunks_exact_mut(T::LINE).enumerate() {
            let together = T::LINE / VECTORS;
            let total =
                |at: usize| line[at * together..][..together].iter().map(|x| x.widen()).sum();
            let factors = weigh(row, std::array::from_fn(total));
            (0..T::LINE).for_each(|at| line[at] = T::of(factors[at / together]));
        }
    }

    /// The sums over all rows, interleaved. `filler` is any row.
    pub fn finish<C: Cell>(mut self, filler: &[C]) -> Tile<T> {
        step(&mut self, [filler; ROWS], Centre::Rows(Zeroable::zeroed()), None);
        self.sums
    }
}

simd_fn! {
    fn step<C: Cell, T: Real>(
        simd,
        relay: &'a mut Relay<T>,
        rows: [&'a [C]; ROWS],
        centre: Centre<'a, C::Wide>,
        vectors: Option<&'a Tile<T>>,
    ) {
        // Each kind of centre gets a loop of its own.
        match centre {
            Centre::Columns(centre) => {
                assert_eq!(centre.len(), rows[0].len());
                // SAFETY: `sweep` asks only for columns of the rows, and the centre has as many.
                sweep(simd, relay, rows, vectors, |_, column| unsafe { *centre.get_unchecked(column) })
            }
            Centre::Rows(centre) => sweep(simd, relay, rows, vectors, |row, _| centre[row]),
        }
    }
}

#[inline(always)]
fn sweep<S: Simd, C: Cell, T: Real>(
    simd: S,
    Relay { cells, scores, sums }: &mut Relay<T>,
    rows: [&[C]; ROWS],
    vectors: Option<&Tile<T>>,
    centre: impl Fn(usize, usize) -> C::Wide,
) {
    let (width, columns) = (rows[0].len(), columns::<T>());
    assert!(size_of::<Line<S, T>>() == 64 && width >= columns);
    assert!(rows.iter().all(|row| row.len() == width));
    let words = width.div_ceil(columns) * WORDS;
    let groups: &mut [Group] = cast_slice_mut(&mut cells.values_mut()[..words * ROWS]);
    let sums: &mut [Lines<S, T>] = cast_slice_mut(&mut sums.values_mut()[..words * T::LINE]);
    let vectors = vectors.map_or(&[][..], |tile| &tile.values()[..words * T::LINE]);
    let scores: &mut [Line<S, T>] = cast_slice_mut(scores.values_mut());
    let factors: [Line<S, T>; ROWS] = *scores.first_chunk().expect("a line for each row");
    scores.fill(Zeroable::zeroed());
    let (mut vectors, mut first) = (vectors.chunks(RUN * WORDS * T::LINE), 0);
    for (groups, sums) in groups.chunks_mut(RUN).zip(sums.chunks_mut(RUN)) {
        for (group, sums) in groups.iter_mut().zip(sums) {
            add_to_sums::<S, T>(simd, group, &factors, sums);
            let (start, mut held) =
                (usize::min(first, width - columns), [[C::Wide::zeroed(); 2 * WORDS]; ROWS]);
            for (row, held) in held.iter_mut().enumerate() {
                (0..columns).for_each(|at| held[at] = centre(row, start + at));
            }
            for ((out, row), held) in group.iter_mut().zip(rows).zip(held) {
                let mut centred = [T::zero(); 2 * WORDS];
                for at in 0..columns {
                    // SAFETY: each row has `width` cells, and the group ends within them.
                    let cell = unsafe { *row.get_unchecked(start + at) };
                    centred[at] = T::of(cell.less(held[at]).widen());
                }
                *out = load(&centred);
            }
            first += columns;
        }
        if let Some(vectors) = vectors.next() {
            add_to_scores::<S, T>(simd, groups, cast_slice(vectors), scores);
        }
    }
}

/// Adds a word of a row, times a line, to `sums`.
#[inline(always)]
fn add<S: Simd, T: Real>(simd: S, word: f64, line: Line<S, T>, sums: &mut Line<S, T>) {
    let word = cast(simd.splat_f64s(word));
    *sums = [T::fused(simd, word, line[0], sums[0]), T::fused(simd, word, line[1], sums[1])];
}

#[inline(always)]
fn plus<S: Simd, T: Real>(simd: S, a: Line<S, T>, b: Line<S, T>) -> Line<S, T> {
    [T::plus(simd, a[0], b[0]), T::plus(simd, a[1], b[1])]
}

#[inline(always)]
fn add_to_sums<S: Simd, T: Real>(
    simd: S,
    group: &Group,
    factors: &[Line<S, T>; ROWS],
    sums: &mut Lines<S, T>,
) {
    for (word, sums) in sums.iter_mut().enumerate() {
        let mut held = Line::<S, T>::zeroed();
        for row in 0..ROWS {
            add::<S, T>(simd, group[row][word], factors[row], &mut held);
        }
        *sums = plus::<S, T>(simd, *sums, held);
    }
}

#[inline(always)]
fn add_to_scores<S: Simd, T: Real>(
    simd: S,
    groups: &[Group],
    vectors: &[Lines<S, T>],
    scores: &mut [Line<S, T>],
) {
    let mut held = [Line::<S, T>::zeroed(); ROWS];
    // One flat loop, since the compiler would unroll one over a group and run out of registers.
    for (word, line) in vectors[..groups.len()].as_flattened().iter().enumerate() {
        // SAFETY: there are `WORDS` lines for each group.
        let group = unsafe { groups.get_unchecked(word / WORDS) };
        for row in 0..ROWS {
            add::<S, T>(simd, group[row][word % WORDS], *line, &mut held[row]);
        }
    }
    for (scores, held) in scores[..ROWS].iter_mut().zip(held) {
        *scores = plus::<S, T>(simd, *scores, held);
    }
}
