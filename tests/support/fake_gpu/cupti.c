/* A stand-in for libcupti, built against the real headers that Triton ships. It has no cuptiFinalize.
   Like CUPTI, it hands over records in no useful order. */
#include <cupti_activity.h>
#include <string.h>
#include <time.h>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t size, used;
static uint32_t correlation;
int enabled, bursts, holds_buffer, has_foreign_clock;

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
  return request = a, complete = b, CUPTI_SUCCESS;
}
CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = has_foreign_clock ? 1 : time(0) * 1000000000ULL, 0; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return enabled = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, bursts++, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled = 0, CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (holds_buffer) complete(0, 0, buffer, size, used);
  return holds_buffer = used = 0, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
  uint8_t *next = (*record ? (uint8_t *)*record : start + valid) - sizeof(CUpti_ActivityKernel9);
  return next < start ? CUPTI_ERROR_MAX_LIMIT_REACHED : (*record = (CUpti_Activity *)next, CUPTI_SUCCESS);
}
void fake_kernel_ran(const char *name, uint64_t nanoseconds) {
  size_t max_records;
  if (!enabled) return;
  if (used + sizeof(CUpti_ActivityKernel9) > size) cuptiActivityFlushAll(0);
  if (!holds_buffer++) request(&buffer, &size, &max_records);
  *(CUpti_ActivityKernel9 *)(buffer + used) = (CUpti_ActivityKernel9){
      .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
      .start = 1,
      .end = 1 + nanoseconds,
      .correlationId = ++correlation,
      .name = strdup(name),
  };
  used += sizeof(CUpti_ActivityKernel9);
}
