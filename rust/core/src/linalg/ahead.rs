//! Fetches the next tile from memory a little at a time, while the current one is multiplied.

use std::ops::Range;

use ndarray::ArrayView2;

/// A cursor over runs of bytes. Its addresses are only hints, and are never read.
#[derive(Clone, Copy, Default)]
pub struct Ahead<'a> {
    next: usize,
    /// Lines left in the current run.
    left: usize,
    /// Lines to fetch per multiply-add, and lines now due, both in units of 2⁻³².
    pace: u64,
    due: u64,
    /// The runs to come. Each starts `start` bytes past its base, or `stride` past the one before.
    runs: usize,
    run_lines: usize,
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
        let run_lines = run_bytes.div_ceil(64) + 1;
        let pace = (((run_lines * runs) as u64) << 32) / work.max(1) as u64;
        Self { pace, runs, run_lines, start: start.addr(), stride, ..Self::default() }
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
        if self.pace == 0 {
            return;
        }
        self.due += self.pace * work as u64;
        if self.left == 0 {
            self.next_run();
        }
        let lines = self.left.min((self.due >> 32) as usize);
        for line in 0..lines {
            Self::fetch(std::ptr::without_provenance(self.next.wrapping_add(64 * line)));
        }
        self.next = self.next.wrapping_add(64 * lines);
        (self.left, self.due) = (self.left - lines, self.due - ((lines as u64) << 32));
    }

    #[inline(always)]
    fn next_run(&mut self) {
        if self.runs == 0 {
            self.pace = 0;
            return;
        }
        self.next = self.start.wrapping_add(*self.bases.split_off_first().unwrap_or(&0));
        self.start = self.start.wrapping_add_signed(self.stride);
        (self.left, self.runs) = (self.run_lines, self.runs - 1);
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
