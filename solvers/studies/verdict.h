#pragma once

#include "solvers/io/result_tables.h"

namespace rhoflow {

struct Verdict {
  bool trusted; ///< The tolerance is met, and the particles do not disagree.
  std::string line;
};

Verdict judge(const std::vector<Comparison> &rows, const std::optional<std::string> &shortfall);

} // namespace rhoflow
