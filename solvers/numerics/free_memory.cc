#include "solvers/numerics/free_memory.h"

#include <sys/resource.h>

#include <charconv>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <optional>

/// jemalloc's controls, if the program allocates with it.
extern "C" [[gnu::weak]] int mallctl(const char *, void *, std::size_t *, void *, std::size_t);

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

constexpr double kibibyte = 1024;
/// Left for writing the results, and for what is allocated between two looks.
constexpr double memory_reserve = 48e6;

/// The number after `label` on the first line that starts with it.
std::optional<double> labelled_number(const fs::path &path, std::string_view label = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (const std::size_t start = line.find_first_not_of(" \t", label.size());
        line.starts_with(label) && start != line.npos) {
      double number = 0;
      const auto read = std::from_chars(&line[start], line.data() + line.size(), number);
      return read.ec == std::errc() ? std::optional(number) : std::nullopt;
    }
  return std::nullopt;
}

struct ControlGroupFiles {
  const char *mount, *limit, *usage, *active_cache, *inactive_cache;
};

constexpr ControlGroupFiles cgroup_v1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                      "memory.usage_in_bytes", "total_active_file ",
                                      "total_inactive_file "};
constexpr ControlGroupFiles cgroup_v2{"sys/fs/cgroup", "memory.max", "memory.current",
                                      "active_file ", "inactive_file "};

/// A container sees its own group at the mount point, and not under the group's full name.
double free_in_groups(const fs::path &root, const ControlGroupFiles &files, fs::path group) {
  constexpr double no_limit = 0x1p62;
  double least = HUGE_VAL;
  for (;; group = group.parent_path()) {
    const fs::path folder = root / files.mount / group;
    if (const auto limit = labelled_number(folder / files.limit); limit && *limit < no_limit)
      least = std::min(
          least, *limit - labelled_number(folder / files.usage).value_or(0) +
                     labelled_number(folder / "memory.stat", files.active_cache).value_or(0) +
                     labelled_number(folder / "memory.stat", files.inactive_cache).value_or(0));
    if (group.empty())
      return least;
  }
}

/// Address space that the allocator holds, and will use before it maps more.
double retained_by_allocator() {
  std::uint64_t epoch = 1;
  std::size_t bytes = 0;
  std::size_t size = sizeof(bytes);
  if (mallctl && mallctl("epoch", nullptr, nullptr, &epoch, sizeof(epoch)) == 0)
    mallctl("stats.retained", &bytes, &size, nullptr, 0);
  return bytes;
}

/// Freed pages that the allocator keeps look used to the system.
bool return_freed_pages() {
  return mallctl && mallctl("arena.4096.purge", nullptr, nullptr, nullptr, 0) == 0; // All arenas.
}

} // namespace

double free_memory(const fs::path &root) {
  double least =
      kibibyte * labelled_number(root / "proc/meminfo", "MemAvailable:").value_or(HUGE_VAL);
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "NUMBER:CONTROLLERS:/GROUP".
  for (std::string line; std::getline(groups, line);) {
    const std::string controllers = line.substr(0, line.find(":/"));
    if (controllers != line && (controllers == "0:" || controllers.contains("memory")))
      least = std::min(least, free_in_groups(root, controllers == "0:" ? cgroup_v2 : cgroup_v1,
                                             line.substr(controllers.size() + 2)));
  }
  return least;
}

double free_address_space() {
  double least = HUGE_VAL;
  for (const auto &[resource, label] : {std::pair(RLIMIT_AS, "VmSize:"), {RLIMIT_DATA, "VmData:"}})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      least =
          std::min(least, limit.rlim_cur -
                              kibibyte * labelled_number("/proc/self/status", label).value_or(0));
  return least;
}

bool fits_in_memory(double bytes, unsigned n_processes) {
  const auto fits = [&] {
    const double unmapped = free_address_space();
    return (bytes + memory_reserve) * n_processes < free_memory() &&
           (bytes < unmapped || bytes < unmapped + retained_by_allocator());
  };
  return fits() || (return_freed_pages() && fits());
}

bool is_memory_short() {
  return free_memory() < memory_reserve &&
         !(return_freed_pages() && free_memory() >= memory_reserve);
}

} // namespace rhoflow
