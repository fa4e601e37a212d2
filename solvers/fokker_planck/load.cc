#include "solvers/fokker_planck/load.h"

#include "solvers/analysis/bounds.h"
#include "solvers/analysis/completed_squares.h"

#include <deque>

namespace rhoflow::conforming {
namespace {

class CellLoad {
public:
  CellLoad(const Space &space, const Formula &formula, const Key &key, const LoadSettings &settings)
      : space(space), rule(lobatto_basis(std::clamp(space.basis->degree + 3, 7U, max_degree + 4))),
        sampler({formula}, key), tape(with_completed_squares(formula)), settings(settings) {}

  void integrate(std::size_t cell, std::span<double> load) const {
    // Enough parts to home in on a peak, or on a jump that the mesh ignores.
    const std::size_t max_parts = space.dim == 3 ? 400 : 2000;
    std::deque<CellPart> parts{{Interval{0, 1}, Interval{0, 1}, Interval{0, 1}}};
    for (std::size_t n_parts = 0; !parts.empty(); parts.pop_front()) {
      const CellPart &part = parts.front();
      const auto coordinates = rule_on_part(rule, part, space.dim);
      const Reach reach = reach_of(cell, part);
      if (reach.ceiling * reach.volume < 1e-3 * settings.negligible)
        continue;
      const MappedLattice lattice(space.mesh, space.mesh.cells[cell], coordinates);
      std::vector<double> values = times_volume(sampler(lattice.points, 0)[0], lattice, part);
      if (const auto axis = ++n_parts < max_parts ? axis_to_split(values, reach) : std::nullopt) {
        parts.append_range(halves_of(part, *axis));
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

  Reach reach_of(std::size_t cell, const CellPart &part) const {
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
    if (space.mesh.patches[whole.patch].is_curved()) {
      const double bulge =
          0.1 * (box[0].width() + box[1].width() + (space.dim == 3 ? box[2].width() : 0));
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

  std::optional<unsigned> axis_to_split(const std::vector<double> &values,
                                        const Reach &reach) const {
    const double largest =
        std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    const auto longest = std::ranges::max_element(reach.lengths);
    const double unseen = reach.ceiling * reach.volume;
    if (*longest > 1 && unseen > 10 * largest && unseen > settings.negligible)
      return longest - reach.lengths.begin();
    const Vec errors = quadrature_errors(rule, values, space.dim);
    const auto worst = std::ranges::max_element(errors);
    if (*worst > std::max(settings.negligible, 1e-14 * largest))
      return worst - errors.begin();
    return std::nullopt;
  }
};

} // namespace

std::array<CellPart, 2> halves_of(const CellPart &part, unsigned axis) {
  std::array halves{part, part};
  halves[0][axis].upper = halves[1][axis].lower = part[axis].centre();
  return halves;
}

std::array<std::vector<double>, 3> rule_on_part(const LobattoBasis &rule, const CellPart &part,
                                                unsigned dim) {
  std::array<std::vector<double>, 3> coordinates;
  for (unsigned d = 0; d < dim; ++d)
    for (const double node : rule.nodes)
      coordinates[d].push_back(part[d].at(node));
  return coordinates;
}

std::vector<double> times_volume(const Samples &samples, const MappedLattice &lattice,
                                 const CellPart &part) {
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

/// The rule is exact to twice the degree that it interpolates, so its error is about the last
/// Legendre coefficients, after as much decay again as they have seen so far. Slow decay, as at
/// a kink, is not trusted at all.
Vec quadrature_errors(const LobattoBasis &rule, std::span<const double> values, unsigned dim) {
  Vec errors;
  const unsigned n = rule.size();
  for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n) {
    double last = 0;
    double middle = 1e-300;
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
    const double decay = std::min(1.0, 6 * last / middle);
    errors[d] = last * n / values.size() * decay * decay;
  }
  return errors;
}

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
