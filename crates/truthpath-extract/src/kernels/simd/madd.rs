//! Each instruction set's way to multiply pairs of 16-bit integers and add them up in 32 bits.

use std::iter::zip;

use bytemuck::Pod;
use pulp::{Arch, NullaryFnOnce, Simd};

/// A vector with a pair of integers in each 32-bit lane.
pub(super) type Pairs<M> = <<M as Madd>::Simd as Simd>::u32s;
pub(super) type Floats<M> = <<M as Madd>::Simd as Simd>::f32s;

pub(super) trait Madd: Copy {
    type Simd: Simd;
    /// A sum for each lane.
    type Sums: Pod;
    /// How many rows of two `Sums` fit the registers, beside the operands.
    const STRIP_ROWS: usize;

    fn simd(self) -> Self::Simd;

    /// Adds both products of each lane's pairs.
    fn add_products(self, sums: Self::Sums, a: Pairs<Self>, b: Pairs<Self>) -> Self::Sums;

    fn to_floats(self, sums: Self::Sums) -> Floats<Self>;

    /// Runs `work`, which must be inlined, with the set's instructions enabled.
    #[inline(always)]
    fn vectorize(self, work: impl NullaryFnOnce<Output = ()>) {
        self.simd().vectorize(work);
    }
}

/// The instruction sets that have a [`Madd`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum IntegerSet {
    Scalar(Reference<pulp::Scalar>),
    /// The layout of AVX-512, on any processor.
    #[cfg(test)]
    Wide(Reference<pulp::Scalar512b>),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Vnni(x86::Vnni),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
}

/// Evaluates `$body` with `$madd` bound to the set's [`Madd`].
macro_rules! with_madd {
    ($set:expr, $madd:ident => $body:expr) => {
        match $set {
            IntegerSet::Scalar($madd) => $body,
            #[cfg(test)]
            IntegerSet::Wide($madd) => $body,
            #[cfg(target_arch = "x86_64")]
            IntegerSet::Avx2($madd) => $body,
            #[cfg(target_arch = "x86_64")]
            IntegerSet::Avx512($madd) => $body,
            #[cfg(target_arch = "x86_64")]
            IntegerSet::Vnni($madd) => $body,
            #[cfg(target_arch = "aarch64")]
            IntegerSet::Neon($madd) => $body,
        }
    };
}
pub(super) use with_madd;

impl IntegerSet {
    /// The best that this processor has.
    pub fn new() -> Self {
        match Arch::new() {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) => x86::Vnni::new(simd).map_or(Self::Avx512(simd), Self::Vnni),
            #[cfg(target_arch = "x86_64")]
            Arch::V3(simd) => Self::Avx2(simd),
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(simd) => Self::Neon(simd),
            _ => Self::Scalar(Reference(pulp::Scalar)),
        }
    }

    /// All that this processor has, the reference first.
    #[cfg(test)]
    pub fn all() -> Vec<Self> {
        let mut sets = vec![
            Self::Scalar(Reference(pulp::Scalar)),
            Self::Wide(Reference(pulp::Scalar512b)),
            Self::new(),
        ];
        #[cfg(target_arch = "x86_64")]
        {
            sets.extend(pulp::x86::V4::try_new().map(Self::Avx512));
            sets.extend(pulp::x86::V3::try_new().map(Self::Avx2));
        }
        sets.dedup_by_key(|set| std::mem::discriminant(set));
        sets
    }

    /// Whether its product is faster than that in f32. NEON, and AVX-512 without VNNI, take two
    /// instructions for a vector of pairs, on the units that would do as much in f32.
    pub fn beats_f32(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) | Self::Vnni(_) => true,
            _ => false,
        }
    }

    pub(super) fn lanes(self) -> usize {
        fn lanes<M: Madd>(_: M) -> usize {
            M::Simd::F32_LANES
        }
        with_madd!(self, madd => lanes(madd))
    }

    pub(super) fn strip_rows(self) -> usize {
        fn rows<M: Madd>(_: M) -> usize {
            M::STRIP_ROWS
        }
        with_madd!(self, madd => rows(madd))
    }
}

/// Plain arithmetic, lane by lane. In tests, a sum that overflows panics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reference<S>(S);

fn lanes_of<V: Pod, T: Pod>(vector: &V) -> &[T] {
    bytemuck::cast_slice(std::slice::from_ref(vector))
}

fn lanes_of_mut<V: Pod, T: Pod>(vector: &mut V) -> &mut [T] {
    bytemuck::cast_slice_mut(std::slice::from_mut(vector))
}

impl<S: Simd> Madd for Reference<S> {
    type Simd = S;
    type Sums = S::i32s;
    const STRIP_ROWS: usize = if S::F32_LANES > 1 { 12 } else { 4 };

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add_products(self, mut sums: S::i32s, a: S::u32s, b: S::u32s) -> S::i32s {
        let pairs = zip(lanes_of::<_, [i16; 2]>(&a), lanes_of::<_, [i16; 2]>(&b));
        for (sum, (a, b)) in zip(lanes_of_mut::<_, i32>(&mut sums), pairs) {
            *sum += i32::from(a[0]) * i32::from(b[0]) + i32::from(a[1]) * i32::from(b[1]);
        }
        sums
    }

    #[inline(always)]
    fn to_floats(self, sums: S::i32s) -> S::f32s {
        let mut floats = self.0.splat_f32s(0.0);
        for (float, &sum) in zip(lanes_of_mut(&mut floats), lanes_of::<_, i32>(&sums)) {
            *float = sum as f32;
        }
        floats
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256i, __m512i, _mm512_dpwssd_epi32};

    use pulp::NullaryFnOnce;
    use pulp::x86::{V3, V4};
    use pulp::{cast, f32x8, f32x16, u32x8, u32x16};

    use super::Madd;

    impl Madd for V3 {
        type Simd = Self;
        type Sums = __m256i;
        const STRIP_ROWS: usize = 5;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add_products(self, sums: __m256i, a: u32x8, b: u32x8) -> __m256i {
            let products = self.avx2._mm256_madd_epi16(cast(a), cast(b));
            self.avx2._mm256_add_epi32(sums, products)
        }

        #[inline(always)]
        fn to_floats(self, sums: __m256i) -> f32x8 {
            cast(self.avx._mm256_cvtepi32_ps(sums))
        }
    }

    impl Madd for V4 {
        type Simd = Self;
        type Sums = __m512i;
        const STRIP_ROWS: usize = 12;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add_products(self, sums: __m512i, a: u32x16, b: u32x16) -> __m512i {
            let products = self.avx512bw._mm512_madd_epi16(cast(a), cast(b));
            self.avx512f._mm512_add_epi32(sums, products)
        }

        #[inline(always)]
        fn to_floats(self, sums: __m512i) -> f32x16 {
            cast(self.avx512f._mm512_cvtepi32_ps(sums))
        }
    }

    /// AVX-512, and the proof that the processor has VNNI too.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Vnni(V4);

    impl Vnni {
        pub fn new(simd: V4) -> Option<Self> {
            is_x86_feature_detected!("avx512vnni").then_some(Self(simd))
        }
    }

    #[allow(unsafe_code)]
    impl Madd for Vnni {
        type Simd = V4;
        type Sums = __m512i;
        const STRIP_ROWS: usize = 12;

        #[inline(always)]
        fn simd(self) -> V4 {
            self.0
        }

        #[inline(always)]
        fn add_products(self, sums: __m512i, a: u32x16, b: u32x16) -> __m512i {
            // SAFETY: a `Vnni` exists only where the processor has this SIMD instruction.
            unsafe { _mm512_dpwssd_epi32(sums, cast(a), cast(b)) }
        }

        #[inline(always)]
        fn to_floats(self, sums: __m512i) -> f32x16 {
            self.0.to_floats(sums)
        }

        #[inline(always)]
        fn vectorize(self, work: impl NullaryFnOnce<Output = ()>) {
            #[target_feature(enable = "avx512bw,avx512cd,avx512dq,avx512vl,avx512vnni")]
            fn enabled(work: impl NullaryFnOnce<Output = ()>) {
                work.call();
            }
            // SAFETY: the `V4` and the `Vnni` around it prove these SIMD features.
            unsafe { enabled(work) }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::{
        int32x4_t, vcvtq_f32_s32, vget_low_s16, vmlal_high_s16, vmlal_s16, vpaddq_s32,
    };

    use pulp::aarch64::Neon;
    use pulp::{cast, f32x4, u32x4};

    use super::Madd;

    #[allow(unsafe_code)]
    impl Madd for Neon {
        type Simd = Self;
        /// NEON does not add neighbours as it multiplies, so a pair's two sums stay apart to the end.
        type Sums = [int32x4_t; 2];
        const STRIP_ROWS: usize = 6;

        #[inline(always)]
        fn simd(self) -> Self {
            self
        }

        #[inline(always)]
        fn add_products(self, [low, high]: Self::Sums, a: u32x4, b: u32x4) -> Self::Sums {
            let (a, b) = (cast(a), cast(b));
            // SAFETY: a `Neon` exists only where the processor has these SIMD instructions.
            unsafe {
                [
                    vmlal_s16(low, vget_low_s16(a), vget_low_s16(b)),
                    vmlal_high_s16(high, a, b),
                ]
            }
        }

        #[inline(always)]
        fn to_floats(self, [low, high]: Self::Sums) -> f32x4 {
            // SAFETY: as above.
            cast(unsafe { vcvtq_f32_s32(vpaddq_s32(low, high)) })
        }
    }
}
