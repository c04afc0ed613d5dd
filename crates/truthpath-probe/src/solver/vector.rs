//! Arithmetic on single vectors.

/// Compiles a loop for each instruction set, and runs the best that this processor has.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::solver::vector::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

/// The bound makes the closure `FnOnce` itself. Otherwise it is called through a shim that is
/// not always inlined, and then loses the instruction set.
pub(crate) fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// Sums `term` over pairs in `N` separate running sums, which the compiler can vectorise.
#[inline(always)]
fn sum_pairs<const N: usize, A: Copy, B: Copy, T>(a: &[A], b: &[B], term: impl Fn(A, B) -> T) -> T
where
    T: Copy + Default + std::ops::AddAssign,
{
    debug_assert_eq!(a.len(), b.len());
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<N>(), b.as_chunks::<N>());
    let mut sums = [T::default(); N];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..N {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let mut total = T::default();
    sums.into_iter().for_each(|sum| total += sum);
    a_rest
        .iter()
        .zip(b_rest)
        .for_each(|(&a, &b)| total += term(a, b));
    total
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    vectorised!(sum_pairs::<32, _, _, _>(a, b, |a, b| a * b))
}

/// The sum of `weights · values²`.
pub(super) fn weighted_squares(weights: &[f32], values: &[f32]) -> f32 {
    vectorised!(sum_pairs::<32, _, _, _>(weights, values, |w, v| w * v * v))
}

pub(super) fn sum(values: &[f32]) -> f32 {
    vectorised!(sum_pairs::<32, _, _, _>(values, values, |value, _| value))
}

pub(crate) fn wide_dot(a: &[f64], b: &[f32]) -> f64 {
    vectorised!(sum_pairs::<16, _, _, _>(a, b, |a, b| a * f64::from(b)))
}

/// Whether every value is a number of at most this magnitude.
pub(super) fn all_within(values: &[f32], bound: f32) -> bool {
    vectorised!(
        values
            .iter()
            .fold(true, |all, value| all & (value.abs() <= bound))
    )
}

/// Sets each element of `target` to `f(element, source's element)`.
pub(super) fn update<T: Copy, U: Copy>(target: &mut [T], source: &[U], f: impl Fn(T, U) -> T) {
    vectorised!(for (target, &source) in target.iter_mut().zip(source) {
        *target = f(*target, source);
    });
}

/// `target += factor · source`.
pub(crate) fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    update(target, source, move |target, source| {
        target + factor * source
    });
}
