//! Arithmetic on eight vertices at once. Each operation is a fixed loop that becomes one vector instruction, once
//! inlined into a function that `pulp` has compiled for the processor at hand.

use std::ops::{Add, Div, Mul, Sub};

use glam::{Mat4, Vec4};

pub(super) const LANES: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Lanes(pub [f32; LANES]);

/// A vector of `N` components in each lane.
#[derive(Clone, Copy)]
pub(super) struct Vector<const N: usize>(pub [Lanes; N]);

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
        Lanes(each(
            0.0,
            #[inline(always)]
            |$at| $value,
        ))
    };
}
pub(super) use lanes;

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Lanes>> $operator<T> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.into();
                lanes!(|at| self.0[at].$method(other.0[at]))
            }
        }

        impl<const N: usize, T: Into<Vector<N>>> $operator<T> for Vector<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.into();
                Self(each(Lanes::ZERO, #[inline(always)] |n| self.0[n].$method(other.0[n])))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl From<f32> for Lanes {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self([value; LANES])
    }
}

impl<const N: usize> From<Lanes> for Vector<N> {
    #[inline(always)]
    fn from(value: Lanes) -> Self {
        Self([value; N])
    }
}

impl<const N: usize> From<Vec4> for Vector<N> {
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

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);
    pub const ONE: Self = Self([1.0; LANES]);

    /// `then` where `self < limit`; else, and for NaN, `otherwise`.
    #[inline(always)]
    pub fn if_below(self, limit: impl Into<Self>, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (limit, then, otherwise) = (limit.into(), then.into(), otherwise.into());
        lanes!(|at| if self.0[at] < limit.0[at] { then.0[at] } else { otherwise.0[at] })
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
        lanes!(|at| self.0[at].sqrt())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        lanes!(|at| self.0[at].abs())
    }

    /// The nearest integer, of a value from 0 to 65,535.
    #[inline(always)]
    pub fn to_integers(self) -> [u32; LANES] {
        each(
            0,
            #[inline(always)]
            |at| (self.0[at] + ROUNDER).to_bits() & 0xffff,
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

impl<const N: usize> Vector<N> {
    pub const ZERO: Self = Self([Lanes::ZERO; N]);

    #[inline(always)]
    pub fn xyz(self) -> Vector<3> {
        Vector([self.0[0], self.0[1], self.0[2]])
    }

    #[inline(always)]
    pub fn dot(self, other: impl Into<Self>) -> Lanes {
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
    pub fn through<const M: usize>(self, matrix: &Mat4) -> Vector<M> {
        let mut sum = Vector::<M>::from(matrix.x_axis) * self.0[0];
        for n in 1..N {
            sum = sum + Vector::from(matrix.col(n)) * self.0[n];
        }
        sum
    }
}

impl Vector<3> {
    #[inline(always)]
    pub fn extend(self, w: Lanes) -> Vector<4> {
        Vector([self.0[0], self.0[1], self.0[2], w])
    }

    #[inline(always)]
    pub fn as_point_through<const M: usize>(self, matrix: &Mat4) -> Vector<M> {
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
                let error = Lanes::from(base).pow(exponent).0[0] - base.powf(exponent);
                assert!(error.abs() < 2e-5, "{base}^{exponent} is off by {error}");
            }
            assert_eq!(Lanes::ZERO.pow(exponent).0[0], 0.0);
        }
    }
}
