#pragma once

#include "solvers/fokker_planck/measurements.h"

namespace rhoflow::conforming {

/// Says where a level's mesh is too coarse or its box too small, from the last Legendre
/// coefficients of the states that it is shown. It steers refinement; it is not the error estimate.
class Assessment {
public:
  explicit Assessment(const Level &level);

  struct Interest {
    /// The state matters where it is this much below its peak, as on a barrier that is rarely
    /// crossed.
    double depth = 1;
    double weight = 1;
    /// Places whose values are reported.
    std::span<const std::optional<Location>> probes = {};
    bool is_reported = false;
  };

  void add_density(const Generator &generator, const Vector &u, const Interest &interest);
  void add_mode(const Generator &generator, const Vector &shape, double depth, bool must_fit_box);

  double total_excess() const;
  double total_leak() const;

  /// `excess` for the whole mesh.
  std::vector<Vec> whole_excess() const;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(excess, leak, importance, worst_negative_mass);
  }

  /// Each cell's expected error along each reference axis, in tolerances.
  std::vector<Vec> excess;
  /// The error, in tolerances, that all results share from cutting the domain off at each side.
  /// Each reading has its own truncation besides.
  BySide leak{};
  Importance importance;
  double worst_negative_mass = 0;

private:
  /// The root mean square of the last coefficients along each axis of each cell.
  using Tails = std::vector<Vec>;

  const Level &level;
  double tolerance;

  std::vector<Vec> smoothness_excess(const Generator &generator, const std::vector<double> &values,
                                     const Tails &tails, double depth) const;
  void add_probe(const Generator &generator, const std::vector<double> &values, const Location &at,
                 double allowed, std::vector<Vec> &found) const;
  void add_negative_mass(const Space &space, const std::vector<double> &density, const Tails &tails,
                         std::vector<Vec> &found);
  /// Resolves the tails in which averages, or probes that are measured against themselves, have
  /// their weight.
  void add_tails(const Generator &generator, const std::vector<double> &density,
                 const std::vector<double> &values, const Tails &tails, const Interest &interest,
                 std::vector<Vec> &found);
  BySide leak_of_mode(const Generator &generator, const std::vector<double> &values,
                      double size) const;
  void keep_worst(const BySide &found);
  void keep_worst(const std::vector<Vec> &found, double weight);
};

} // namespace rhoflow::conforming
