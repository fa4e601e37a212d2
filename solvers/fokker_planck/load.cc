#include "solvers/fokker_planck/load.h"

#include "solvers/formula/completed_squares.h"

#include <deque>

namespace rhoflow::conforming {
namespace {

/// A box of reference coordinates.
using Part = std::array<Interval, 3>;

class CellLoad {
public:
  CellLoad(const Space &space, const Formula &formula, const Key &key, const LoadSettings &settings)
      : space(space), rule(lobatto_basis(std::clamp(space.basis->degree + 3, 7U, max_degree + 4))),
        sampler({formula}, key), tape(with_completed_squares(formula)), settings(settings) {}

  void integrate(std::size_t cell, std::span<double> load) const {
    // Enough parts to home in on a peak, or on a jump that the mesh ignores.
    const std::size_t max_parts = space.dim == 3 ? 400 : 2000;
    std::deque<Part> parts{{Interval{0, 1}, Interval{0, 1}, Interval{0, 1}}};
    for (std::size_t n_parts = 0; !parts.empty(); parts.pop_front()) {
      const Part &part = parts.front();
      std::array<std::vector<double>, 3> coordinates;
      for (unsigned d = 0; d < space.dim; ++d)
        for (const double node : rule.nodes)
          coordinates[d].push_back(part[d].at(node));
      const Reach reach = reach_of(cell, part);
      if (reach.ceiling * reach.volume < 1e-3 * settings.negligible)
        continue;
      const MappedLattice lattice(space.mesh, space.mesh.cells[cell], coordinates);
      std::vector<double> values = integrand(lattice, part);
      if (const auto axis = ++n_parts < max_parts ? axis_to_split(values, reach) : std::nullopt) {
        parts.emplace_back(part)[*axis].upper = part[*axis].centre();
        parts.emplace_back(part)[*axis].lower = part[*axis].centre();
        continue;
      }
      if (settings.factor)
        std::ranges::transform(values, settings.factor(lattice.points), values.begin(),
                               std::multiplies());
      std::vector<LineMatrix> moments;
      for (unsigned d = 0; d < space.dim; ++d) {
        LineMatrix &matrix =
            moments.emplace_back(space.basis->values_at(coordinates[d]).transposed());
        for (std::size_t entry = 0; entry < matrix.entries.size(); ++entry)
          matrix.entries[entry] *= rule.weights[entry % rule.size()];
      }
      std::ranges::transform(transform(moments, values), load, load.begin(), std::plus());
    }
  }

private:
  const Space &space;
  const LobattoBasis &rule;
  Sampler sampler;
  Tape tape;
  LoadSettings settings;

  struct Reach {
    double ceiling; ///< On the formula's size.
    double volume;
    Vec lengths; ///< Of each reference axis, in feature sizes.
  };

  Reach reach_of(std::size_t cell, const Part &part) const {
    const Cell &whole = space.mesh.cells[cell];
    const Triad tangents =
        space.mesh.map(whole, {part[0].centre(), part[1].centre(), part[2].centre()}).tangents;
    Box box(space.dim, Interval::empty());
    for (unsigned corner = 0; corner < 1U << space.dim; ++corner) {
      const Vec reference(part[0].at(corner & 1), part[1].at(corner >> 1 & 1),
                          part[2].at(corner >> 2));
      const Vec x = space.mesh.map(whole, reference).position;
      for (unsigned d = 0; d < space.dim; ++d)
        box[d].include(x[d]);
    }
    if (!space.mesh.patches[whole.patch].curved_sides.empty()) {
      const double bulge = 0.1 * (box[0].width() + box[1].width());
      for (Interval &side : box)
        side = {side.lower - bulge, side.upper + bulge};
    }
    const Interval values = bounds(tape, box);
    Reach reach{std::max(-values.lower, values.upper), std::abs(tangents.determinant()), {}};
    for (unsigned d = 0; d < space.dim; ++d) {
      reach.volume *= part[d].width();
      for (unsigned i = 0; i < space.dim; ++i)
        reach.lengths[d] += part[d].width() * std::abs(tangents[d][i]) / settings.feature_size[i];
    }
    return reach;
  }

  /// The formula times the volume element, for an integral over the unit cube.
  std::vector<double> integrand(const MappedLattice &lattice, const Part &part) const {
    const Samples samples = sampler(lattice.points, 0)[0];
    std::vector<double> values(lattice.points[0].size());
    double volume = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (i < lattice.tangents.size())
        volume = std::abs(lattice.tangents[i].determinant()) * part[0].width() * part[1].width() *
                 part[2].width();
      values[i] = samples[i] * volume;
    }
    return values;
  }

  std::optional<unsigned> axis_to_split(const std::vector<double> &values,
                                        const Reach &reach) const {
    const double largest =
        std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    const auto longest = std::ranges::max_element(reach.lengths);
    const double unseen = reach.ceiling * reach.volume;
    if (*longest > 1 && unseen > 10 * largest && unseen > settings.negligible)
      return longest - reach.lengths.begin();

    // The rule is exact to twice the degree that it interpolates, so a smooth integrand's error is
    // about the square of its last Legendre coefficients, times their rate of decay.
    std::optional<unsigned> worst;
    double worst_error = settings.negligible;
    const unsigned n = rule.size();
    for (unsigned d = 0, stride = 1; d < space.dim; ++d, stride *= n) {
      double last = 0;
      double middle = 0;
      for (unsigned index = 0; index < values.size() / n; ++index) {
        const double *const line = &values[index % stride + index / stride * stride * n];
        const auto coefficient = [&](unsigned k) {
          double sum = 0;
          for (unsigned i = 0; i < n; ++i)
            sum += rule.to_legendre(k, i) * line[i * stride];
          return std::abs(sum);
        };
        last += coefficient(n - 1) + coefficient(n - 2);
        middle += coefficient(n / 2) + coefficient(n / 2 - 1);
      }
      const double decay = std::min(1.0, 2 * last / middle);
      const double error = last * n / values.size() * decay * decay;
      if (error > worst_error)
        std::tie(worst, worst_error) = std::pair(d, error);
    }
    return worst;
  }
};

} // namespace

std::vector<double> integrate_against_shapes(const Space &space, const Formula &formula,
                                             const Key &key, const LoadSettings &settings) {
  const CellLoad cell_load(space, formula, key, settings);
  std::vector<double> load(space.n_points());
  space.for_each_cell([&](std::size_t c) {
    cell_load.integrate(c, std::span(load).subspan(c * space.n_local, space.n_local));
  });
  return load;
}

} // namespace rhoflow::conforming
