/* A stand-in for libcuda, or with -DHIP for libamdhip64: streams that take time, events, and the rules of capture.
   It has no way to synchronize, so a tracer that tried would not load it. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#ifdef HIP
#define API(name) hip##name
#else
#define API(name) cu##name
#endif
enum { NOT_READY = 600, CAPTURE_UNSUPPORTED = 900, RELAXED = 2, STREAMS = 8 };

static int64_t free_at[STREAMS], skipped;
static uint64_t capture_of[STREAMS], captures_made;
static __thread int mode, last_error;
int captures_open, violations, events_alive, events_recorded, failing;

static int64_t now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec + skipped;
}
static int64_t queue(uintptr_t stream) { return free_at[stream] > now() ? free_at[stream] : now(); }
#ifdef HIP
static int fail(int error) { return last_error = error; }
#else
static int fail(int error) { return error; }
#endif
static int is_forbidden(void) { return captures_open && mode != RELAXED && ++violations; }

void fake_launch(uintptr_t stream, int64_t nanoseconds) {
  if (!capture_of[stream]) free_at[stream] = queue(stream) + nanoseconds;
}
void fake_skip(int64_t nanoseconds) { skipped += nanoseconds; }
void fake_begin_capture(uintptr_t stream) { capture_of[stream] = ++captures_made, captures_open++; }
void fake_end_capture(uintptr_t stream) { capture_of[stream] = 0, captures_open--; }
int fake_thread_state(void) { return mode + last_error; }

int API(StreamGetCaptureInfo)(uintptr_t stream, int *state, uint64_t *id) {
  *state = (*id = capture_of[stream]) != 0;
  return 0;
}
int API(EventRecord)(int64_t *event, uintptr_t stream) {
  if (failing) return fail(failing);
  violations += capture_of[stream] != 0;
  events_recorded++;
  *event = queue(stream);
  return 0;
}
int API(EventQuery)(int64_t *event) {
  if (is_forbidden()) return fail(CAPTURE_UNSUPPORTED);
  return *event <= now() ? 0 : fail(NOT_READY);
}
int API(EventElapsedTime)(float *milliseconds, int64_t *start, int64_t *end) {
  int status = API(EventQuery)(end);
  if (!status) *milliseconds = (*end - *start) / 1e6;
  return status;
}
int API(ThreadExchangeStreamCaptureMode)(int *other) {
  int before = mode;
  mode = *other, *other = before;
  return 0;
}
static int create(int64_t **event) { return events_alive++, !(*event = calloc(1, sizeof **event)); }
static int destroy(int64_t *event) { return events_alive--, free(event), 0; }

#ifdef HIP
int hipEventCreateWithFlags(int64_t **event, unsigned flags) { return create(event); }
int hipEventDestroy(int64_t *event) { return destroy(event); }
int hipGetDevice(int *device) { return *device = 0; }
int hipGetLastError(void) {
  int error = last_error;
  return last_error = 0, error;
}
#else
int cuEventCreate(int64_t **event, unsigned flags) { return create(event); }
int cuEventDestroy_v2(int64_t *event) { return destroy(event); }
int cuCtxGetCurrent(void **context) { return *context = &captures_made, 0; }
#endif
