//! The whole spectrum, with the small values that the leading eigenpairs of a Gram matrix lose.
//!
//! A Gram matrix is accurate relative to each column's size. That is enough for columns in very
//! different units, and for any matrix once a first pass has rotated its columns nearly apart.

use ndarray::{Array2, Axis, aview1, concatenate, s};

use super::goal::{GRAM_NOISE, NULL, ingredients};
use super::operator::Operator;
use super::support::Support;
use super::{Goal, Spectrum};
use crate::linalg::{
    Eigenpairs, angles, complement, deepen, eigenpairs, orthonormalise, product, rotate_apart,
    short_root, to_standard,
};
use crate::real::norm;
use crate::{Result, pool};

/// From this ratio of column norms, a Gram matrix holds more digits than its eigenpairs have.
const GRADED: f64 = 30.0;
/// From this one, a value far below the largest may still be more than rounding.
const STRONGLY_GRADED: f64 = 1e4;

/// The pass that finds what the Gram matrix has lost.
pub(super) struct SecondPass<'a, 'b> {
    pub operator: &'a Operator<'b>,
    pub support: &'a Support,
    /// Whether it refines the values that need no refining too.
    pub is_thorough: bool,
}

/// `first` may hold all the eigenpairs of `gram`, whose columns have these `norms`. Without a
/// second pass, a value that is lost in the rounding becomes zero.
pub(super) fn solve(
    (gram, norms): (&Array2<f64>, &[f64]),
    first: Option<Spectrum>,
    second: Option<SecondPass>,
    goal: &Goal,
) -> Result<Spectrum> {
    let least = norms.iter().fold(f64::INFINITY, |low, norm| norm.min(low));
    let grading = norms.iter().fold(0.0, |top, norm| norm.max(top)) / least;
    let is_graded = grading >= GRADED;
    // A made-up null direction mixes columns, which must then be of like size.
    let tries_root = (is_graded || first.is_none()) && grading < STRONGLY_GRADED;
    let few = if tries_root { of_low_rank(gram, 0.0)? } else { None };
    let depth = if is_graded { NULL * least } else { f64::INFINITY };
    let mut spectrum = match (few, first) {
        (Some(few), _) => completed(few)?,
        (None, Some(Spectrum { values, vectors, .. })) => {
            let values = values.iter().map(|value| value * value).collect();
            down_to(depth, gram, Eigenpairs { values, vectors })?
        }
        (None, None) => down_to(depth, gram, eigenpairs(gram.clone())?)?,
    };
    let largest = spectrum.values[0];
    let null = NULL * if grading < STRONGLY_GRADED { largest } else { least };
    let sizes = match is_graded {
        true => ingredients(spectrum.vectors.view(), norms),
        false => vec![largest; norms.len()],
    };

    // The leading values are sound as far as they lie clear of all that rounding may have moved.
    let doubtful = (spectrum.values.iter().zip(&sizes))
        .filter(|(value, size)| **value < goal.resolvable().sqrt() * **size);
    let doubt =
        doubtful.fold(0.0, |top, (value, size)| (value + GRAM_NOISE.sqrt() * size).max(top));
    let sound = spectrum.values.partition_point(|&value| value > 2.0 * doubt);
    let is_enough = is_graded && sound >= goal.count_among(&spectrum.values);
    match second.filter(|_| !is_enough) {
        Some(second) => {
            let mixed = second.refine(&mut spectrum, &sizes, sound, null)?;
            // Vectors that mixed large columns, only to cancel them, have left their rounding in
            // small values. The refined ones do not, so one more pass clears it.
            let own = ingredients(spectrum.vectors.view(), norms);
            let mut values = spectrum.values.iter().zip(&own).rev().zip(mixed.iter().rev());
            if is_graded
                && values.any(|((value, own), mixed)| (NULL * own..NULL * mixed).contains(value))
            {
                second.refine(&mut spectrum, &own, 0, null)?;
            }
        }
        None => {
            let values = spectrum.values.iter_mut().zip(sizes);
            let noise = values.filter(|(value, size)| **value <= GRAM_NOISE.sqrt() * size);
            noise.for_each(|(value, _)| *value = 0.0);
            spectrum.is_whole = is_graded && (sound == norms.len() || !is_enough);
        }
    }
    Ok(spectrum)
}

impl SecondPass<'_, '_> {
    /// Refines all but the first `sound` pairs, or all. A value up to `null` becomes zero.
    ///
    /// From the `sizes` of what the vectors are made of, it returns those that each refined value met.
    fn refine(
        &self,
        spectrum: &mut Spectrum,
        sizes: &[f64],
        sound: usize,
        null: f64,
    ) -> Result<Vec<f64>> {
        let order = spectrum.values.len();
        // Setting the others apart takes a pass of its own, which many do not repay.
        let are_few = !self.is_thorough && (order.div_ceil(2)..order).contains(&sound);
        let first = if are_few && self.set_apart(spectrum, sound)? { sound } else { 0 };
        let rotation = self.support.embed(spectrum.vectors.slice(s![.., first..]).to_owned());
        let rotated = self.operator.gram(Some(rotation.view()))?;
        drop(rotation);
        spectrum.is_whole = true;
        let mut better = match of_low_rank(&rotated, null)? {
            Some(better) => better,
            None => down_to(null, &rotated, eigenpairs(rotated.clone())?)?,
        };
        better.values.iter_mut().filter(|value| **value <= null).for_each(|value| *value = 0.0);
        let mixed = ingredients(better.vectors.view(), &sizes[first..]);
        spectrum.refine(first, better)?;
        Ok(mixed)
    }

    /// Rotates the vectors from `first` on away from the earlier ones, and says whether it could.
    ///
    /// Rounding leaves a trace of each large direction in a small one, which would outweigh a null
    /// value. A product with the rows measures those traces.
    fn set_apart(&self, spectrum: &mut Spectrum, first: usize) -> Result<bool> {
        pool::begin("refining", None);
        let small = self.support.embed(spectrum.vectors.slice(s![.., first..]).to_owned());
        let image = self.support.select(self.operator.normal_product(small.view())?.view());
        let squares: Vec<f64> =
            spectrum.values[..first].iter().map(|value| value * value).collect();
        let angles = angles(spectrum.vectors.view(), &squares, image.view())?;
        let are_small = norm(angles.iter().copied()) <= 3e-8;
        if are_small {
            rotate_apart(spectrum.vectors.view_mut(), angles.view())?;
        }
        Ok(are_small)
    }
}

/// The spectrum from all the eigenpairs, refined until their rounding is below the value `null`.
fn down_to(null: f64, gram: &Array2<f64>, pairs: Eigenpairs) -> Result<Spectrum> {
    let pairs = deepen(gram.view(), pairs, null * null / (4.0 * GRAM_NOISE))?;
    Ok(Spectrum::from_squares(&pairs.values, pairs.vectors))
}

/// The pairs above `null` and the matrix's rounding, if they are few. They come from a short root of
/// the matrix, since each level of a refinement would carry all the null directions along.
fn of_low_rank(gram: &Array2<f64>, null: f64) -> Result<Option<Spectrum>> {
    let Some(root) = short_root(gram.view(), (GRAM_NOISE, null * null), gram.nrows() / 4) else {
        return Ok(None);
    };
    let small = product(root.view(), root.t())?;
    let Spectrum { mut values, vectors, .. } = down_to(null, &small, eigenpairs(small.clone())?)?;
    values.retain(|&value| value > null);
    let left = &vectors.slice(s![.., ..values.len()]) / &aview1(&values);
    let vectors = orthonormalise(product(root.t(), left.view())?)?;
    Ok(Some(Spectrum { values, vectors, is_whole: false }))
}

/// Adds the null directions.
fn completed(Spectrum { mut values, vectors, is_whole }: Spectrum) -> Result<Spectrum> {
    let rest = complement(vectors.view(), vectors.nrows() - vectors.ncols())?;
    values.resize(vectors.nrows(), 0.0);
    Ok(Spectrum {
        values,
        vectors: to_standard(concatenate![Axis(1), vectors, rest].view()),
        is_whole,
    })
}
