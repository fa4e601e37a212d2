#pragma once

#include "solvers/formula/evaluator.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// One step of some paths, before the walls have acted on it.
struct Move {
  /// A chance of exp(-this) of touching a wall is ignored.
  static constexpr double negligible_exponent = 14;

  double start;
  double length;
  const Columns &from;
  Columns &to;
  std::span<const Argument> diffusion; ///< The tensor at `from`, by rows.
  std::span<double> weight;            ///< Each path's chance of not having been absorbed.
  std::span<double> absorbed;          ///< The weight that each exit has taken so far.

  double diffusion_at(std::size_t path, std::size_t row, std::size_t column) const {
    const Argument &entry = diffusion[row * from.size() + column];
    return entry.values ? entry.values[path] : entry.shared;
  }

  /// Takes out the chance that a Brownian bridge touches a flat wall. `before` and `after` are the
  /// distances of its ends from the wall, and `across` is n.Dn.
  void absorb(std::size_t path, std::size_t exit, double before, double after,
              double across) const {
    const bool is_through = after <= 0 || before <= 0;
    if (!is_through && before * after > negligible_exponent * across * length)
      return;
    const double chance = is_through ? (across > 0 || after < 0 || before < 0 ? 1 : 0)
                                     : std::exp(-before * after / (across * length));
    absorbed[exit] += weight[path] * chance;
    weight[path] *= 1 - chance;
  }
};

/// Where paths live, and what its walls do to them.
class Region {
public:
  virtual ~Region() = default;

  /// The absorbing sides, as spelt in the names of results.
  virtual std::vector<std::string> exits() const = 0;
  virtual Box bounding_box(double time) const = 0;
  virtual bool contains(const Point &point, double time) const = 0;
  /// The volume of the part of `box` that is inside, or 0 if that is not known.
  virtual double volume_inside(const Box &box, double time) const = 0;
  /// Whether a reflecting wall may have a normal with a component along `axis`.
  virtual bool reflects_along(unsigned axis) const = 0;
  /// For each axis, a distance that a step should stay well below.
  virtual Point clearance(double time) const = 0;
  /// Roughly the work of `confine` for one path, counted in additions.
  virtual double cost() const = 0;

  /// Absorbs, reflects and wraps, so that every path ends inside. Zero flux is a reflection along
  /// D n, not along the normal n.
  virtual void confine(const Move &move) const = 0;
};

/// The region between the problem's corners. It refers to `problem`.
std::unique_ptr<Region> box_region(const FokkerPlanckProblem &problem);
/// The region inside the problem's mesh.
std::unique_ptr<Region> mesh_region(const FokkerPlanckProblem &problem);

} // namespace rhoflow
