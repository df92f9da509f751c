//! Copies between layouts and precisions.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Zip};

use super::vectorised;
use crate::{Real, Result, pool};

/// A row-major copy, in `f64`.
pub fn to_standard<T: Real>(matrix: ArrayView2<T>) -> Array2<f64> {
    let mut out = Array2::zeros(matrix.dim());
    copy(matrix, out.view_mut());
    out
}

/// As [`copy`], shared among the threads if it is large.
pub fn copy_on_pool(from: ArrayView2<f64>, mut to: ArrayViewMut2<f64>) -> Result<()> {
    let cost = 16.0 * pool::FLOPS_PER_BYTE * from.len() as f64;
    if cost < pool::SMALL_JOB {
        copy(from, to);
        return Ok(());
    }
    let step = pool::share(from.ncols(), 64, 512);
    let mut parts: Vec<_> =
        from.axis_chunks_iter(Axis(1), step).zip(to.axis_chunks_iter_mut(Axis(1), step)).collect();
    pool::parallel(cost, || {
        pool::for_each(&mut parts, |_, (from, to)| {
            copy(from.view(), to.view_mut());
            Ok(())
        })
    })
}

/// Copies `from` to `to`, rounding if that is narrower.
pub fn copy<T: Real, C: Real>(mut from: ArrayView2<T>, mut to: ArrayViewMut2<C>) {
    assert_eq!(from.dim(), to.dim());
    if to.strides()[1] != 1 {
        from.swap_axes(0, 1);
        to.swap_axes(0, 1);
    }
    if to.ncols() < 4 || (to.nrows() < 4 && from.strides()[1] != 1) {
        return by_lines(from, to);
    }
    if to.strides()[1] == 1 && from.strides()[1] == 1 {
        return vectorised(
            #[inline(always)]
            || {
                for (from, mut to) in from.outer_iter().zip(to.outer_iter_mut()) {
                    let pairs = to
                        .as_slice_mut()
                        .expect("unit stride")
                        .iter_mut()
                        .zip(from.to_slice().expect("unit stride"));
                    pairs.for_each(|(to, from)| *to = C::of(from.widen()));
                }
            },
        );
    }
    #[cfg(target_arch = "x86_64")]
    if to.strides()[1] == 1
        && from.strides()[0] == 1
        && to.nrows().min(to.ncols()) >= 4
        && let Some(simd) = pulp::x86::V3::try_new()
    {
        return simd.vectorize(
            #[inline(always)]
            || by_squares(simd, from, to),
        );
    }
    Zip::from(to).and(from).for_each(|to, from| *to = C::of(from.widen()));
}

/// Walks the long axis of a thin matrix, whatever its layout.
fn by_lines<T: Real, C: Real>(from: ArrayView2<T>, mut to: ArrayViewMut2<C>) {
    let short = Axis(usize::from(to.ncols() < to.nrows()));
    for (from, to) in from.axis_iter(short).zip(to.axis_iter_mut(short)) {
        Zip::from(to).and(from).for_each(|to, from| *to = C::of(from.widen()));
    }
}

/// Transposes 4 × 4 squares in registers. The last ones overlap their neighbours.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn by_squares<T: Real, C: Real>(
    simd: pulp::x86::V3,
    from: ArrayView2<T>,
    mut to: ArrayViewMut2<C>,
) {
    /// Columns done together, so that both sides use whole cache lines.
    const BAND: usize = 32;
    let (rows, columns) = to.dim();
    let (source, source_stride) = (from.as_ptr(), from.strides()[1]);
    let (target, target_stride) = (to.as_mut_ptr(), to.strides()[0]);
    for band in (0..columns).step_by(BAND) {
        for row in (0..rows.div_ceil(4)).map(|square| (4 * square).min(rows - 4)) {
            for square in band / 4..columns.min(band + BAND).div_ceil(4) {
                let column = (4 * square).min(columns - 4);
                // SAFETY: the square lies inside both matrices, which are contiguous along the
                // four values that each access covers.
                unsafe {
                    let read = |at: usize| {
                        source
                            .offset((column + at) as isize * source_stride)
                            .add(row)
                            .cast::<[T; 4]>()
                            .read()
                    };
                    let turned = turn(simd, [read(0), read(1), read(2), read(3)]);
                    for (at, [a, b, c, d]) in turned.into_iter().enumerate() {
                        let values = [
                            C::of(a.widen()),
                            C::of(b.widen()),
                            C::of(c.widen()),
                            C::of(d.widen()),
                        ];
                        target
                            .offset((row + at) as isize * target_stride)
                            .add(column)
                            .cast::<[C; 4]>()
                            .write(values);
                    }
                }
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turn<T: Real>(simd: pulp::x86::V3, square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    use bytemuck::cast;
    let (sse, avx) = (simd.sse, simd.avx);
    if size_of::<T>() == 8 {
        let [a, b, c, d] = cast(square);
        let (ab0, ab1) = (avx._mm256_unpacklo_pd(a, b), avx._mm256_unpackhi_pd(a, b));
        let (cd0, cd1) = (avx._mm256_unpacklo_pd(c, d), avx._mm256_unpackhi_pd(c, d));
        cast([
            avx._mm256_permute2f128_pd::<0x20>(ab0, cd0),
            avx._mm256_permute2f128_pd::<0x20>(ab1, cd1),
            avx._mm256_permute2f128_pd::<0x31>(ab0, cd0),
            avx._mm256_permute2f128_pd::<0x31>(ab1, cd1),
        ])
    } else {
        let [a, b, c, d] = cast(square);
        let (ab0, ab1) = (sse._mm_unpacklo_ps(a, b), sse._mm_unpackhi_ps(a, b));
        let (cd0, cd1) = (sse._mm_unpacklo_ps(c, d), sse._mm_unpackhi_ps(c, d));
        cast([
            sse._mm_movelh_ps(ab0, cd0),
            sse._mm_movehl_ps(cd0, ab0),
            sse._mm_movelh_ps(ab1, cd1),
            sse._mm_movehl_ps(cd1, ab1),
        ])
    }
}
