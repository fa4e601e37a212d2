#pragma once

#include "solvers/fokker_planck/coefficients.h"

#include <Eigen/Core>

namespace rhoflow::conforming {

/// A value for each node, then one for each exit. Every rank has all the exits.
using Vector = Eigen::VectorXd;

/// The sum over all ranks of an entry for each node, and then for each exit if there are more.
template <class Entries>
double total(const Space &space, const Entries &entries) {
  const Eigen::Index n_exits = space.team->is_leader() ? entries.size() - space.n_nodes : 0;
  return space.team->sum(entries.head(space.n_owned).sum() + entries.tail(n_exits).sum());
}

template <class Entries>
double total_size(const Space &space, const Entries &entries) {
  return total(space, entries.cwiseAbs());
}

/// The mass that has not been absorbed, counting negative parts as positive.
inline double surviving(const Space &space, const Vector &masses) {
  return total_size(space, masses.head(space.n_nodes));
}

/// The products of `u` with each column, summed likewise.
Vector overlaps(const Space &space, const Eigen::Ref<const Eigen::MatrixXd> &columns,
                const Vector &u);

/// Makes all ranks' copies of a node or an exit equal again, since BLAS may round them differently.
void synchronize(const Space &space, Eigen::Ref<Vector> u);

/// The Fokker-Planck equation at one time, discrete in space: du/dt = -L u, where L is a diagonal
/// mass matrix's inverse times a weak form A. What the exits have absorbed is part of the state u.
class Generator {
public:
  Generator(const Level &level, double time, Form form);

  std::size_t n_nodes() const { return space->n_nodes; }
  std::size_t n_exits() const { return mass.size() - n_nodes(); }
  bool is_symmetric() const { return cells.shape.is_symmetric; }

  /// Called on each run of a result's entries once they are final, from any thread.
  using Epilogue = std::function<void(std::size_t first, std::size_t size)>;
  /// Sets `result` to L u.
  void apply(const Vector &u, Vector &result, const Epilogue &epilogue = {}) const;
  Vector operator*(const Vector &u) const;
  /// A's part from one cell, with the rows and columns of fixed nodes left zero.
  void cell_matrix(std::size_t cell, std::span<double> matrix) const;
  /// The rate at which a unit value at each node sends mass to an exit.
  Vector exit_weights(unsigned exit) const;
  /// The share of each absorbing node that belongs to an exit.
  Vector exit_shares(unsigned exit) const;

  /// The state that puts these masses on the nodes and the exits.
  Vector state_with(const Vector &masses) const;
  Vector masses_of(const Vector &u) const { return unit_mass.cwiseProduct(u); }
  /// Moves whatever lies on absorbing nodes to their exits.
  void absorb(Vector &masses) const;
  /// Makes the total mass of `u` zero, by changing it along the stationary state or by round-off.
  void remove_mass(Vector &u) const;
  double inner(const Vector &a, const Vector &b) const {
    return total(*space, metric.cwiseProduct(a).cwiseProduct(b));
  }
  double mass_of(const Vector &u) const { return total(*space, unit_mass.cwiseProduct(u)); }
  double norm(const Vector &u) const { return std::sqrt(inner(u, u)); }

  std::vector<double> unknown_at_points(const Vector &u) const;
  std::vector<double> density_at_points(const Vector &u) const;
  /// The density for a unit value of the unknown, at any points.
  std::vector<double> density_factors(const Columns &points) const;
  Columns current_at_points(const Vector &u) const;
  /// The rate at which drift and diffusion reshape `u` locally. Slower processes are rare events.
  double pace(const Vector &u) const;

  const Level &level;
  double time;
  std::shared_ptr<const Space> space;
  Coefficients coefficients;

  Vector mass;      ///< The mass matrix.
  Vector metric;    ///< Of `inner`: the mass, weighted where far tails matter.
  Vector unit_mass; ///< The probability that a unit value of each unknown stands for.
  Vector ground;    ///< In the symmetric form: of norm 1. Otherwise empty.
  Vector outflow;   ///< A's diagonal part, from absorbing walls with no diffusion across them.
  Vector diagonal;  ///< Of L, roughly.
  std::vector<bool> is_fixed; ///< Whether each node is held at zero.
  double spectral_bound = 0;  ///< On the eigenvalues of L.

private:
  /// The share of a node's loss, or the rate of its outflow, that goes to an exit.
  struct Drain {
    unsigned node;
    unsigned exit;
    double factor;
  };

  CellOperator cells;
  std::vector<Drain> fixed_drains;
  std::vector<Drain> flowing_drains;
  bool has_outflow = false;
  Vector inverse_mass; ///< Zero on fixed nodes.
  mutable AlignedValues slots;
  double ground_offset = 0;

  std::vector<double> ground_exponents(const Columns &points) const;
  void set_masses();
  void set_walls();
  /// For each node, the share of the flow into it that does not leave again, as at a wall or a
  /// valley's kink.
  std::vector<double> stagnation() const;
  /// Returns a bound on the cell's eigenvalues.
  double set_cell(std::size_t cell, const std::vector<double> &stagnation);
  /// `speed` and `diffusivity` are along each reference axis, at each point of the cell.
  void stabilize(std::size_t cell, const std::vector<Vec> &speed, std::vector<Vec> &diffusivity,
                 const std::vector<double> &stagnation);
  void add_diagonal(std::size_t cell, const std::vector<Vec> &speed,
                    const std::vector<Vec> &diffusivity);
  Vec relative_velocity(std::size_t point) const;
};

} // namespace rhoflow::conforming
