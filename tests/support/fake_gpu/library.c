/* A stand-in for libcuda, or with -DHIP for libamdhip64: streams, events, holds, faults and the rules of capture.
   Its clock moves only when told to. It has no way to synchronize, so a tracer that tried would not load it.
   The costs of an event and of dispatching a kernel are those of an H200. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HIP
#define API(name) hip##name
enum { DISPATCH_NS = 0 };
#else
#define API(name) cu##name
enum { DISPATCH_NS = 900 };
#endif
enum { NOT_INITIALIZED = 3, INVALID_HANDLE = 400, NOT_READY = 600, CAPTURE_UNSUPPORTED = 900, RELAXED = 2, STREAMS = 16 };

static int64_t free_at[STREAMS], now;
static uint64_t capture_of[STREAMS], captures_made;
static __thread int mode, last_error, pushed;
int captures_open, violations, events_alive, events_recorded, markers_recorded, holds, longest_hold_us;
/* Set by tests. `fault` comes back from every call. While `queue_is_full`, recording blocks. */
volatile int refusing, fault, queue_is_full, event_ns = 1280, device, destroyed_stream = -1;
/* What the next kernel or memset pays, as after a copy to the host; and the id of the buffer at our one address. */
int engine_switch_ns, buffer_id = 1;

typedef struct { int64_t at; int timed, device; } Event;

static int64_t queue(uintptr_t stream) { return free_at[stream] > now ? free_at[stream] : now; }
static int fail(int error) {
#ifdef HIP
  last_error = error;
#endif
  return error;
}
static int is_forbidden(void) { return captures_open && mode != RELAXED && ++violations; }

void fake_launch(uintptr_t stream, int64_t nanoseconds) {
  if (capture_of[stream]) return;
  free_at[stream] = queue(stream) + engine_switch_ns + DISPATCH_NS + nanoseconds;
  engine_switch_ns = 0;
}
void fake_skip(int64_t nanoseconds) { now += nanoseconds; }
void fake_finish(void) { for (int stream = 0; stream < STREAMS; stream++) now = queue(stream); }
void fake_begin_capture(uintptr_t stream) { capture_of[stream] = ++captures_made, captures_open++; }
void fake_end_capture(uintptr_t stream) { capture_of[stream] = 0, captures_open--; }
int fake_thread_state(void) { return mode + last_error + pushed; }

int API(StreamGetCaptureInfo)(uintptr_t stream, int *state, uint64_t *id) {
  violations += (int)stream == destroyed_stream;
  *state = (*id = capture_of[stream]) != 0;
  return fault ? fail(fault) : 0;
}
int API(LaunchHostFunc)(uintptr_t stream, void *function, uintptr_t microseconds) {
  if (fault || refusing) return fail(fault ? fault : refusing);
  violations += capture_of[stream] || function != (void *)usleep;
  holds++;
  if ((int)microseconds > longest_hold_us) longest_hold_us = microseconds;
  free_at[stream] = queue(stream) + microseconds * 1000;
  return 0;
}
int API(EventRecord)(Event *event, uintptr_t stream) {
  while (queue_is_full) usleep(1000);
  if (fault || refusing) return fail(fault ? fault : refusing);
  violations += capture_of[stream] || (int)stream == destroyed_stream;
  event->at = queue(stream);
  if (!event->timed) return markers_recorded++, 0;
  if (event->device != device) return fail(INVALID_HANDLE);
  free_at[stream] = event->at + event_ns;
  return events_recorded++, 0;
}
int API(EventQuery)(Event *event) {
  if (fault) return fail(fault);
  if (is_forbidden()) return fail(CAPTURE_UNSUPPORTED);
  return event->at <= now ? 0 : fail(NOT_READY);
}
int API(EventElapsedTime)(float *milliseconds, Event *start, Event *end) {
  int status = API(EventQuery)(end);
  if (!status) *milliseconds = (end->at - start->at) / 1e6;
  return status;
}
int API(ThreadExchangeStreamCaptureMode)(int *other) {
  int before = mode;
  mode = *other, *other = before;
  return 0;
}
static int create(Event **event, unsigned flags) {
  if (fault) return fail(fault);
  *event = calloc(1, sizeof **event);
  (*event)->timed = !(flags & 2), (*event)->device = device;
  return events_alive += (*event)->timed, 0;
}
static int destroy(Event *event) { return events_alive -= event->timed, free(event), 0; }

#ifdef HIP
int hipEventCreateWithFlags(Event **event, unsigned flags) { return create(event, flags); }
int hipEventDestroy(Event *event) { return destroy(event); }
int hipGetDevice(int *index) { return *index = device, 0; }
int hipSetDevice(int index) { return 0; }
const char *hipGetErrorName(int error) { return error == 700 ? "hipErrorIllegalAddress" : "hipErrorAssert"; }
const char *hipGetErrorString(int error) { return "the driver's words"; }
int hipGetLastError(void) {
  int error = last_error;
  return last_error = 0, error;
}
#else
int initialized, context_is_active, dump_is_on, dump_flags;
char dump_file[1024];
int cuEventCreate(Event **event, unsigned flags) { return create(event, flags); }
int cuEventDestroy_v2(Event *event) { return destroy(event); }
int cuCtxGetCurrent(uintptr_t *context) { return *context = 0x7f0000000000 + device, 0; }
int cuCtxPushCurrent_v2(uintptr_t context) { return violations += context >> 40 != 0x7f, pushed++, 0; }
int cuCtxPopCurrent_v2(uintptr_t *context) { return pushed--, 0; }
int cuMemAlloc_v2(uintptr_t *address, size_t bytes) { return is_forbidden(), *address = 0x7e0000000000, 0; }
int cuPointerGetAttribute(uint64_t *id, int attribute, uintptr_t address) { return *id = attribute == 7 ? buffer_id : 0, 0; }
int cuMemsetD32Async(uintptr_t address, unsigned value, size_t count, uintptr_t stream) {
  violations += capture_of[stream] || address != 0x7e0000000000 || count != 1 || buffer_id != 1;
  return fake_launch(stream, 0), 0;
}
int cuCtxGetDevice(int *index) { return *index = device, 0; }
int cuGetErrorName(int error, const char **name) {
  return *name = error == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_ASSERT", 0;
}
int cuGetErrorString(int error, const char **message) { return *message = "the driver's words", 0; }
int cuDeviceGetCount(int *count) { return *count = 1, initialized ? 0 : NOT_INITIALIZED; }
int cuDevicePrimaryCtxGetState(int index, unsigned *flags, int *active) { return *active = context_is_active, 0; }
int cuCoredumpSetAttributeGlobal(int attribute, void *value, size_t *size) {
  if (attribute == 1) dump_is_on = *(char *)value;
  if (attribute == 5) memcpy(dump_file, value, *size);
  if (attribute == 7) dump_flags = *(int *)value;
  return 0;
}
#endif
