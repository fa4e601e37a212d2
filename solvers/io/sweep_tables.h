#pragma once

#include "solvers/io/report.h"
#include "solvers/io/result_tables.h"

namespace rhoflow {

struct SweptRun {
  std::vector<std::string> values; ///< Of each varied name, as typed.
  std::string folder;
  bool has_failed = false;
  Verdict verdict = {}; ///< For a failure, its cause.
  std::vector<Comparison> rows = {};
};

struct SweepRecord {
  std::vector<std::string> names;
  std::vector<SweptRun> runs = {};
  bool counts_steps = false; ///< Times are a sampler's steps, of which only the last compare.
};

std::string sweep_csv(const SweepRecord &sweep);
/// The verdict on each run, and then each quantity at its last time.
std::vector<ReportTable> sweep_tables(const SweepRecord &sweep);
/// Each quantity against the first varied name, with a curve for each time and other value.
std::vector<Plot> sweep_plots(const SweepRecord &sweep);

} // namespace rhoflow
