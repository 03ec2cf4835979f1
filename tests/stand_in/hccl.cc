// Collectives. Ranks pass real values through files, and stop if they did not all call the same collective.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "stand_in.h"

namespace {
enum Type { kInt32 = 2, kFloat = 4 };
constexpr size_t kWidths[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2};
constexpr int kSum = 0;

struct Group {
  std::string name;
  uint32_t size, rank;
  long calls = 0;

  std::string letter(uint32_t from, uint32_t to) const {
    std::ostringstream path;
    path << getenv("STAND_IN_FOLDER") << "/letter." << name << '.' << calls << '.' << from << '.' << to;
    return path.str();
  }

  // Every rank's bytes, in rank order. Those of a rank whose values are not real are empty.
  std::vector<std::string> gather(const char *collective, const char *data, size_t bytes) {
    trace("collective %s %zu", collective, bytes);
    std::string heading = std::string(collective) + " of " + std::to_string(bytes) + " bytes", theirs;
    std::vector<std::string> parts(size);
    if (is_real(data, bytes)) parts[rank].assign(data, bytes);
    ++calls;
    for (uint32_t peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      std::string draft = letter(rank, rank);
      std::ofstream(draft) << heading << '\n' << parts[rank];
      rename(draft.c_str(), letter(rank, peer).c_str());
    }
    for (uint32_t peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      std::string path = letter(peer, rank);
      for (int pause = 100; access(path.c_str(), F_OK); pause = std::min(2 * pause, 20000)) usleep(pause);
      std::ifstream file(path);
      std::ostringstream content;
      std::getline(file, theirs);
      content << file.rdbuf();
      parts[peer] = content.str();
      unlink(path.c_str());
      if (theirs == heading) continue;
      fprintf(stderr, "Rank %u called %s, but rank %u called %s.\n", rank, heading.c_str(), peer, theirs.c_str());
      _exit(1);
    }
    return parts;
  }
};

void deliver(char *target, size_t bytes, const std::string &values) {
  memcpy(target, values.data(), values.size());
  set_real(target, bytes, !values.empty());
}

template <class Number>
std::string sum(const std::vector<std::string> &parts) {
  std::string total(parts[0].size(), 0);
  for (const std::string &part : parts) {
    if (part.size() != total.size()) return "";
    for (size_t i = 0; i < part.size() / sizeof(Number); ++i)
      reinterpret_cast<Number *>(total.data())[i] += reinterpret_cast<const Number *>(part.data())[i];
  }
  return total;
}

int join(const std::string &name, uint32_t size, uint32_t rank, Group **group) {
  trace("setting rank %u", rank);
  for (const char *variable : {"HCCL_IF_IP", "HCCL_IF_BASE_PORT", "HCCL_HOST_SOCKET_PORT_RANGE"})
    if (getenv(variable)) trace("setting %s %s", variable, getenv(variable));
  *group = new Group{name, size, rank};
  (*group)->gather("Init", nullptr, 0);  // once rank 0 is past here, MindSpore withdraws the group's name
  return 0;
}
}  // namespace

CANN int HcclGetRootInfo(char *name) {
  static int groups = 0;
  return sprintf(name, "%d-%d", getpid(), ++groups), 0;
}
CANN int HcclCommInitRootInfo(uint32_t size, const char *name, uint32_t rank, Group **group) {
  return join(name, size, rank, group);
}
CANN int HcclCommInitRootInfoConfig(uint32_t size, const char *name, uint32_t rank, void *, Group **group) {
  return join(name, size, rank, group);
}
CANN int HcclCommInitClusterInfo(const char *table, uint32_t rank, Group **group) {
  trace("setting rank_table %s", table);
  return join(getenv("MS_SCHED_PORT"), atoi(getenv("MS_WORKER_NUM")), rank, group);
}
CANN int HcclCommInitClusterInfoConfig(const char *table, uint32_t rank, void *, Group **group) {
  return HcclCommInitClusterInfo(table, rank, group);
}
CANN int HcclGetRankId(Group *group, uint32_t *rank) { return *rank = group->rank, 0; }
CANN int HcclGetRankSize(Group *group, uint32_t *size) { return *size = group->size, 0; }
CANN int HcclGetCommName(Group *group, char *name) { return strcpy(name, group->name.c_str()), 0; }
CANN int HcclGetCommAsyncError(Group *, int *error) { return *error = 0; }
CANN uint32_t HcclGetCommConfigCapability() { return 8; }

CANN int HcclAllReduce(const char *source, char *target, uint64_t count, int type, int operation, Group *group) {
  size_t bytes = count * kWidths[type];
  auto parts = group->gather("AllReduce", source, bytes);
  bool sums = operation == kSum && (type == kFloat || type == kInt32);
  return deliver(target, bytes, !sums ? "" : type == kFloat ? sum<float>(parts) : sum<int32_t>(parts)), 0;
}
CANN int HcclAllGather(const char *source, char *target, uint64_t count, int type, Group *group) {
  size_t bytes = count * kWidths[type];
  auto parts = group->gather("AllGather", source, bytes);
  std::string whole;
  for (const std::string &part : parts) whole += part;
  return deliver(target, bytes * group->size, whole.size() == bytes * group->size ? whole : ""), 0;
}
CANN int HcclReduceScatter(const char *source, char *target, uint64_t count, int type, int, Group *group) {
  group->gather("ReduceScatter", source, count * kWidths[type] * group->size);
  return deliver(target, count * kWidths[type], ""), 0;
}
CANN int HcclBroadcast(char *data, uint64_t count, int type, uint32_t root, Group *group) {
  size_t bytes = count * kWidths[type];
  return deliver(data, bytes, group->gather("Broadcast", data, bytes)[root]), 0;
}
