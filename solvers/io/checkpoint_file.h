#pragma once

#include "solvers/numerics/journal.h"

#include <filesystem>

namespace rhoflow {

/// One rank's journal at one moment.
struct Checkpoint {
  std::string problem; ///< Tells the run that it belongs to from all others.
  Journal::Entries entries;
};

inline constexpr std::uint32_t checkpoint_format = 1;

/// Returns once the file is on the disk. Throws a `std::system_error` that names it otherwise.
void write_checkpoint(const std::filesystem::path &path, const Checkpoint &checkpoint);

/// None if the file is missing or damaged. Throws an `InputError` if its format is too new.
std::optional<Checkpoint> read_checkpoint(const std::filesystem::path &path);

} // namespace rhoflow
