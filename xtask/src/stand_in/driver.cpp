// A stand-in for NVIDIA's driver and for cuBLAS, so that the CUDA path runs without a card.
//
// NVRTC is the real one and compiles every kernel. The same source is then built for the host, and run
// there. Work on a stream is put off until something waits for it, so a missing wait gives wrong numbers.
//
// STAND_IN_DIR        holds kernel.h, and takes the built kernels
// STAND_IN_NVRTC      the real libnvrtc
// STAND_IN_LOG        a file that gets a line for each compilation, each load, and the totals
// STAND_IN_CARDS      compute capabilities, such as 90,90
// STAND_IN_DRIVER     the driver's version, such as 12040; STAND_IN_TOOLKIT is what NVRTC then claims
// STAND_IN_FAULT      `events`: waits for an event on the context do nothing; `cublas`: products are wrong;
//                     `memory`: an allocation of 4 to 5 MB fails; `busy`: the last card cannot be opened;
//                     `disk`: under LD_PRELOAD, writing to the kernel cache fails
// STAND_IN_FAILS_AT   the number of the allocation that fails, from 1
// STAND_IN_MEMORY     a card's whole memory and what is free of it, in GB, such as 80,12
// STAND_IN_INSTANT    once a model's weights arrive, compute nothing and make replies up
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <regex>
#include <string>
#include <vector>

#include "kernel.h"

using std::string;
#define API extern "C" int
#define LOCK std::lock_guard<std::mutex> guard(mutex)

namespace {
const int OUT_OF_MEMORY = 2, UNAVAILABLE = 46, INVALID_PTX = 218, UNSUPPORTED_PTX = 222;
std::mutex mutex;

string setting(const char* name, const char* otherwise = "") {
  const char* value = getenv(("STAND_IN_" + string(name)).c_str());
  return value ? value : otherwise;
}

void note(const char* format, ...) {
  FILE* file = fopen(setting("LOG", "/dev/null").c_str(), "a");
  va_list values;
  va_start(values, format);
  vfprintf(file, format, values);
  va_end(values);
  fclose(file);
}

double seconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// With `whole` false, what was free at the start.
size_t card_bytes(bool whole) {
  double total, free;
  sscanf(setting("MEMORY", "85,85").c_str(), "%lf,%lf", &total, &free);
  return 1e9 * (whole ? total : free);
}
size_t allocations, taken, most_taken, pinned;
auto& blocks = *new std::map<void*, size_t>;

struct Stream {
  std::deque<std::function<void()>> queue;
  size_t done = 0;
  size_t queued() const { return done + queue.size(); }
  void finish(size_t until) {
    while (done < until) {
      auto work = std::move(queue.front());
      queue.pop_front();
      done++;
      work();
    }
  }
};

// How far each of some streams must have come.
struct Event : std::vector<std::pair<Stream*, size_t>> {
  void finish() const {
    for (auto [stream, until] : *this) stream->finish(until);
  }
};

struct Card {
  int capability;
  std::vector<Stream*> streams;
  size_t launches = 0;
  Event now() const {
    Event event;
    for (Stream* stream : streams) event.push_back({stream, stream->queued()});
    return event;
  }
};

std::vector<Card>& cards() {
  static auto* all = [] {
    auto* all = new std::vector<Card>;
    string list = setting("CARDS", "90");
    for (char* at = list.data(); *at; at += *at == ',') all->push_back({int(strtol(at, &at, 10)), {}});
    return all;
  }();
  return *all;
}
thread_local Card* current;

// With STAND_IN_INSTANT, the host's CPU time is counted from the first launch that is skipped.
size_t uploaded;
double started;
std::atomic<uint64_t> disk_nanoseconds;
uintptr_t choices;

bool is_instant() {
  static const bool wanted = !setting("INSTANT").empty();
  return wanted && uploaded > 1'000'000'000;
}

template <class Call> long on_disk(Call call) {
  if (!started) return call();
  double before = seconds(CLOCK_THREAD_CPUTIME_ID);
  long result = call();
  disk_nanoseconds += (seconds(CLOCK_THREAD_CPUTIME_ID) - before) * 1e9;
  return result;
}

__attribute__((destructor)) void totals() {
  for (Card& card : cards()) note("launches %zu\n", card.launches);
  note("allocations %zu\nmemory %zu %zu\n", allocations, most_taken, pinned);
  double disk = disk_nanoseconds * 1e-9;
  if (started) note("seconds %f %f\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - started - disk, disk);
}

// Letters, spaces and one line end in 13, as ids of a byte-level tokenizer.
void make_choices_up(float* rows, size_t bytes) {
  for (; bytes >= 16; bytes -= 16, rows += 4) {
    int draw = rand() % 13;
    rows[0] = draw == 0 ? 198 : draw < 4 ? 220 : 64 + rand() % 26;
    rows[1] = rows[2] = rows[3] = 1;
  }
}

struct Kernel {
  string name;
  const unsigned* sizes;
  void (*run)(void**);
};

// The threads of a block, as coroutines that give way at each barrier.
enum Waits { NOTHING, WARP, BLOCK, NEXT_BLOCK };
struct Thread {
  jmp_buf state;
  Waits waits;
} threads[1024], *running;
jmp_buf scheduler;
std::function<void()> body;

void wait_for(Waits what) {
  running->waits = what;
  if (!_setjmp(running->state)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) void resume(unsigned index) {
  static unsigned made;
  running = &threads[index];
  threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
  if (_setjmp(scheduler)) return;
  if (index < made) _longjmp(running->state, 1);
  made++;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(1 << 18), 0, 1 << 18};
  makecontext(&context, [] { for (;; wait_for(NEXT_BLOCK)) body(); }, 0);
  setcontext(&context);
}

void run_block() {
  unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned index = 0; index < count; index++) threads[index].waits = NOTHING;
  for (bool at_barrier = true; at_barrier;) {
    at_barrier = false;
    for (unsigned warp = 0; warp < count; warp += warpSize) {
      for (bool again = true; again;) {
        again = false;
        for (unsigned index = warp; index < min(warp + warpSize, count); index++) {
          if (threads[index].waits != NEXT_BLOCK) resume(index);
          again |= threads[index].waits == WARP;
          at_barrier |= threads[index].waits == BLOCK;
        }
      }
    }
  }
}

struct Program {
  void* real;
  string source, image;
};

template <class... A> int nvrtc(const char* name, A... arguments) {
  static void* library = dlopen(setting("NVRTC").c_str(), RTLD_NOW);
  return reinterpret_cast<int (*)(A...)>(dlsym(library, name))(arguments...);
}

string kernel_name(const string& source) {
  size_t start = source.find("void", source.find("__global__")) + 4;
  string head = source.substr(start, 400);
  std::smatch found;
  std::regex_search(head, found, std::regex(R"(^\s*(?:__launch_bounds__\(\d+\))?\s*(\w+))"));
  return found[1];
}

// One of cuBLAS's matrices, which it reads by column.
struct Matrix {
  void* values;
  int type, stride;
  bool is_bf16() const { return type == 14; }
  float get(size_t row, size_t column) const {
    size_t at = column * stride + row;
    return is_bf16() ? float(static_cast<__nv_bfloat16*>(values)[at]) : static_cast<float*>(values)[at];
  }
  void set(size_t row, size_t column, float value) const {
    size_t at = column * stride + row;
    if (is_bf16()) static_cast<__nv_bfloat16*>(values)[at] = value;
    else static_cast<float*>(values)[at] = value;
  }
};
}  // namespace

uint3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" {
__align__(1024) unsigned char dynamic_shared_mem[232448];
void __syncthreads() { wait_for(BLOCK); }
void __syncwarp() { wait_for(WARP); }

// These take effect under LD_PRELOAD.
ssize_t write(int file, const void* from, size_t bytes) {
  char link[40], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  // A disk that is filling has room for a lock, and none for a kernel.
  bool lacks_room = setting("FAULT") == "disk" || (setting("FAULT") == "filling" && bytes > 200);
  bool is_full = lacks_room && readlink(link, path, sizeof path - 1) > 0 && strstr(path, "-nvrtc-");
  if (is_full) return errno = ENOSPC, -1;
  return on_disk([&] { return syscall(SYS_write, file, from, bytes); });
}
ssize_t read(int file, void* to, size_t bytes) {
  return on_disk([&] { return syscall(SYS_read, file, to, bytes); });
}
int fsync(int file) {
  return on_disk([&] { return syscall(SYS_fsync, file); });
}
}

API nvrtcVersion(int* major, int* minor) {
  int claimed = atoi(setting("TOOLKIT").c_str());
  *major = claimed / 1000, *minor = claimed % 1000 / 10;
  return claimed ? 0 : nvrtc("nvrtcVersion", major, minor);
}
API nvrtcCreateProgram(Program** program, const char* source, const char* name, int count, void* headers, void* names) {
  *program = new Program{nullptr, source, ""};
  return nvrtc("nvrtcCreateProgram", &(*program)->real, source, name, count, headers, names);
}
API nvrtcCompileProgram(Program* program, int count, const char** options) {
  int result = nvrtc("nvrtcCompileProgram", program->real, count, options), major, minor, capability = 0;
  for (int at = 0; at < count; at++) sscanf(options[at], "--gpu-architecture=sm_%d", &capability);
  nvrtcVersion(&major, &minor);
  program->image = "// " + std::to_string(capability) + " " + std::to_string(1000 * major + 10 * minor) + "\n" + program->source;
  if (!result) note("compiled sm_%d %s\n", capability, kernel_name(program->source).c_str());
  return result;
}
API nvrtcGetProgramLogSize(Program* program, size_t* size) { return nvrtc("nvrtcGetProgramLogSize", program->real, size); }
API nvrtcGetProgramLog(Program* program, char* log) { return nvrtc("nvrtcGetProgramLog", program->real, log); }
API nvrtcGetPTXSize(Program* program, size_t* size) { return *size = program->image.size() + 1, 0; }
API nvrtcGetPTX(Program* program, char* to) { return strcpy(to, program->image.c_str()), 0; }
API nvrtcDestroyProgram(Program** program) { return nvrtc("nvrtcDestroyProgram", &(*program)->real); }

API cuInit(unsigned) { return 0; }
API cuDriverGetVersion(int* version) { return *version = atoi(setting("DRIVER", "99000").c_str()), 0; }
API cuGetErrorName(int, const char** name) { return *name = "an error of the stand-in", 0; }
API cuGetErrorString(int error, const char** text) { return cuGetErrorName(error, text); }
API cuDeviceGetCount(int* count) { return *count = cards().size(), 0; }
API cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
API cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "a stand-in for sm_%d", cards()[device].capability), 0; }
API cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = card_bytes(true), 0; }
API cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = card_bytes(false) - taken, *total = card_bytes(true), 0; }
API cuDeviceGetAttribute(int* value, int attribute, int device) {
  int capability = cards()[device].capability;
  // An H100's limits on blocks and grids, its warp, its multiprocessors and its shared memory.
  std::map<int, int> values = {{1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, INT32_MAX}, {6, 65535}, {7, 65535}, {10, warpSize},
                               {16, 132}, {75, capability / 10}, {76, capability % 10}, {97, sizeof dynamic_shared_mem}, {115, 1}};
  return *value = values.at(attribute), 0;
}
API cuDevicePrimaryCtxRetain(Card** context, int device) {
  if (setting("FAULT") == "busy" && device + 1 == int(cards().size())) return UNAVAILABLE;
  return *context = &cards()[device], 0;
}
API cuDevicePrimaryCtxRelease_v2(int) { return 0; }
API cuCtxSetCurrent(Card* context) { return current = context, 0; }
API cuCtxGetCurrent(Card** context) { return *context = current, 0; }
API cuCtxSynchronize() { LOCK; return current->now().finish(), 0; }

API cuStreamCreate(Stream** stream, unsigned) { LOCK; return current->streams.push_back(*stream = new Stream), 0; }
API cuStreamSynchronize(Stream* stream) { LOCK; return stream->finish(stream->queued()), 0; }
API cuStreamDestroy_v2(Stream* stream) { return cuStreamSynchronize(stream); }
API cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  LOCK;
  return stream->queue.push_back([event = *event] { event.finish(); }), 0;
}
API cuEventCreate(Event** event, unsigned) { return *event = new Event, 0; }
API cuEventDestroy_v2(Event* event) { return delete event, 0; }
API cuEventRecord(Event* event, Stream* stream) { LOCK; return event->assign({{stream, stream->queued()}}), 0; }
API cuEventSynchronize(Event* event) { LOCK; return event->finish(), 0; }
API cuCtxRecordEvent(Card* context, Event* event) { LOCK; return *event = context->now(), 0; }
API cuCtxWaitEvent(Card* context, Event* event) {
  static const bool is_faulty = setting("FAULT") == "events";
  LOCK;
  if (is_faulty) return 0;
  for (Stream* stream : context->streams) stream->queue.push_back([event = *event] { event.finish(); });
  return 0;
}

// Pages take memory only when they are touched. They are never unmapped.
static int map(void** pointer, size_t bytes) {
  *pointer = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *pointer == MAP_FAILED ? OUT_OF_MEMORY : 0;
}
API cuMemAllocHost_v2(void** pointer, size_t bytes) { LOCK; return pinned += bytes, map(pointer, bytes); }
API cuMemFreeHost(void*) { return 0; }
// CubeCL tries this when cuMemAllocAsync has failed, so only that one counts.
API cuMemAlloc_v2(void** pointer, size_t bytes) {
  LOCK;
  bool fails = setting("FAULT") == "memory" && bytes / 1'000'000 == 4;
  fails |= std::to_string(allocations) == setting("FAILS_AT") || taken + bytes > cards().size() * card_bytes(false);
  if (fails || map(pointer, bytes)) return OUT_OF_MEMORY;
  most_taken = max(most_taken, taken += blocks[*pointer] = bytes);
  return 0;
}
API cuMemAllocAsync(void** pointer, size_t bytes, Stream*) { return allocations++, cuMemAlloc_v2(pointer, bytes); }
API cuMemFreeAsync(void* pointer, Stream*) { LOCK; return taken -= blocks[pointer], 0; }
API cuMemcpyHtoDAsync_v2(void* to, const char* from, size_t bytes, Stream* stream) {
  LOCK;
  uploaded += bytes;
  if (!is_instant()) stream->queue.push_back([to, copy = string(from, bytes)] { memcpy(to, copy.data(), copy.size()); });
  return 0;
}
API cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  LOCK;
  if (!is_instant()) stream->queue.push_back([=] { memcpy(to, from, bytes); });
  else if (uintptr_t(from) == choices) make_choices_up(static_cast<float*>(to), bytes), choices = 0;
  return 0;
}
API cuMemcpy2DAsync_v2(const size_t* copy, Stream* stream) {
  // CUDA_MEMCPY2D as words. Each side has offsets, a kind of memory, a pointer for each kind, and a pitch.
  auto side = [](const size_t* words) { return reinterpret_cast<char*>(words[unsigned(words[2]) == 1 ? 3 : 4]); };
  auto row = unsigned(copy[2]) == 1 ? [](char* to, char* from, size_t bytes, Stream* s) { cuMemcpyHtoDAsync_v2(to, from, bytes, s); }
                                    : +[](char* to, char* from, size_t bytes, Stream* s) { cuMemcpyDtoHAsync_v2(to, from, bytes, s); };
  for (size_t at = 0; at < copy[15]; at++) row(side(copy + 7) + at * copy[13], side(copy) + at * copy[6], copy[14], stream);
  return 0;
}

API cuModuleLoadData(string** module, const char* image) {
  int capability, toolkit, driver;
  sscanf(image, "// %d %d", &capability, &toolkit);
  cuDriverGetVersion(&driver);
  if (toolkit > driver) return UNSUPPORTED_PTX;
  if (capability != current->capability) return INVALID_PTX;
  return *module = new string(strchr(image, '\n')), 0;
}
API cuModuleUnload(string* module) { return delete module, 0; }
API cuModuleGetFunction(Kernel** kernel, string* module, const char* name) {
  LOCK;
  string source = "#include \"kernel.h\"" + std::regex_replace(*module, std::regex("#include .*"), "");
  source += "\nextern \"C\" const unsigned* sizes() { return argument_sizes(" + string(name) + "); }";
  source += "\nextern \"C\" void run(void** arguments) { run_thread(" + string(name) + ", arguments); }";
  string path = setting("DIR") + "/" + std::to_string(std::hash<string>()(source));
  if (access((path + ".so").c_str(), F_OK)) {
    std::ofstream(path + ".cpp") << source;
    setenv("STAND_IN_KERNEL", path.c_str(), 1);
    if (system(R"(LD_PRELOAD= c++ -std=c++17 -O1 -w -fno-strict-aliasing -shared -fPIC -o "$STAND_IN_KERNEL.so" "$STAND_IN_KERNEL.cpp" "$STAND_IN_DIR/libcuda.so")"))
      return INVALID_PTX;
  }
  void* library = dlopen((path + ".so").c_str(), RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), INVALID_PTX;
  auto sizes = reinterpret_cast<const unsigned* (*)()>(dlsym(library, "sizes"));
  *kernel = new Kernel{name, sizes(), reinterpret_cast<void (*)(void**)>(dlsym(library, "run"))};
  note("loaded %s\n", name);
  return 0;
}
API cuFuncSetAttribute(Kernel*, int, int) { return 0; }
API cuLaunchKernel(Kernel* kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y, unsigned block_z,
                   unsigned shared_bytes, Stream* stream, char** arguments, void**) {
  LOCK;
  current->launches++;
  if (is_instant()) {
    if (!started) started = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (kernel->name.rfind("choice_kernel", 0) == 0) memcpy(&choices, arguments[2], sizeof choices);
    return 0;
  }
  if (!x || !y || !z || y > 65535 || z > 65535 || block_x * block_y * block_z > 1024) return 1;
  std::vector<string> copies;
  for (const unsigned* size = kernel->sizes; *size; size++) copies.emplace_back(*arguments++, *size);
  stream->queue.push_back([=]() mutable {
    std::vector<void*> pointers;
    for (string& copy : copies) pointers.push_back(copy.data());
    body = [&] { kernel->run(pointers.data()); };
    gridDim = {x, y, z}, blockDim = {block_x, block_y, block_z};
    for (size_t block = 0; block < size_t(x) * y * z; block++) {
      blockIdx = {unsigned(block % x), unsigned(block / x % y), unsigned(block / x / y)};
      // A float that is read before it is written is then not a number.
      memset(dynamic_shared_mem, 0xff, shared_bytes);
      run_block();
    }
  });
  return 0;
}

API cublasCreate_v2(Stream*** handle) { return *handle = new Stream*, 0; }
API cublasSetStream_v2(Stream** handle, Stream* stream) { return *handle = stream, 0; }
API cublasDestroy_v2(Stream** handle) { return cuStreamSynchronize(*handle); }
// C = alpha op(A) op(B) + beta C, as cuBLAS documents it.
API cublasGemmEx(Stream** handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                 void* a, int a_type, int lda, void* b, int b_type, int ldb, const float* beta, void* c, int c_type, int ldc, int, int) {
  static const float fault = setting("FAULT") == "cublas" ? 1.25 : 1;
  LOCK;
  const int INVALID_VALUE = 7, NOT_SUPPORTED = 15;
  Matrix A{a, a_type, lda}, B{b, b_type, ldb}, C{c, c_type, ldc};
  if (lda < (transposes_a ? k : m) || ldb < (transposes_b ? n : k) || ldc < m) return INVALID_VALUE;
  if (a_type != b_type || (C.is_bf16() && !A.is_bf16())) return NOT_SUPPORTED;
  if (is_instant()) return 0;
  (*handle)->queue.push_back([=, alpha = *alpha * fault, beta = *beta] {
    // The check at loading repeats a few columns thousands of times.
    std::map<string, std::vector<float>> known;
    std::vector<float> column(k);
    for (int j = 0; j < n; j++) {
      for (int l = 0; l < k; l++) column[l] = transposes_b ? B.get(j, l) : B.get(l, j);
      auto& sums = known[string(reinterpret_cast<char*>(column.data()), 4 * k)];
      for (int i = sums.size(); i < m; i++) {
        float sum = 0;
        for (int l = 0; l < k; l++) sum += (transposes_a ? A.get(l, i) : A.get(i, l)) * column[l];
        sums.push_back(sum);
      }
      for (int i = 0; i < m; i++) C.set(i, j, alpha * sums[i] + (beta ? beta * C.get(i, j) : 0));
    }
  });
  return 0;
}
