#include "solvers/fokker_planck/jko_step.h"

namespace rhoflow::conforming {
namespace {

/// The unknowns are the masses that cross each edge to the left. In them the objective is convex,
/// and its Hessian is tridiagonal. With T the map back to the old density, D(x) = x - T(x) and
/// the hat function ψ of each edge, W² / 2 has the gradient -∫ D ψ and the Hessian ∫ ψ ψ /
/// ρ_old(T).
class WassersteinFlow : public JkoFlow {
public:
  WassersteinFlow(const Level &level, const Vector &nodal_masses)
      : JkoFlow(level), space(*level.space), n(space.n_cells()), is_circle(level.model.periodic[0]),
        edges(n + 1), crossing_rates(Array::Zero(n + 1)) {
    Array widths(n);
    Columns centres(1);
    edges[0] = 0;
    for (Eigen::Index j = 0; j < n; ++j) {
      widths[j] = 2 * space.weights[2 * j];
      edges[j + 1] = edges[j] + widths[j];
      centres[0].push_back((space.points[0][2 * j] + space.points[0][2 * j + 1]) / 2);
    }
    // Each node's mass is shared between its cells so that the mean stays.
    Array start = Array::Zero(n);
    for (Eigen::Index edge = 0; edge < n + (is_circle ? 0 : 1); ++edge) {
      const auto [left, right] = cells_at(edge);
      const double mass = nodal_masses[node_at(edge)] / (widths[left] + widths[right]);
      start[left] += mass * widths[right];
      start[right] += mass * widths[left];
    }
    set_start(std::move(centres), widths, start);
  }

  /// The chemical potential is interpolated, since it has no kinks.
  Vector density() const override {
    const Samples potential = level.model.potential(space.points, now)[0];
    const Array chemical = offsets + masses.log();
    Vector values(space.n_nodes);
    double total = 0;
    for (Eigen::Index edge = 0; edge < n + (is_circle ? 0 : 1); ++edge) {
      const auto [left, right] = cells_at(edge);
      const double width = volumes[left] + volumes[right];
      const double between = std::lerp(chemical[left], chemical[right], volumes[left] / width);
      const double value = values[node_at(edge)] =
          std::exp(std::min(between - potential[point_at(edge)] / temperature, 300.0));
      total += value * width / (left == right ? 4 : 2);
    }
    return values / total;
  }

private:
  /// One cell's part of the derivatives, at its left and right edge.
  struct CellTerms {
    std::array<double, 2> gradient;
    double left, mixed, right; ///< The Hessian of the distance.
    double stiffness;          ///< The entropy adds this times (right - left)² / 2.
  };

  struct Iterate {
    Array masses;
    Array crossed; ///< At each edge. On a circle, the last is the first.
    double objective = 0;
    std::vector<CellTerms> terms = {};
  };

  const Space &space;
  Eigen::Index n;
  bool is_circle;
  Array edges;
  Array crossing_rates; ///< In the last step, per unit of its reach.

  std::size_t point_at(Eigen::Index edge) const { return edge < n ? 2 * edge : 2 * n - 1; }
  unsigned node_at(Eigen::Index edge) const { return space.node_of[point_at(edge)]; }
  /// At a wall, both are the same.
  std::pair<Eigen::Index, Eigen::Index> cells_at(Eigen::Index edge) const {
    return {edge > 0 ? edge - 1 : (is_circle ? n - 1 : 0), std::min(edge, n - 1)};
  }

  /// Adds to the crossings, but lets no cell lose more than nine tenths of its mass. What a cell
  /// holds back is missed only downstream: mass that leaked across a vacuum would cost much
  /// distance.
  void transfer(const Iterate &from, Array change, Iterate &to) const {
    const auto limit = [&](Eigen::Index j) {
      const double leftwards = std::max(change[j], 0.0);
      const double rightwards = std::max(-change[j + 1], 0.0);
      const double available =
          0.9 * from.masses[j] + std::max(-change[j], 0.0) + std::max(change[j + 1], 0.0);
      if (leftwards + rightwards <= available)
        return;
      const double share = available / (leftwards + rightwards);
      change[j] *= leftwards > 0 ? share : 1;
      change[j + 1] *= rightwards > 0 ? share : 1;
      if (j == 0 || j == n - 1)
        change[0] = change[n] = change[j == 0 ? 0 : n];
    };
    for (int turn = 0; turn < (is_circle ? 2 : 1); ++turn) {
      for (Eigen::Index j = 0; j < n; ++j)
        if (change[j + 1] < 0)
          limit(j);
      for (Eigen::Index j = n - 1; j >= 0; --j)
        limit(j);
    }
    to.masses =
        (from.masses + (change.tail(n) - change.head(n))).max(0.05 * from.masses).max(least_mass);
    to.crossed = from.crossed + change;
  }

  /// A place in the old density: a cell, its mass before the place, and whole turns of a circle.
  struct Source {
    Eigen::Index cell;
    double passed;
    double turned = 0;
  };

  bool can_move(const Source &source, int way) const {
    return is_circle || source.cell != (way < 0 ? 0 : n - 1);
  }
  void move(Source &source, int way) const {
    source.cell += way;
    if (source.cell < 0 || source.cell == n) {
      source.cell -= way * n;
      source.turned += way * edges[n];
    }
  }

  /// Returns the cell's part of W² / 2.
  double add_distance(Eigen::Index j, double mass, double crossed, CellTerms &terms) const {
    Source source{j, crossed};
    while (source.passed < 0 && can_move(source, -1)) {
      move(source, -1);
      source.passed += masses[source.cell];
    }
    while (source.passed >= masses[source.cell] && can_move(source, 1)) {
      source.passed -= masses[source.cell];
      move(source, 1);
    }
    double cost = 0;
    double from = 0;
    for (double left = mass;; move(source, 1)) {
      const double old = masses[source.cell];
      const double room = old - std::clamp(source.passed, 0.0, old);
      const bool is_last = left <= room || !can_move(source, 1);
      const double piece = is_last ? left : room;
      const double to = is_last ? 1 : from + piece / mass;
      const double spacing = volumes[source.cell] / old;
      const double origin = edges[j] - edges[source.cell] - source.turned - spacing * (old - room);
      const double first = origin + from * volumes[j];
      const double last = origin + to * volumes[j] - spacing * std::min(piece, room);
      const double length = (to - from) * volumes[j];
      const double mean = (from + to) / 2;
      const double square = (from * from + from * to + to * to) / 3;
      const double moment = (first * (2 * from + to) + last * (from + 2 * to)) / 6;
      cost += piece * (first * first + first * last + last * last) / 6;
      terms.gradient[0] -= length * ((first + last) / 2 - moment);
      terms.gradient[1] -= length * moment;
      terms.left += length * spacing * (1 - 2 * mean + square);
      terms.mixed += length * spacing * (mean - square);
      terms.right += length * spacing * square;
      if (is_last)
        return cost;
      left -= piece;
      from = to;
      source.passed = 0;
    }
  }

  void evaluate(Iterate &at, double reach) const {
    level.budget.spend(60.0 * n);
    const Array chemical = reach * (offsets + at.masses.log());
    at.objective = (at.masses * chemical).sum();
    at.terms.resize(n);
    for (Eigen::Index j = 0; j < n; ++j) {
      at.terms[j] = {{-chemical[j], chemical[j]}, 0, 0, 0, reach / at.masses[j]};
      at.objective += add_distance(j, at.masses[j], at.crossed[j], at.terms[j]);
    }
  }

  /// Newton's change of the crossings. The pivots are formed without cancellation, since the
  /// stiffness may exceed the rest by many orders.
  Array newton_change(const std::vector<CellTerms> &terms) const {
    Array pivots(n + 1);
    Array change = Array::Zero(n + 1);
    Array response = Array::Zero(n + 1); // To a unit crossing of the seam.
    const auto coupling = [&](Eigen::Index j) { return terms[j].mixed - terms[j].stiffness; };
    double behind = terms[0].right + terms[0].stiffness;
    for (Eigen::Index j = 1; j < n; ++j) {
      const auto &[gradient, left, mixed, right, stiffness] = terms[j];
      const double factor = coupling(j - 1) / (j > 1 ? pivots[j - 1] : 1);
      change[j] = -terms[j - 1].gradient[1] - gradient[0] - factor * change[j - 1];
      response[j] = -factor * (j > 1 ? response[j - 1] : 1);
      pivots[j] = behind + left + stiffness;
      behind = (stiffness * (behind + left + right + 2 * mixed) + right * (behind + left) -
                mixed * mixed) /
               pivots[j];
    }
    response[0] = response[n] = 1;
    for (Eigen::Index j = n - 1; j > 0; --j) {
      change[j] = (change[j] - coupling(j) * change[j + 1]) / pivots[j];
      response[j] = (response[j] - coupling(j) * response[j + 1]) / pivots[j];
    }
    if (!is_circle)
      return change;
    double slope = 0;
    double curvature = 0;
    for (Eigen::Index j = 0; j < n; ++j) {
      const auto &[gradient, left, mixed, right, stiffness] = terms[j];
      const double a = response[j];
      const double b = response[j + 1];
      slope += gradient[0] * a + gradient[1] * b;
      curvature += left * a * a + 2 * mixed * a * b + right * b * b + stiffness * (b - a) * (b - a);
    }
    return change - slope / curvature * response;
  }

  void minimize(double reach) override {
    const Array chemical = reach * (offsets + masses.log());
    const double round_off = 1e-14 * (masses * (chemical.abs() + reach)).sum();
    const Iterate unmoved{masses, Array::Zero(n + 1)};
    Iterate best;
    transfer(unmoved, reach * crossing_rates, best);
    evaluate(best, reach);
    // Starting no higher than the old density keeps the free energy from rising.
    if (!(best.objective <= (masses * chemical).sum()))
      evaluate(best = unmoved, reach);
    Iterate next;
    for (int iteration = 0; iteration < 1000; ++iteration) {
      const Array change = newton_change(best.terms);
      const bool is_last =
          has_converged((change.tail(n) - change.head(n)).abs().sum() + std::abs(change[0]),
                        (best.masses - masses).abs().sum());
      double length = 2;
      do {
        length /= 2;
        transfer(best, length * change, next);
        evaluate(next, reach);
      } while (!(next.objective <= best.objective + round_off) && length > 1e-9);
      if (length > 1e-9)
        std::swap(best, next);
      if (is_last || length <= 1e-9) {
        masses = best.masses / best.masses.sum();
        crossing_rates = best.crossed / reach;
        return;
      }
    }
    throw Stalled("Newton's method did not find the minimum of a JKO step");
  }
};

} // namespace

std::unique_ptr<JkoFlow> wasserstein_flow(const Level &level, const Vector &nodal_masses) {
  return std::make_unique<WassersteinFlow>(level, nodal_masses);
}

} // namespace rhoflow::conforming
