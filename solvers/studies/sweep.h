#pragma once

#include "solvers/studies/recorder.h"

namespace rhoflow {

struct SweepOptions {
  std::vector<std::string> variations; ///< Each is "Section/Key=a|b|c", or "constant=a|b|c".
  bool are_paired = false;             ///< Entry by entry, and not in all combinations.
};

/// One whole run for each value, in subfolders, with one table and its plots. A run that fails is
/// listed with its cause. Throws an `InputError` if all fail.
Outcome sweep(const ParameterFile &file, const SweepOptions &varied, const RunOptions &options,
              Observer &screen);

} // namespace rhoflow
