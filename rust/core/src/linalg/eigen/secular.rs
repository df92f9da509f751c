//! The eigenvalues of a diagonal matrix plus `z·zᵀ`: the roots of `1 + Σ zᵢ² / (dᵢ − λ)`.
//!
//! Each step solves a model with two poles, as in Li (1993), inside a bracket that only shrinks.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use crate::linalg::vectorised;

/// A step nearly always doubles the digits, but the models can also chase each other in a cycle.
/// So after this many, every other step halves the bracket.
const TRUSTED_STEPS: usize = 8;
/// Deflation leaves no root this near to a pole.
const LEAST_OFFSET: f64 = 1e-60;

/// The `dᵢ`, in strictly descending order, and the `zᵢ²`, which are positive.
pub struct Secular {
    pub poles: Vec<f64>,
    pub weights: Vec<f64>,
}

/// An eigenvalue, as its distance from the nearest pole. That keeps its distance from every pole
/// accurate, however small.
#[derive(Clone, Copy, Default)]
pub struct Root {
    origin: f64,
    offset: f64,
}

/// What some poles add to the function, and to its derivative.
#[derive(Clone, Copy, Default)]
struct Terms {
    sum: f64,
    slope: f64,
}

impl Root {
    pub fn value(self) -> f64 {
        self.origin + self.offset
    }

    /// The pole less the root.
    #[inline(always)]
    pub fn up_to(self, pole: f64) -> f64 {
        (pole - self.origin) - self.offset
    }
}

impl Secular {
    /// Writes the roots just above the poles from `first` on.
    pub fn roots(&self, first: usize, out: &mut [Root]) {
        struct Search<'a>(&'a Secular, usize, &'a mut [Root]);
        impl WithSimd for Search<'_> {
            type Output = ();
            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                for (index, root) in (self.1..).zip(self.2) {
                    *root = self.0.root(simd, index);
                }
            }
        }
        pulp::Arch::new().dispatch(Search(self, first, out));
    }

    #[inline(always)]
    fn root<S: Simd>(&self, simd: S, index: usize) -> Root {
        let Self { poles, weights } = self;
        let above = index.saturating_sub(1);
        let gap = match index {
            0 => 2.0 * weights.iter().sum::<f64>(),
            _ => poles[above] - poles[index],
        };
        // The largest root has no pole above it, so its model takes a second one from below.
        let mut other = if index > 0 { gap } else { poles.get(1).map_or(-gap, |d| d - poles[0]) };
        let (mut nearest, mut bracket) = (index, [LEAST_OFFSET, gap]);
        let mut root = Root { origin: poles[index], offset: gap / 2.0 };
        let (mut keeps_weight, mut last) = (true, f64::INFINITY);
        for step in 0.. {
            let (lower, upper) =
                (self.terms(simd, root, index + 1..poles.len()), self.terms(simd, root, 0..above));
            let (low, high) =
                (self.terms(simd, root, index..index + 1), self.terms(simd, root, above..index));
            let (negative, positive) = (lower.sum + low.sum, 1.0 + upper.sum + high.sum);
            let value = negative + positive;
            let slope = lower.slope + low.slope + high.slope + upper.slope;
            if value.abs()
                <= f64::EPSILON * (2.0 * (positive - negative) + root.offset.abs() * slope)
            {
                break;
            }
            if step == 0 && index > 0 && value < 0.0 {
                root = Root { origin: poles[above], offset: -gap / 2.0 };
                (nearest, other, bracket) = (above, -gap, [-gap, -LEAST_OFFSET]);
            }
            bracket[usize::from(value > 0.0)] = root.offset;
            keeps_weight ^= step > 1 && value.abs() > 0.1 * last;
            last = value.abs();

            let [behind, next, beyond] =
                if nearest == index { [lower, high, upper] } else { [upper, low, lower] };
            // The poles behind the nearest are lumped with it, or else with the other.
            let [joins_nearest, joins_other] =
                if keeps_weight { [0.0, behind.slope] } else { [behind.slope, 0.0] };
            let (offset, reach) = (root.offset, other - root.offset);
            let near = weights[nearest] + offset * offset * joins_nearest;
            let far_slope = next.slope + beyond.slope + joins_other;
            let constant = 1.0 + (behind.sum + offset * joins_nearest) + (next.sum + beyond.sum)
                - reach * far_slope;
            let is_inside = |offset: &f64| bracket[0] < *offset && *offset < bracket[1];
            let solutions = solve_model(constant, near, (reach * reach * far_slope, other));
            let modelled = solutions.into_iter().filter(|_| step < TRUSTED_STEPS || step % 2 == 1);
            // Halving the floats between its ends closes any bracket in 63 steps.
            let middle = f64::from_bits(bracket[0].to_bits().midpoint(bracket[1].to_bits()));
            match modelled.chain([middle]).find(is_inside) {
                Some(offset) => root.offset = offset,
                None => break,
            }
        }
        root
    }

    #[inline(always)]
    fn terms<S: Simd>(&self, simd: S, root: Root, places: Range<usize>) -> Terms {
        let (poles, last_poles) = S::as_simd_f64s(&self.poles[places.clone()]);
        let (weights, last_weights) = S::as_simd_f64s(&self.weights[places]);
        let mut terms = Terms::default();
        if !poles.is_empty() {
            let (origin, offset) = (simd.splat_f64s(root.origin), simd.splat_f64s(root.offset));
            let (mut sums, mut slopes) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
            for (pole, weight) in poles.iter().zip(weights) {
                let distance = simd.sub_f64s(simd.sub_f64s(*pole, origin), offset);
                let inverse = simd.div_f64s(simd.splat_f64s(1.0), distance);
                let term = simd.mul_f64s(*weight, inverse);
                (sums, slopes) =
                    (simd.add_f64s(sums, term), simd.mul_add_e_f64s(term, inverse, slopes));
            }
            terms = Terms { sum: simd.reduce_sum_f64s(sums), slope: simd.reduce_sum_f64s(slopes) };
        }
        for (pole, weight) in last_poles.iter().zip(last_weights) {
            let inverse = root.up_to(*pole).recip();
            terms.sum += weight * inverse;
            terms.slope += weight * inverse * inverse;
        }
        terms
    }

    /// Writes, from pole `first` on, the weights for which these roots are exact. Vectors made from
    /// those are orthogonal however close the roots are (Gu and Eisenstat, 1995).
    pub fn exact_weights(&self, roots: &[Root], first: usize, out: &mut [f64]) {
        let poles = &self.poles[first..][..out.len()];
        out.fill(1.0);
        vectorised(
            #[inline(always)]
            || {
                for (root, below) in roots.iter().zip(&self.poles) {
                    for (weight, pole) in out.iter_mut().zip(poles) {
                        let gap = if pole == below { -1.0 } else { pole - below };
                        *weight *= root.up_to(*pole) / gap;
                    }
                }
            },
        );
    }
}

/// Both roots of `constant − near / x + far / (pole − x)`.
#[inline(always)]
fn solve_model(constant: f64, near: f64, (far, pole): (f64, f64)) -> [f64; 2] {
    let linear = constant * pole + near + far;
    let discriminant = (constant * pole + far - near).powi(2) + 4.0 * near * far;
    let larger = 0.5 * (linear + discriminant.sqrt().copysign(linear));
    [near * pole / larger, larger / constant]
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    fn assert_roots_keep_the_trace(poles: Vec<f64>, weights: Vec<f64>) {
        let mut roots = vec![Root::default(); poles.len()];
        let secular = Secular { poles, weights };
        secular.roots(0, &mut roots);
        let rises = roots.iter().zip(&secular.poles).map(|(root, pole)| -root.up_to(*pole));
        let ratio = rises.sum::<f64>() / secular.weights.iter().sum::<f64>();
        assert!((ratio - 1.0).abs() < 1e-14, "{ratio} for {:?}", secular.poles);
    }

    #[test]
    fn uneven_poles_get_their_roots() {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        for case in 0..100_000 {
            let (len, decades) = (1 + case % 9, random.random_range(1.0..14.0));
            let mut draw = || 0.1f64.powf(decades * random.random::<f64>());
            let mut poles = vec![0.0; len];
            (1..len).for_each(|at| poles[at] = poles[at - 1] - draw());
            assert_roots_keep_the_trace(poles, (0..len).map(|_| draw() * draw()).collect());
        }
    }

    #[test]
    fn a_root_is_found_where_the_models_cycle() {
        let depths =
            [0.0, 1.625e-6, 9.261e-3, 0.0119849, 0.0119889, 0.0119894, 0.415, 0.416, 0.417];
        let weights =
            [4.066e-6, 1.658e-7, 2.7e-10, 8.785e-3, 8.86e-5, 3.555e-3, 4.5e-5, 2e-10, 9e-7];
        assert_roots_keep_the_trace(depths.map(|depth| -depth).into(), weights.into());
    }
}
