// Records when each kernel and copy runs on a card. The driver loads it if CUDA_INJECTION64_PATH names it.
// Each becomes a line of TIMELINE_FILE: its start and its end in nanoseconds, and its name.
#include <cupti.h>

#include <cstdio>
#include <cstdlib>

namespace {
const size_t BUFFER_BYTES = 16 << 20;
FILE* file;

void record(uint64_t start, uint64_t end, const char* name) {
  fprintf(file, "%llu %llu %s\n", (unsigned long long)start, (unsigned long long)end, name);
}

void CUPTIAPI on_request(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(malloc(BUFFER_BYTES));
  *bytes = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

void CUPTIAPI on_filled(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  CUpti_Activity* activity = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &activity) == CUPTI_SUCCESS) {
    if (activity->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      const auto& copy = *reinterpret_cast<CUpti_ActivityMemcpy5*>(activity);
      record(copy.start, copy.end, copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? "download" : "upload");
    } else if (activity->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(activity);
      record(kernel.start, kernel.end, kernel.name ? kernel.name : "unnamed");
    }
  }
  free(buffer);
}

void finish() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  fflush(file);
}
}  // namespace

extern "C" int InitializeInjection() {
  const char* path = getenv("TIMELINE_FILE");
  if (!path || !(file = fopen(path, "w"))) return 0;
  cuptiActivityRegisterCallbacks(on_request, on_filled);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  return atexit(finish) == 0;
}
