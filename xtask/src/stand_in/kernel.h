// Enough of CUDA C++ for the host's compiler to build a kernel that CubeCL wrote.
#include <math.h>
#include <string.h>

#define __global__
#define __device__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

// These live in driver.cpp, which runs a block's threads in turn.
struct uint3 { unsigned x, y, z; };
extern "C" uint3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" void __syncthreads();
extern "C" void __syncwarp();
const int warpSize = 32;
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

struct __nv_bfloat16 {
  unsigned short bits;
  __nv_bfloat16() = default;
  __nv_bfloat16(float value) {
    unsigned all;
    memcpy(&all, &value, 4);
    bits = value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  operator float() const {
    unsigned all = unsigned(bits) << 16;
    float value;
    memcpy(&value, &all, 4);
    return value;
  }
};
struct __nv_bfloat162 { __nv_bfloat16 x, y; };

// A warp's first thread holds each whole fragment, and the others do nothing.
namespace nvcuda::wmma {
struct matrix_a; struct matrix_b; struct accumulator; struct row_major; struct col_major;
enum layout_t { mem_row_major, mem_col_major };
template <class A, class B> constexpr bool same = __is_same(A, B);
template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  static constexpr int rows = same<Use, matrix_b> ? K : M, columns = same<Use, matrix_a> ? K : N;
  static constexpr int num_elements = rows * columns;
  static constexpr layout_t layout = same<Layout, col_major> ? mem_col_major : mem_row_major;
  T x[num_elements];
};
template <class F, class Visit> void each(unsigned stride, layout_t layout, Visit visit) {
  if (threadIdx.x % warpSize) return;
  for (int row = 0; row < F::rows; row++)
    for (int column = 0; column < F::columns; column++)
      visit(row * F::columns + column, layout == mem_row_major ? row * stride + column : column * stride + row);
}
template <class F, class T> void fill_fragment(F& f, T value) {
  each<F>(0, F::layout, [&](int at, int) { f.x[at] = value; });
}
template <class F, class T> void load_matrix_sync(F& f, const T* from, unsigned stride, layout_t layout = F::layout) {
  each<F>(stride, layout, [&](int at, int place) { f.x[at] = from[place]; });
}
template <class F, class T> void store_matrix_sync(T* to, const F& f, unsigned stride, layout_t layout) {
  __syncwarp();
  each<F>(stride, layout, [&](int at, int place) { to[place] = f.x[at]; });
  __syncwarp();
}
template <class C, class A, class B> void mma_sync(C& d, const A& a, const B& b, const C& c) {
  each<C>(0, mem_row_major, [&](int at, int) {
    float sum = c.x[at];
    for (int k = 0; k < A::columns; k++)
      sum += float(a.x[at / C::columns * A::columns + k]) * float(b.x[k * C::columns + at % C::columns]);
    d.x[at] = sum;
  });
}
}  // namespace nvcuda::wmma

// The driver gets a kernel's arguments as pointers, and must copy them before the launch returns.
template <class... A> static const unsigned* argument_sizes(void (*)(A...)) {
  static const unsigned sizes[] = {sizeof(A)..., 0};
  return sizes;
}
template <class... A> static void run_thread(void (*kernel)(A...), void** arguments) {
  // Braces evaluate from left to right.
  struct Call { Call(void (*kernel)(A...), A... values) { kernel(values...); } };
  Call{kernel, *static_cast<A*>(*arguments++)...};
}
