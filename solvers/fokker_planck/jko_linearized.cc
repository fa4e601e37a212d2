#include "solvers/fokker_planck/jko_step.h"

namespace rhoflow::conforming {
namespace {

/// Near a density ρ, the Wasserstein distance is the norm dual to ∫ ρ |∇φ|², whose matrix is K.
/// The minimiser is found from the dual problem, for the chemical potential s over σ:
///
///     minimise  Σ m(s) - m_old · s + (reach / 2) s · K s,     m(s) = exp(s - offsets)
///
/// It is convex on any mesh, and gives positive masses.
class LinearizedFlow : public JkoFlow {
public:
  LinearizedFlow(const Level &level, const Vector &nodal_masses)
      : JkoFlow(level), space(*level.space) {
    Columns nodes(space.dim, std::vector<double>(space.n_nodes));
    Array weights = Array::Zero(space.n_nodes);
    for (std::size_t point = 0; point < space.n_points(); ++point) {
      weights[space.node_of[point]] += space.weights[point];
      for (unsigned d = 0; d < space.dim; ++d)
        nodes[d][space.node_of[point]] = space.points[d][point];
    }
    set_start(std::move(nodes), weights, nodal_masses.array());
    growth_rates = Array::Zero(masses.size());
    find_bonds();
  }

  Vector density() const override { return masses / volumes; }

private:
  /// K is the sum over the bonds of conductance · (difference between their nodes)².
  struct Bond {
    unsigned first;
    unsigned second;
    double conductance;
  };
  /// What a unit density in a cell adds to a bond's conductance.
  struct Share {
    unsigned bond;
    unsigned cell;
    double weight;
  };

  const Space &space;
  std::vector<Bond> bonds;
  std::vector<Share> shares;
  Array diagonal;
  Array growth_rates; ///< In the last step, per unit of its reach.

  /// ∫ ∇φ_a · ∇φ_b over a cell, by its corners.
  std::array<std::array<double, 8>, 8> cell_stiffness(std::size_t cell) const {
    std::array<std::array<double, 8>, 8> matrix{};
    for (unsigned corner = 0; corner < space.n_local; ++corner) {
      const Triad gradients = space.tangents(cell, corner).dual();
      for (unsigned d = 0; d < space.dim; ++d)
        for (unsigned e = 0; e < space.dim; ++e) {
          const double term =
              space.weights[cell * space.n_local + corner] * dot(gradients[d], gradients[e]);
          const auto ends = [&](unsigned axis) {
            return std::array{corner & ~(1U << axis), corner | 1U << axis};
          };
          for (const unsigned i : {0, 1})
            for (const unsigned j : {0, 1})
              matrix[ends(d)[i]][ends(e)[j]] += i == j ? term : -term;
        }
    }
    return matrix;
  }

  void find_bonds() {
    std::vector<std::vector<unsigned>> bonds_from(space.n_nodes);
    for (unsigned c = 0; c < space.n_cells(); ++c) {
      const auto matrix = cell_stiffness(c);
      const unsigned *const nodes = &space.node_of[std::size_t{c} * space.n_local];
      for (unsigned a = 0; a < space.n_local; ++a)
        for (unsigned b = 0; b < a; ++b) {
          if (std::abs(matrix[a][b]) < 1e-13 * matrix[a][a])
            continue;
          const auto [first, second] = std::minmax(nodes[a], nodes[b]);
          auto &known = bonds_from[first];
          const std::size_t place =
              std::ranges::find(known, second, [&](unsigned k) { return bonds[k].second; }) -
              known.begin();
          if (place == known.size()) {
            known.push_back(bonds.size());
            bonds.push_back({first, second, 0});
          }
          shares.push_back({known[place], c, -matrix[a][b]});
        }
    }
  }

  /// Makes the bonds stand for reach · K at these masses.
  void linearize(double reach, const Array &at) {
    const Array nodal = reach / space.n_local * at / volumes;
    Array in_cell = Array::Zero(space.n_cells());
    for (std::size_t point = 0; point < space.n_points(); ++point)
      in_cell[point >> space.dim] += nodal[space.node_of[point]];
    for (Bond &bond : bonds)
      bond.conductance = 0;
    for (const auto &[bond, cell, weight] : shares)
      bonds[bond].conductance += weight * in_cell[cell];
    diagonal = Array::Zero(at.size());
    for (const auto &[first, second, conductance] : bonds) {
      diagonal[first] += conductance;
      diagonal[second] += conductance;
    }
    level.budget.spend(3.0 * shares.size());
  }

  void add_outflow(const Array &potential, Array &sums) const {
    level.budget.spend(500 + 2.5 * bonds.size() + 2.0 * sums.size());
    for (const auto &[first, second, conductance] : bonds) {
      const double flow = conductance * (potential[first] - potential[second]);
      sums[first] += flow;
      sums[second] -= flow;
    }
  }

  /// By conjugate gradients: to three digits, or to four of the first change, whose size is kept.
  Array newton_change(const Array &at, const Array &gradient, double &first_square) const {
    const Array scale = (at + diagonal).inverse();
    Array residual = -gradient;
    Array change = Array::Zero(at.size());
    Array direction = scale * residual;
    Array image;
    double square = (direction * residual).sum();
    first_square = std::max(first_square, square);
    for (const double enough = std::clamp(1e-8 * first_square, 1e-6 * square, 1e-2 * square);
         square > enough;) {
      image = at * direction;
      add_outflow(direction, image);
      const double length = square / (direction * image).sum();
      change += length * direction;
      residual -= length * image;
      const double before = std::exchange(square, (scale * residual.square()).sum());
      direction = scale * residual + square / before * direction;
    }
    return change;
  }

  /// Newton's method on the dual problem, from the masses `at`.
  Array solve_dual(Array at) const {
    double first_square = 0;
    for (int iteration = 0; iteration < 300; ++iteration) {
      level.budget.spend(40.0 * at.size());
      Array residual = at - masses;
      add_outflow(offsets + at.log(), residual);
      const Array plain = newton_change(at, residual, first_square);
      const bool is_last = has_converged((at * plain.abs()).sum(), (at - masses).abs().sum());
      Array next = at;
      for (int halvings = 0; halvings < 40; ++halvings) {
        // A node cannot gain more mass than the linear model sends to it.
        const Array wanted = std::ldexp(1.0, -halvings) * plain;
        const Array change =
            wanted.min((1 + wanted.max(0) * (1 + diagonal / at)).log() + 1e-15).max(-10);
        Array pull = 2 * residual;
        add_outflow(change, pull);
        const Array growth = change.exp();
        const double rise = (at * (growth - 1 - change) + change * pull / 2).sum();
        if (rise <= 1e-15) {
          next = (at * growth).max(least_mass);
          break;
        }
      }
      at = next / next.sum();
      if (is_last)
        return at;
    }
    throw Stalled("Newton's method did not find the minimum of a JKO step");
  }

  void minimize(double reach) override {
    Array end = masses * (reach * growth_rates).max(-1).min(1).exp();
    end /= end.sum();
    // Where the step ends far from the guess, the middle of the way was misjudged.
    for (int pass = 0; pass < 50; ++pass) {
      linearize(reach, (masses + end) / 2);
      const Array expected = std::exchange(end, solve_dual(end));
      if ((end - expected).abs().sum() < 0.03)
        break;
    }
    growth_rates = (end / masses).log() / reach;
    masses = end;
  }
};

} // namespace

std::unique_ptr<JkoFlow> linearized_flow(const Level &level, const Vector &nodal_masses) {
  return std::make_unique<LinearizedFlow>(level, nodal_masses);
}

} // namespace rhoflow::conforming
