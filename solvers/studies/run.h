#pragma once

#include "solvers/studies/study.h"
#include "solvers/studies/verdict.h"

namespace rhoflow {

struct RunOptions {
  std::optional<std::filesystem::path> folder; ///< By default a free name under output/.
  bool overwrite = false;
  bool resume = false;
};

struct RunOutcome {
  std::filesystem::path folder;
  std::vector<Comparison> rows;
  Verdict verdict;
};

/// Solves, cross-checks and writes the output folder. `screen` gets the notes and the progress.
/// If this throws, nothing is left written.
RunOutcome run(const ParameterFile &file, const RunOptions &options, Observer &screen);

/// Lines with their labels aligned.
std::string description_text(const Description &description);
/// A table with its columns aligned.
std::string comparison_text(const std::vector<Comparison> &rows);

} // namespace rhoflow
