#pragma once

#include "solvers/fokker_planck/cell_operator.h"
#include "solvers/fokker_planck/condensation.h"
#include "solvers/fokker_planck/importance.h"
#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/moving_mesh.h"

#include <utility>

namespace rhoflow::conforming {

/// Round-off leaves no point in aiming lower.
inline constexpr double least_tolerance = 1e-12;

/// A solve cannot go on. The message says why, and completes "Tolerance missed: ".
class Stalled : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Counts work in units of about a nanosecond, so that a hopeless run ends the same way anywhere.
class Budget {
public:
  explicit Budget(double limit) : limit(limit) {}
  /// Throws `Stalled` once the limit is passed.
  void spend(double work);
  double spent() const { return total; }
  double left() const { return limit - total; }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(total);
  }

private:
  double limit;
  double total = 0;
};

/// What the tolerance of an average or a density is measured against, if it is far below its usual
/// size.
enum class Rarity {
  absolute, ///< That usual size, once the result is lost in the tolerance.
  relative  ///< The result itself, down to `rarest_share` of that size.
};

inline constexpr double rarest_share = 1e-30;

class Generator;

/// Overwrites the load on each node by the solution of (shift · mass + A) x = load.
using NodeSolver = std::function<void(std::span<double> values)>;

/// One discretisation of a model.
class Level {
public:
  Level(const Model &model, Mesh mesh, unsigned degree, Budget &budget,
        const Team &team = Team::alone());

  /// The space with its mesh where it is at `time`.
  std::shared_ptr<const Space> space_at(double time) const;
  const Dissection &dissection() const;

  const Model &model;
  Budget &budget;
  std::shared_ptr<const Space> space; ///< At time 0.
  std::shared_ptr<const BatchLayout> layout;
  std::optional<MeshMotion> motion;

  /// This rank's cells with all that touch them, where a jump of the diffusion needs those.
  struct Surroundings {
    Space space;
    std::vector<unsigned> own_cells;
  };
  std::optional<Surroundings> surroundings;
  /// Whether some interface of the dynamics runs through cells.
  bool has_unfitted_interfaces = false;
  bool has_unfitted_averages = false;
  Triad axes;
  Box box;                       ///< In the coordinates of `axes`. Empty for a mesh file.
  Vec origin;                    ///< The start's centre, from which tails are measured.
  std::array<bool, 6> escapes{}; ///< Whether the flow from a side reaches infinity in time.
  Rarity rarity = Rarity::absolute;
  Importance importance; ///< As the last solution found it.
  /// Whether tails matter that lie below the symmetric form's round-off, which is the same all over
  /// the ground state. That of the conservative form falls with the density.
  bool needs_deep_tails = false;
  /// The share of each result that errors of time integration and linear algebra may take.
  double planned_accuracy = 1e-10;
  /// The relative error allowed to those, which is less if the importance has leverage.
  double accuracy = 1e-10;
  /// Set if the mesh is cut into regions, which only implicit steps couple.
  std::function<NodeSolver(const Generator &, double shift)> coupled_step;

private:
  mutable std::optional<Dissection> cached_dissection;
};

} // namespace rhoflow::conforming
