#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// One quantity at one time, on one level.
struct Reading {
  std::string quantity;
  double time;
  double value;
  double scale = 1; ///< The quantity's own size, as the tolerance understands it.
  bool is_relative = false;

  double allowed(const Tolerance &tolerance) const {
    return is_relative ? tolerance.value * std::abs(value) : tolerance.allowed(value, scale);
  }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(quantity, time, value, scale, is_relative);
  }
};

/// Computes the reported quantities from states of one level.
class Gauges {
public:
  explicit Gauges(const Level &level) : level(level) {}

  /// The readings are labelled with `time`, which may be infinite.
  std::vector<Reading> read(const Generator &generator, const Vector &u, double time);
  /// Where each probe is in this space. A probe beyond the working box is nowhere.
  const std::vector<std::optional<Location>> &probes(const Space &space);

private:
  const Level &level;
  std::vector<std::optional<Location>> probe_locations;
  std::vector<std::vector<double>> average_weights;
  std::vector<Samples> average_values;
  bool is_prepared = false;

  void prepare(const Space &space, double peak);
  Reading average(std::size_t k, const Space &space, const std::vector<double> &density) const;
};

/// The mass at points of negative density.
double negative_mass(const Space &space, const std::vector<double> &density);

} // namespace rhoflow::conforming
