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
const unsigned warpSize = 32;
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

// Every lane of a warp shows `own` to the others. Warps run one after the other, so one table serves.
template <class T> static const T* exchange(T own) {
  static T all[warpSize];
  __syncwarp();
  all[threadIdx.x % warpSize] = own;
  __syncwarp();
  return all;
}
static float __shfl_xor_sync(int, float own, unsigned mask) { return exchange(own)[threadIdx.x % warpSize ^ mask]; }
template <class T> T atomicAdd(T* to, T value) {
  T old = *to;
  return *to += value, old;
}
static unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

// `mma.m16n8k16` in bf16, with its operands in the lanes that NVIDIA's PTX manual gives them.
struct Operands { unsigned a[4], b[2]; };
static void warp_product(Operands own, float* d0, float* d1, float* d2, float* d3, const float (&c)[4]) {
  const Operands* lanes = exchange(own);
  auto term = [](unsigned both, int k) { return float(reinterpret_cast<__nv_bfloat16*>(&both)[k % 2]); };
  float* d[] = {d0, d1, d2, d3};
  for (int nth = 0, lane = threadIdx.x % warpSize; nth < 4; nth++) {
    float sum = c[nth];
    for (int k = 0, column = lane % 4 * 2 + nth % 2; k < 16; k++)
      sum += term(lanes[lane / 4 * 4 + k % 8 / 2].a[k / 8 * 2 + nth / 2], k) * term(lanes[column * 4 + k % 8 / 2].b[k / 8], k);
    *d[nth] = sum;
  }
}
// It is the only assembly in our kernels, and CubeCL gives its registers these names.
#define asm
#define volatile(...) \
  warp_product({{reg_a_0, reg_a_1, reg_a_2, reg_a_3}, {reg_b_0, reg_b_1}}, &reg_d_0, &reg_d_1, &reg_d_2, &reg_d_3, {reg_c_0, reg_c_1, reg_c_2, reg_c_3})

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
