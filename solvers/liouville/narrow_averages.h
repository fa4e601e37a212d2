#pragma once

#include "solvers/liouville/cubature.h"
#include "solvers/liouville/survey.h"

namespace rhoflow {

/// What a lattice of starting points could overlook: narrow parts of the start, and averages that
/// are narrow or rare at some output time. Such an average gets a cubature of its own over the
/// start, whose points follow the lattice's field without acting on it. Where that is not worth
/// while, bounds say how much the lattice could have missed.
class NarrowAverages {
public:
  explicit NarrowAverages(const Survey &survey);

  /// Whether a lattice of any size can be judged by its scatter alone.
  bool is_empty() const { return entries.empty() && !start_is_rough; }
  /// Whether some cubature follows the history of a solve, which must then have short steps.
  bool follows_history() const;

  /// Puts the cubatures' results into a solve with `n_points`, whose steps had this accuracy.
  /// Returns what could be missing from each value, at each time, if `n_solves` such solves agree.
  std::vector<Vector> complete(Trajectory &solve, const PointField &field, double accuracy,
                               Index n_points, std::size_t n_solves, std::uint64_t seed) const;
  /// The relative error from mass that lattices have missed, given their estimates of the start's.
  double error_of_start(const VectorView &masses) const;

private:
  struct Entry {
    std::size_t average;
    std::size_t time;
    double range;   ///< Of the average, where the units are.
    bool is_traced; ///< Whether it gets a cubature.
  };

  void classify(std::size_t average, const Box &visited, const Vector &spreads);
  Cubature::Sum integrate(Cubature &cubature, const Entry &entry, double share_of_tolerance,
                          double max_points, std::uint64_t seed) const;
  std::vector<Box> first_cells(std::uint64_t seed) const;

  const Survey &survey;
  const MeanFieldModel &model;
  Integrand start;
  bool has_volume; ///< False if all units share the value of some variable.
  bool start_is_rough;
  Cubature::Sum mass; ///< Of the start's formula.
  std::vector<Entry> entries;
  std::map<std::size_t, Integrand> integrands; ///< Of the traced averages.
};

} // namespace rhoflow
