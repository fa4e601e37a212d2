#pragma once

// How the results of a study's runs go into checkpoints and between ranks.

#include "solvers/io/sweep_tables.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/studies/inner_run.h"
#include "solvers/studies/measurement.h"
#include "solvers/studies/recorder.h"

#include <boost/crc.hpp>

namespace rhoflow {

/// A short name for one run of a study, which no run of another problem has.
inline std::string run_name(const ParameterFile &file) {
  boost::crc_optimal<64, 0x42F0E1EBA9EA3693> checksum;
  const std::string identity = identity_of(file);
  checksum.process_bytes(identity.data(), identity.size());
  return "run " + std::to_string(checksum.checksum());
}

template <class Archive>
void serialize(Archive &archive, Estimate &estimate) {
  archive(estimate.quantity, estimate.time, estimate.value, estimate.error, estimate.allowed);
}

template <class Archive>
void serialize(Archive &archive, Comparison &row) {
  archive(row.solver, row.particles);
}

template <class Archive>
void serialize(Archive &archive, SweptRun &run) {
  archive(run.has_failed, run.verdict.trusted, run.verdict.line, run.rows);
}

template <class Archive>
void serialize(Archive &archive, Outcome &outcome) {
  archive(outcome.tables, outcome.verdict.trusted, outcome.verdict.line, outcome.rows);
}

template <class Archive>
void serialize(Archive &archive, DensitySample &sample) {
  archive(sample.time, sample.points, sample.weights, sample.values);
}

template <class Archive>
void serialize(Archive &archive, Measurement::Distance &distance) {
  archive(distance.run, distance.time, distance.norms);
}

template <class Archive>
void serialize(Archive &archive, Measurement &run) {
  auto &[n_unknowns, n_cells, degree, time_step, control_penalty] = run.resolution;
  archive(run.estimates, n_unknowns, n_cells, degree, time_step, control_penalty, run.seconds,
          run.densities, run.distances, run.failure);
}

} // namespace rhoflow
