#pragma once

#include "solvers/sampling/law_facts.h"
#include "solvers/sampling/potential_run.h"

namespace rhoflow {

/// Reports a finished run's averages, acceptance and diagnostics, and any doubt about them. Each
/// error also covers what is known to be wrong, except for the bias of `ula`. `output` must already
/// hold the Wasserstein distances, if there are any.
void add_averages(const PotentialRun &run, const LawFacts &facts, std::uint64_t seed,
                  SamplerOutput &output);

} // namespace rhoflow
