#pragma once

#include <functional>
#include <optional>
#include <string>

namespace rhoflow {

/// A file with no name, which lives in memory and is shared with child processes.
class MemoryFile {
public:
  MemoryFile();
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile();

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor); }

private:
  int descriptor;
};

/// What `action` returns when run in a silent copy of this process, or nothing if that crashes.
/// An exception comes back as a `std::runtime_error` with its message.
std::optional<std::string> run_in_child_process(const std::function<std::string()> &action);

} // namespace rhoflow
