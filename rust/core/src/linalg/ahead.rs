//! Fetches the next tile from memory a little at a time, while the current one is multiplied.

use std::ops::Range;

use ndarray::ArrayView2;

const LINE: usize = 64;

/// Evenly spaced addresses. Asking for a line twice costs less than a branch.
pub struct Hints {
    next: usize,
    stride: isize,
}

impl Hints {
    #[inline(always)]
    pub fn along<T>(start: *const T, stride: isize) -> Self {
        Self { next: start.addr(), stride: stride * size_of::<T>() as isize }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        Ahead::fetch(std::ptr::without_provenance(self.next));
        self.next = self.next.wrapping_add_signed(self.stride);
    }
}

/// A cursor over runs of bytes. Its addresses are only hints, and are never read.
#[derive(Clone, Copy, Default)]
pub struct Ahead<'a> {
    next: usize,
    /// Bytes left in the current run.
    left: usize,
    /// Bytes to fetch per multiply-add, in units of 2⁻¹⁶.
    pace: usize,
    /// The runs to come. Each starts `start` bytes past its base, or `stride` past the one before.
    runs: usize,
    run_bytes: usize,
    bases: &'a [usize],
    start: usize,
    stride: isize,
}

impl<'a> Ahead<'a> {
    /// Covers `runs` runs of `run_bytes`, `stride` bytes apart, over so many multiply-adds.
    pub fn new(
        start: *const u8,
        run_bytes: usize,
        stride: isize,
        runs: usize,
        work: usize,
    ) -> Self {
        let contiguous = stride == run_bytes as isize;
        let (run_bytes, runs) = if contiguous { (run_bytes * runs, 1) } else { (run_bytes, runs) };
        let run_bytes = run_bytes + LINE;
        let pace = ((run_bytes * runs) << 16).div_ceil(work.max(1));
        Self { pace, runs, run_bytes, start: start.addr(), stride, ..Self::default() }
    }

    /// Covers the same `bytes` of separate buffers, which begin at `bases`.
    pub fn across(bases: &'a [usize], bytes: Range<usize>, work: usize) -> Self {
        let start = std::ptr::without_provenance(bytes.start);
        Self { bases, ..Self::new(start, bytes.len(), 0, bases.len(), work) }
    }

    /// Covers a matrix that has a contiguous axis.
    pub fn over<T>(cells: ArrayView2<T>, work: usize) -> Self {
        let cells = if cells.strides()[1] == 1 { cells } else { cells.reversed_axes() };
        let (runs, len) = if cells.is_empty() { (0, 0) } else { cells.dim() };
        let stride = cells.strides()[0] * size_of::<T>() as isize;
        Self::new(cells.as_ptr().cast(), len * size_of::<T>(), stride, runs, work)
    }

    /// Fetches the lines that are due after `work` more multiply-adds.
    #[inline(always)]
    pub fn step(&mut self, work: usize) {
        self.skip((self.pace * work).div_ceil(1 << 16));
    }

    /// The addresses to fetch in so many steps of `work` each. What exceeds a line for each step is
    /// fetched now, and so is all of it if it leaves the current run.
    #[inline(always)]
    pub fn spread(&mut self, steps: usize, work: usize) -> Option<Hints> {
        let due = (self.pace * work).div_ceil(1 << 16);
        let stride = due.min(LINE);
        if stride < due || self.left == 0 {
            self.skip(((due - stride) * steps).max(1));
        }
        let (next, due) = (self.next, stride * steps);
        if due > self.left || due == 0 {
            self.skip(due);
            return None;
        }
        (self.next, self.left) = (next + due, self.left - due);
        Some(Hints { next, stride: stride as isize })
    }

    #[inline(always)]
    fn skip(&mut self, mut due: usize) {
        while due > 0 {
            if self.left == 0 {
                if self.runs == 0 {
                    self.pace = 0;
                    return;
                }
                let base = *self.bases.split_off_first().unwrap_or(&0);
                self.next = self.start.wrapping_add(base) / LINE * LINE;
                self.start = self.start.wrapping_add_signed(self.stride);
                (self.left, self.runs) = (self.run_bytes, self.runs - 1);
            }
            let bytes = due.min(self.left);
            let mut line = self.next.next_multiple_of(LINE);
            (self.next, self.left, due) = (self.next + bytes, self.left - bytes, due - bytes);
            while line < self.next {
                Self::fetch(std::ptr::without_provenance(line));
                line += LINE;
            }
        }
    }

    /// Asks for one cache line.
    #[inline(always)]
    pub fn fetch(_address: *const u8) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch accepts any address, and every x86-64 processor has the instruction.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
        }
    }
}
