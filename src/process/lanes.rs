//! Arithmetic on sixteen vertices at once, in whatever vector instructions `pulp` has found at run time.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Sub};

use glam::{Mat4, Vec4};
use pulp::Simd;

pub(super) const LANES: usize = 16;

/// Name this type only with an `S` that `pulp` has dispatched to: its operations use those instructions.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes<S>(pub [f32; LANES], pub PhantomData<S>);

/// A vector of `N` components in each lane.
#[derive(Clone, Copy)]
pub(super) struct Vector<S, const N: usize>(pub [Lanes<S>; N]);

impl<S: Simd> Lanes<S> {
    /// Applies `operation` to as many registers as the lanes fill.
    #[inline(always)]
    fn zip<const N: usize>(inputs: [Self; N], operation: impl Fn(S, [S::f32s; N]) -> S::f32s) -> Self {
        const { assert!(size_of::<S>() == 0 && size_of::<Self>().is_multiple_of(size_of::<S::f32s>())) };
        // SAFETY: `S` is an empty token that stands for instructions, and by the type's rule the processor has them.
        let simd: S = unsafe { std::mem::zeroed() };
        let mut result = Self::ZERO;
        for at in 0..LANES / S::F32_LANES {
            // SAFETY: the registers are plain floats, and this many of them fill the aligned lanes.
            unsafe {
                let registers = each(
                    simd.splat_f32s(0.0),
                    #[inline(always)]
                    |n| *inputs[n].0.as_ptr().cast::<S::f32s>().add(at),
                );
                *result.0.as_mut_ptr().cast::<S::f32s>().add(at) = operation(simd, registers);
            }
        }
        result
    }
}

/// As `from_fn`, but sure to be inlined.
#[inline(always)]
pub(super) fn each<T: Copy, const N: usize>(initial: T, mut make: impl FnMut(usize) -> T) -> [T; N] {
    let mut items = [initial; N];
    #[expect(clippy::needless_range_loop, reason = "the plainest loop is the one that is vectorised")]
    for at in 0..N {
        items[at] = make(at);
    }
    items
}

/// A closure can be marked `#[inline(always)]` only where it is an argument.
#[inline(always)]
pub(super) fn inlined<F>(closure: F) -> F {
    closure
}

macro_rules! lanes {
    (|$at:ident| $value:expr) => {
        Lanes::<S>(
            each(
                0.0,
                #[inline(always)]
                |$at| $value,
            ),
            std::marker::PhantomData,
        )
    };
}
pub(super) use lanes;

macro_rules! operators {
    ($($operator:ident $method:ident $simd:ident),*) => {$(
        impl<S: Simd, T: Into<Self>> $operator<T> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                Self::zip([self, other.into()], #[inline(always)] |simd, [a, b]| simd.$simd(a, b))
            }
        }

        impl<S: Simd, const N: usize, T: Into<Self>> $operator<T> for Vector<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.into();
                Self(each(Lanes::ZERO, #[inline(always)] |n| self.0[n].$method(other.0[n])))
            }
        }
    )*};
}
operators!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

impl<S: Simd> From<f32> for Lanes<S> {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self::zip(
            [],
            #[inline(always)]
            |simd, []| simd.splat_f32s(value),
        )
    }
}

impl<S: Simd, const N: usize> From<Lanes<S>> for Vector<S, N> {
    #[inline(always)]
    fn from(value: Lanes<S>) -> Self {
        Self([value; N])
    }
}

impl<S: Simd, const N: usize> From<Vec4> for Vector<S, N> {
    #[inline(always)]
    fn from(value: Vec4) -> Self {
        Self(each(
            Lanes::ZERO,
            #[inline(always)]
            |n| value[n].into(),
        ))
    }
}

/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

impl<S: Simd> Lanes<S> {
    pub const ZERO: Self = Self([0.0; LANES], PhantomData);
    pub const ONE: Self = Self([1.0; LANES], PhantomData);

    /// `then` where `self < limit`; else, and for NaN, `otherwise`.
    #[inline(always)]
    pub fn if_below(self, limit: impl Into<Self>, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let inputs = [self, limit.into(), then.into(), otherwise.into()];
        Self::zip(
            inputs,
            #[inline(always)]
            |simd, [a, b, then, otherwise]| simd.select_f32s(simd.less_than_f32s(a, b), then, otherwise),
        )
    }

    /// NaN becomes `floor`.
    #[inline(always)]
    pub fn at_least(self, floor: f32) -> Self {
        Self::from(floor).if_below(self, self, floor)
    }

    #[inline(always)]
    pub fn saturate(self) -> Self {
        let positive = self.at_least(0.0);
        positive.if_below(1.0, positive, 1.0)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::zip(
            [self],
            #[inline(always)]
            |simd, [a]| simd.sqrt_f32s(a),
        )
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self::zip(
            [self],
            #[inline(always)]
            |simd, [a]| simd.abs_f32s(a),
        )
    }

    /// The nearest integer, of a value from 0 to 65,535.
    #[inline(always)]
    pub fn to_integers(self) -> [u32; LANES] {
        let rounded = self + ROUNDER;
        each(
            0,
            #[inline(always)]
            |at| rounded.0[at].to_bits() & 0xffff,
        )
    }

    #[inline(always)]
    fn polynomial<const N: usize>(self, highest_first: [f32; N]) -> Self {
        let mut sum = Self::from(highest_first[0]);
        for coefficient in &highest_first[1..] {
            sum = sum * self + *coefficient;
        }
        sum
    }

    /// Within a few parts in a million: far below one step of a colour.
    #[inline(always)]
    pub fn exp2(self) -> Self {
        let clamped = self.at_least(-100.0).if_below(100.0, self.at_least(-100.0), 100.0);
        let rounded = clamped + ROUNDER;
        // The Taylor series of e^x, on at most half of ln 2.
        let rest = (clamped - (rounded - ROUNDER)) * std::f32::consts::LN_2;
        let fraction = rest.polynomial([1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
        lanes!(|at| f32::from_bits(fraction.0[at].to_bits().wrapping_add(rounded.0[at].to_bits() << 23)))
    }

    /// For a base above zero; 0 for any other.
    #[inline(always)]
    pub fn pow(self, exponent: f32) -> Self {
        // Split into a power of two and a mantissa within a factor √2 of one, whose logarithm is 2·atanh of `ratio`.
        let low = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let twos: [i32; LANES] = each(
            0,
            #[inline(always)]
            |at| (self.0[at].to_bits() as i32).wrapping_sub(low) >> 23,
        );
        let mantissa = lanes!(|at| f32::from_bits(self.0[at].to_bits().wrapping_sub((twos[at] << 23) as u32)));
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let log = ratio
            * (ratio * ratio).polynomial([1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0, 1.0])
            * (2.0 * std::f32::consts::LOG2_E);
        Self::ZERO.if_below(self, ((log + lanes!(|at| twos[at] as f32)) * exponent).exp2(), 0.0)
    }
}

impl<S: Simd, const N: usize> Vector<S, N> {
    pub const ZERO: Self = Self([Lanes::ZERO; N]);

    #[inline(always)]
    pub fn xyz(self) -> Vector<S, 3> {
        Vector([self.0[0], self.0[1], self.0[2]])
    }

    #[inline(always)]
    pub fn dot(self, other: impl Into<Self>) -> Lanes<S> {
        let products = (self * other.into()).0;
        let mut sum = products[0];
        for product in &products[1..] {
            sum = sum + *product;
        }
        sum
    }

    /// Zero stays zero.
    #[inline(always)]
    pub fn unit(self) -> Self {
        self * (Lanes::ONE / self.dot(self).at_least(1e-30).sqrt())
    }

    /// The first `N` columns of `matrix`, weighted by the components.
    #[inline(always)]
    pub fn through<const M: usize>(self, matrix: &Mat4) -> Vector<S, M> {
        let mut sum = Vector::<S, M>::from(matrix.x_axis) * self.0[0];
        for n in 1..N {
            sum = sum + Vector::from(matrix.col(n)) * self.0[n];
        }
        sum
    }
}

impl<S: Simd> Vector<S, 4> {
    /// From each lane's four components, transposed four lanes at a time.
    #[inline(always)]
    pub fn from_rows(row: impl Fn(usize) -> Vec4) -> Self {
        let mut vector = Self::ZERO;
        for at in (0..LANES / 4).map(|quad| quad * 4) {
            let columns = Mat4::from_cols(row(at), row(at + 1), row(at + 2), row(at + 3)).transpose();
            for n in 0..4 {
                columns.col(n).write_to_slice(&mut vector.0[n].0[at..]);
            }
        }
        vector
    }

    /// The reverse of [`Self::from_rows`].
    #[inline(always)]
    pub fn for_each_row(self, mut take: impl FnMut(usize, Vec4)) {
        for at in (0..LANES / 4).map(|quad| quad * 4) {
            let [x, y, z, w] = each(
                Vec4::ZERO,
                #[inline(always)]
                |n| Vec4::from_slice(&self.0[n].0[at..]),
            );
            let rows = Mat4::from_cols(x, y, z, w).transpose();
            for n in 0..4 {
                take(at + n, rows.col(n));
            }
        }
    }
}

impl<S: Simd> Vector<S, 3> {
    #[inline(always)]
    pub fn extend(self, w: Lanes<S>) -> Vector<S, 4> {
        Vector([self.0[0], self.0[1], self.0[2], w])
    }

    #[inline(always)]
    pub fn as_point_through<const M: usize>(self, matrix: &Mat4) -> Vector<S, M> {
        self.through(matrix) + matrix.w_axis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_are_close_to_the_standard_library() {
        for exponent in [0.0, 0.5, 1.0, 7.3, 60.0, 500.0] {
            for base in (1..=1000).map(|step| step as f32 / 1000.0) {
                let error = Lanes::<pulp::Scalar>::from(base).pow(exponent).0[0] - base.powf(exponent);
                assert!(error.abs() < 2e-5, "{base}^{exponent} is off by {error}");
            }
            assert_eq!(Lanes::<pulp::Scalar>::ZERO.pow(exponent).0[0], 0.0);
        }
    }
}
