// The card: its name, its memory, copies, waits and streams. Every call finishes before it returns.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "stand_in.h"

namespace {
enum CopyKind { kOnHost, kToCard, kToHost, kOnCard };
const char *const kCopyNames[] = {"on_host", "to_card", "to_host", "on_card"};
constexpr size_t kMostZeroBytes = 32;
constexpr int kQueueIsEmpty = 207013;

std::mutex turn;
auto &real_ranges = *new std::map<const char *, size_t>;  // never freed, as MindSpore copies while it exits
auto &image_hashes = *new std::vector<size_t>{1};
int device = 0;

int new_handle(void **handle) { return *handle = calloc(1, 256), 0; }

// A few numbers that nothing computed read as zeros. More read as rows of positive floats, of unit length.
// Each row follows from one image of the last batch, so an image keeps its embedding in any batch.
void invent(void *target, size_t bytes) {
  memset(target, 0, bytes);
  if (bytes <= kMostZeroBytes) return;
  std::lock_guard<std::mutex> lock(turn);
  size_t count = bytes / sizeof(float), rows = count % image_hashes.size() ? 1 : image_hashes.size();
  for (size_t row = 0; row < rows; ++row) {
    float *first = static_cast<float *>(target) + row * (count / rows), *last = first + count / rows;
    std::minstd_rand random(image_hashes[row]);
    std::generate(first, last, [&] { return std::pow(double(random()) / random.max(), 3); });
    double length = std::sqrt(std::inner_product(first, last, first, 0.0));
    std::for_each(first, last, [&](float &value) { value /= length; });
  }
}
}  // namespace

void trace(const char *format, ...) {
  static const int file = [] {
    std::string path = std::string(getenv("STAND_IN_FOLDER")) + "/trace." + std::to_string(getpid());
    return open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  }();
  va_list values;
  va_start(values, format);
  vdprintf(file, (std::string(format) + "\n").c_str(), values);
  va_end(values);
}

bool is_real(const void *start, size_t bytes) {
  std::lock_guard<std::mutex> lock(turn);
  auto first = static_cast<const char *>(start);
  auto range = real_ranges.upper_bound(first);
  return range != real_ranges.begin() && (--range, first + bytes <= range->first + range->second);
}

void set_real(const void *start, size_t bytes, bool real) {
  if (!bytes) return;
  std::lock_guard<std::mutex> lock(turn);
  auto first = static_cast<const char *>(start), last = first + bytes;
  auto range = real_ranges.upper_bound(first);
  if (range != real_ranges.begin()) --range;
  while (range != real_ranges.end() && range->first < last) {
    auto from = range->first, to = from + range->second;
    range = to > first ? real_ranges.erase(range) : std::next(range);
    if (to > first && from < first) real_ranges[from] = first - from;
    if (to > last) real_ranges[last] = to - last;
  }
  if (real) real_ranges[first] = bytes;
}

void note_images(const char *start, size_t count, size_t bytes_each) {
  std::lock_guard<std::mutex> lock(turn);
  image_hashes.clear();
  for (size_t i = 0; i < count; ++i)
    image_hashes.push_back(std::hash<std::string_view>()({start + i * bytes_each, bytes_each}));
}

CANN int aclrtMemcpy(void *target, size_t, const void *source, size_t bytes, int kind) {
  trace("copy %s %zu", kCopyNames[kind], bytes);
  bool real = kind == kOnHost || kind == kToCard || is_real(source, bytes);
  if (real) memmove(target, source, bytes);
  if (!real && kind == kToHost) invent(target, bytes);
  if (kind == kToCard || kind == kOnCard) set_real(target, bytes, real);
  return 0;
}
CANN int aclrtMemcpyAsync(void *target, size_t room, const void *source, size_t bytes, int kind) {
  return aclrtMemcpy(target, room, source, bytes, kind);
}
CANN int aclrtMemset(void *target, size_t, int, size_t bytes) { return set_real(target, bytes, false), 0; }
CANN int aclrtMemsetAsync(void *target, size_t, int, size_t bytes) { return aclrtMemset(target, 0, 0, bytes); }

CANN int aclrtMalloc(void **start, size_t bytes) {
  *start = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *start == MAP_FAILED;
}
CANN int aclrtMallocAlign32(void **start, size_t bytes) { return aclrtMalloc(start, bytes); }
CANN int aclrtMallocHost(void **start, size_t bytes) { return aclrtMalloc(start, bytes); }
CANN int aclrtGetMemInfo(int, size_t *free, size_t *total) { return *free = *total = 32UL << 30, 0; }
CANN int memcpy_s(void *target, size_t, const void *source, size_t bytes) { return memcpy(target, source, bytes), 0; }
CANN int memset_s(void *target, size_t, int value, size_t bytes) { return memset(target, value, bytes), 0; }

CANN const char *aclrtGetSocName() { return getenv("STAND_IN_SOC"); }
CANN int rtGetSocVersion(char *name, uint32_t room) { return snprintf(name, room, "%s", aclrtGetSocName()), 0; }
CANN int aclrtGetDeviceCount(uint32_t *count) { return *count = 8, 0; }
CANN int aclrtSetDevice(int chosen) { return trace("setting device %d", device = chosen), 0; }
CANN int aclrtGetDevice(int *chosen) { return *chosen = device, 0; }
CANN int aclrtGetRunMode(int *mode) { return *mode = 1, 0; }  // the program runs on the host
CANN int aclrtSetDeviceSatMode(int mode) { return trace("setting saturation_mode %d", mode), 0; }
CANN int aclSetCompileopt(int option, const char *value) { return trace("setting option_%d %s", option, value), 0; }
CANN size_t aclGetCompileoptSize() { return 64; }
CANN int aclGetCompileopt(int, char *value) { return *value = 0; }
CANN const char *aclGetRecentErrMsg() { return ""; }

CANN int aclrtCreateContext(void **context) { return new_handle(context); }
CANN int aclrtGetCurrentContext(void **context) { return new_handle(context); }
CANN int aclrtCreateStream(void **stream) { return new_handle(stream); }
CANN int aclrtCreateStreamWithConfig(void **stream) { return new_handle(stream); }
CANN int aclrtCreateEvent(void **event) { return new_handle(event); }
CANN int aclrtCreateEventWithFlag(void **event) { return new_handle(event); }
CANN int aclrtCreateEventExWithFlag(void **event) { return new_handle(event); }
CANN int aclrtQueryEventStatus(void *, int *status) { return *status = 1, 0; }  // recorded
CANN int aclrtStreamQuery(void *, int *status) { return *status = 0; }          // complete
CANN int aclrtLaunchCallback(void (*callback)(void *), void *data) { return callback(data), 0; }
CANN int aclrtProcessReport() { return usleep(100000), 0; }
CANN int acltdtReceiveTensor() { return usleep(200000), kQueueIsEmpty; }
CANN int acltdtQueryChannelSize(void *, size_t *size) { return *size = 0; }

struct Version {
  char whole[128], major[64], minor[64], release[64], patch[64];
};
CANN int aclsysGetCANNVersion(int, Version *version) {
  *version = {CANN_VERSION};
  return sscanf(CANN_VERSION, "%[0-9].%[0-9].%[0-9]", version->major, version->minor, version->release), 0;
}
