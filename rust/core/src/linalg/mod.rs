//! Dense and sparse kernels: the only callers of LAPACK and of vector instructions.
//!
//! A set of vectors is a matrix with one vector in each column.

mod ahead;
mod band;
mod block;
pub mod combine;
mod deviations;
mod dots;
mod eigen;
mod factor;
mod lines;
mod multiply;
mod orthonormal;
mod packed;
mod products;
pub mod relay;
mod scatter;
mod thin;
mod tile;
mod transpose;

pub use ahead::Ahead;
pub use deviations::{Cells, ColumnSums, DEVIATING};
pub use eigen::{
    Eigenpairs, MAX_ORDER, angles, deepen, eigenpairs, eigenvalues, leading_eigenpairs,
    rotate_apart,
};
pub use factor::{cholesky, qr, short_root, solve_lower, svd};
pub use lines::{gather, scatter_add};
pub use multiply::{RUN, Update, multiply};
pub use orthonormal::{complement, complete, orthonormalise, random_vectors, remove_span};
pub use packed::{Packed, Pair, Quad};
pub use products::{inner, product, product_into};
pub use scatter::{
    Filled, PRIVATE, Strip, accumulate_scatter, mirror_upper, rescale, scatter_share, strip_ranges,
};
pub use thin::{SHORT, multiply_streams, multiply_thin, pads_much, suits_dots};
pub use tile::Tile;
pub use transpose::{copy, copy_on_pool, to_standard};

/// Runs `work` with the widest vector instructions that the processor has.
///
/// Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// The values in the widest vector that the processor has.
pub fn lanes<T>() -> usize {
    struct Bytes;
    impl pulp::WithSimd for Bytes {
        type Output = usize;
        fn with_simd<S: pulp::Simd>(self, _: S) -> usize {
            size_of::<S::f64s>()
        }
    }
    pulp::Arch::new().dispatch(Bytes) / size_of::<T>()
}

/// The vector at the start of `values`.
#[inline(always)]
fn load<T: bytemuck::Pod, V: bytemuck::Pod>(values: &[T]) -> V {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..size_of::<V>() / size_of::<T>()]))
}

/// Defines a function whose body runs with `$simd` bound to the best instruction set, of type `S`.
macro_rules! simd_fn {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$($real:ident: $bound:path),+>($simd:ident, $($argument:ident: $kind:ty),* $(,)?) $body:block) => {
        $(#[$meta])*
        $vis fn $name<'a, $($real: $bound),+>($($argument: $kind),*) {
            struct Call<'a, $($real: $bound),+> {
                $($argument: $kind,)*
            }
            impl<'a, $($real: $bound),+> pulp::WithSimd for Call<'a, $($real),+> {
                type Output = ();
                #[inline(always)]
                fn with_simd<S: pulp::Simd>(self, $simd: S) {
                    let Self { $($argument),* } = self;
                    $body
                }
            }
            pulp::Arch::new().dispatch(Call { $($argument),* })
        }
    };
}
use simd_fn;

/// Calls a kernel's test in both precisions, with emulated vectors of every width.
#[cfg(test)]
macro_rules! at_every_width {
    ($check:ident) => {{
        fn in_both_precisions(simd: impl pulp::Simd) {
            $check::<_, f64>(simd);
            $check::<_, f32>(simd);
        }
        in_both_precisions(pulp::Scalar::new());
        in_both_precisions(pulp::Scalar128b);
        in_both_precisions(pulp::Scalar256b);
        in_both_precisions(pulp::Scalar512b);
    }};
}
#[cfg(test)]
use at_every_width;
