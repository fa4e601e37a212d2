#pragma once

#include "solvers/fokker_planck/truncation.h"

namespace rhoflow::conforming {

/// One quantity at one time, on one level.
struct Reading {
  std::string quantity;
  double time;
  double value;
  double scale = 1; ///< The quantity's own size, as the tolerance understands it.
  bool is_relative = false;
  BySide truncation{};  ///< What the quantity may have beyond each side of the box.
  bool is_lost = false; ///< So far below its usual size that zero would meet the tolerance.

  std::string name() const;
  /// The truncation, in tolerances.
  BySide leak(const Tolerance &tolerance) const;
  /// Adds a term of a mean over time.
  void add(const Reading &term, double weight);

  double allowed(const Tolerance &tolerance) const {
    return is_relative ? tolerance.value * std::abs(value) : tolerance.allowed(value, scale);
  }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(quantity, time, value, scale, is_relative, truncation, is_lost);
  }
};

/// |formula| at each point. A pole on a cell's boundary is cut down to about its neighbours' size,
/// since its value at the node stands for no volume.
std::vector<double> sizes_at_points(const Space &space, const Samples &formula);

/// The scale of an average's tolerance.
struct AverageScale {
  AverageScale(const Level &level, const Space &space, const std::vector<double> &sizes,
               const std::vector<double> &density);

  double value;
  bool is_lost;
};

/// That of a density, in a state whose peak per unit of mass is `peak`.
double density_scale(const Level &level, double density, double peak);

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
  Columns average_sizes;
  std::vector<BySide> average_sizes_beyond;
  bool is_prepared = false;

  void prepare(const Space &space, double peak);
  Reading average(std::size_t k, const Space &space, const std::vector<double> &density,
                  const Truncation &truncation) const;
};

/// The mass at points of negative density.
double negative_mass(const Space &space, const std::vector<double> &density);

} // namespace rhoflow::conforming
