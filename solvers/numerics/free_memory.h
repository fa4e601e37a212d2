#pragma once

#include <filesystem>

namespace rhoflow {

/// The bytes that this machine's processes can still fill before the system kills one: the least
/// that the machine and each control group around this process has left. Cached files count as
/// free.
double free_memory(const std::filesystem::path &root = "/");

/// The bytes that `ulimit -v` and `ulimit -d` still allow this process to map; infinite without
/// them.
double free_address_space();

/// Whether this process can allocate so many more bytes, if `n_processes` on its machine do.
bool fits_in_memory(double bytes, unsigned n_processes = 1);

/// Whether the system is about to kill a process for want of memory.
bool is_memory_short();

} // namespace rhoflow
