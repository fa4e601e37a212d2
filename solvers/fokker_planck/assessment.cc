#include "solvers/fokker_planck/assessment.h"

#include "solvers/fokker_planck/point_loops.h"

#include <numeric>
#include <ranges>

namespace rhoflow::conforming {
namespace {

double coefficient(const Space &space, const double *cell_values, const Line &line, unsigned k) {
  double sum = 0;
  for (unsigned i = 0; i < space.basis->size(); ++i)
    sum += space.basis->to_legendre(k, i) * cell_values[line[i]];
  return sum;
}

/// The last coefficient alone may vanish by symmetry.
double tail_squared(const Space &space, const double *cell_values, const Line &line,
                    unsigned degree) {
  const double last = coefficient(space, cell_values, line, degree);
  const double before = degree > 1 ? coefficient(space, cell_values, line, degree - 1) : 0;
  return last * last + 0.04 * before * before;
}

std::vector<Vec> tails_of(const Space &space, const std::vector<double> &values) {
  std::vector<Vec> tails(space.n_cells());
  space.for_each_cell([&](std::size_t c) {
    // On a high barrier, the squares of the values themselves would underflow.
    const Eigen::Map<const Vector> own(&values[c * space.n_local], space.n_local);
    const double scale = std::max(own.lpNorm<Eigen::Infinity>(), 1e-300);
    const Vector scaled = own / scale;
    for (unsigned d = 0; d < space.dim; ++d) {
      double sum = 0;
      double total = 0;
      for (unsigned index = 0; index < space.n_lines(); ++index) {
        const Line line = space.line(d, index);
        const double weight = space.weights[c * space.n_local + line[space.basis->degree / 2]];
        sum += weight * tail_squared(space, scaled.data(), line, space.basis->degree);
        total += weight;
      }
      tails[c][d] = scale * std::sqrt(sum / total);
    }
  });
  return tails;
}

template <class Term>
double cell_integral(const Space &space, std::size_t cell, const Term &term) {
  double sum = 0;
  for (std::size_t point = cell * space.n_local; point < (cell + 1) * space.n_local; ++point)
    sum += space.weights[point] * term(point);
  return sum;
}

double largest_size(std::span<const double> values) {
  return Eigen::Map<const Vector>(values.data(), values.size()).lpNorm<Eigen::Infinity>();
}

double peak_of(const Space &space, std::span<const double> values) {
  return space.team->max(largest_size(values));
}

std::size_t nearest_point(const Space &space, const Location &at) {
  const auto shapes = shape_values(space, at.reference);
  return at.cell * space.n_local + (std::ranges::max_element(shapes) - shapes.begin());
}

/// The largest |formula| / scale among the averages, at each point.
std::vector<double> worth_at_points(const Generator &generator,
                                    const std::vector<double> &density) {
  const Level &level = generator.level;
  const Space &space = *generator.space;
  std::vector worth(density.size(), 1.0);
  for (const Samples &formula : level.model.averages(space.points, 0)) {
    const std::vector<double> sizes = sizes_at_points(space, formula);
    const double own = AverageScale(level, space, sizes, density).value;
    const double scale = Tolerance{1}.allowed(own, own);
    for (std::size_t point = 0; point < worth.size(); ++point)
      worth[point] = std::max(worth[point], sizes[point] / scale);
  }
  return worth;
}

/// For each cell, the sum of `shares` over the cells in which the density is no higher.
std::vector<double> shares_downhill(const Space &space, const std::vector<double> &density,
                                    const std::vector<double> &shares) {
  constexpr double n_levels = 256;
  const double peak = peak_of(space, density);
  std::vector<std::size_t> levels;
  std::vector<double> sums(static_cast<std::size_t>(n_levels) + 1);
  for (std::size_t c = 0; c < space.n_cells(); ++c) {
    const double height = largest_size({&density[c * space.n_local], space.n_local});
    levels.push_back(static_cast<std::size_t>(std::fmin(std::log(peak / height), n_levels)));
    sums[levels.back()] += shares[c];
  }
  sums = space.team->sums(std::move(sums));
  std::partial_sum(sums.rbegin(), sums.rend(), sums.rbegin());
  return {std::from_range, levels | std::views::transform([&](std::size_t k) { return sums[k]; })};
}

} // namespace

Assessment::Assessment(const Level &level)
    : excess(level.space->n_cells()), level(level),
      tolerance(std::max(level.model.problem.tolerance.value, least_tolerance)) {}

/// An integral's error is a product of the errors in the state and in its adjoint, so about the
/// square of the first.
std::vector<Vec> Assessment::smoothness_excess(const Generator &generator,
                                               const std::vector<double> &values,
                                               const Tails &tails, double depth) const {
  const Space &space = *generator.space;
  const auto moments = space.team->sums(sums_over_points(values.size(), [&](std::size_t point) {
    const double term = space.weights[point] * std::abs(values[point]);
    return std::array{term, term * std::abs(values[point])};
  }));
  const double size = moments[0];
  const double square = moments[1];
  const double width = std::pow(size * size / square, 1.0 / space.dim) / 3.5;
  const double peak = peak_of(space, values);
  std::vector<Vec> found(space.n_cells());
  if (!(square > 0))
    return found;
  space.for_each_cell([&](std::size_t c) {
    const double volume = cell_integral(space, c, [](std::size_t) { return 1.0; });
    const double height = largest_size({&values[c * space.n_local], space.n_local}) / peak;
    // The symmetric form turns any error into a leak; the other only errors on the barrier.
    const double boost =
        generator.is_symmetric() ? 1 / std::sqrt(depth) : 1 / std::max(height, depth);
    for (unsigned d = 0; d < space.dim; ++d) {
      // It is the error's slope that counts, which is steeper in a small cell.
      const double steepness = std::clamp(width / norm(space.tangents(c, space.n_local / 2)[d]),
                                          1.0, space.basis->degree < 4 ? 1 : 1e5);
      found[c][d] = volume * std::pow(boost * tails[c][d] * steepness, 2) / (square * tolerance);
    }
  });
  return found;
}

void Assessment::add_probe(const Generator &generator, const std::vector<double> &values,
                           const Location &at, double allowed, std::vector<Vec> &found) const {
  const Space &space = *generator.space;
  const auto shapes = shape_values(space, at.reference);
  const unsigned nearest = std::ranges::max_element(shapes) - shapes.begin();
  const unsigned node = space.node_of[at.cell * space.n_local + nearest];
  const double factor = 0.3 * (generator.is_symmetric() ? generator.ground[node] : 1) / allowed;
  for (std::size_t point = 0; point < space.n_points(); ++point) {
    const std::size_t cell = point / space.n_local;
    if (space.node_of[point] != node || (cell != at.cell && shapes[nearest] < 0.999))
      continue;
    const double *const own = &values[cell * space.n_local];
    const unsigned local = point % space.n_local;
    const auto place = lattice_place(local, space.basis->size());
    for (unsigned d = 0, stride = 1; d < space.dim; ++d, stride *= space.basis->size()) {
      const Line line{local - place[d] * stride, stride};
      const double tail = std::sqrt(tail_squared(space, own, line, space.basis->degree));
      // On a face the error is of twice the order, unless a singularity spoils the decay.
      const double decay =
          tail / std::sqrt(tail_squared(space, own, line, (space.basis->degree + 1) / 2) + 1e-300);
      const double x = cell == at.cell ? at.reference[d] : space.basis->nodes[place[d]];
      const double inside = std::min(x, 1 - x) * space.basis->stiffness;
      found[cell][d] += std::pow(std::min(1.0, inside + 20 * decay * decay) * factor * tail, 2);
    }
  }
}

void Assessment::add_negative_mass(const Space &space, const std::vector<double> &density,
                                   const Tails &tails, std::vector<Vec> &found) {
  const double total = negative_mass(space, density);
  worst_negative_mass = std::max(worst_negative_mass, total);
  space.for_each_cell([&](std::size_t c) {
    const double own =
        cell_integral(space, c, [&](std::size_t p) { return std::max(0.0, -density[p]); });
    // Only the finer level of a pair has to meet the bound.
    for (unsigned d = 0; d < space.dim && own > 0 && norm(tails[c]) > 0; ++d)
      found[c][d] += 0.1 * own * total * std::pow(tails[c][d] / (norm(tails[c]) * tolerance), 2);
  });
}

/// What an average has in a tail has come through all cells in which the density is higher, so the
/// adjoint is about that share over the density there.
void Assessment::add_tails(const Generator &generator, const std::vector<double> &density,
                           const std::vector<double> &values, const Tails &tails,
                           const Interest &interest, std::vector<Vec> &found) {
  const Space &space = *generator.space;
  const std::vector<double> worth = worth_at_points(generator, density);
  const auto ground = [&](std::size_t point) {
    return generator.is_symmetric() ? generator.ground[space.node_of[point]] : 1;
  };
  const auto [mean_square] =
      space.team->sums(sums_over_points(worth.size(), [&](std::size_t point) {
        const double measure =
            generator.is_symmetric() ? ground(point) * ground(point) : std::abs(density[point]);
        return std::array{space.weights[point] * measure * worth[point] * worth[point]};
      }));
  Importance own(space, density, worth, mean_square);

  // Wiggles mostly cancel in an integral, so a mesh that suits the mass will do up to this worth.
  constexpr double resolved_worth = 1000;
  const auto extra = [&](std::size_t point) {
    return std::max(0.0, worth[point] - resolved_worth);
  };
  std::vector<double> shares(space.n_cells());
  space.for_each_cell([&](std::size_t c) {
    shares[c] =
        cell_integral(space, c, [&](std::size_t p) { return extra(p) * std::abs(density[p]); });
  });
  std::vector<double> with_probes = shares;
  double rarest = 1;
  const double peak = peak_of(space, density);
  for (const auto &at : interest.probes)
    if (at && level.rarity == Rarity::relative) {
      with_probes[at->cell] += 1;
      rarest =
          std::min(rarest, density_scale(level, density[nearest_point(space, *at)], peak) / peak);
    }
  own.leverage =
      std::max(own.leverage, 1 / (std::sqrt(space.team->min(rarest)) * Importance::ordinary_worth));
  importance.include(own);

  const std::vector<double> passing = shares_downhill(space, density, with_probes);
  space.for_each_cell([&](std::size_t c) {
    if (!(passing[c] > 0))
      return;
    const double mean_square_value =
        cell_integral(space, c, [&](std::size_t p) { return values[p] * values[p]; }) /
        cell_integral(space, c, [](std::size_t) { return 1.0; });
    // Within the cell, the average may weigh the lowest values the most.
    const double reach =
        cell_integral(space, c, [&](std::size_t p) { return extra(p) * ground(p); });
    const double cost = (mean_square_value > 0 ? passing[c] / mean_square_value : 0) +
                        (shares[c] > 0 ? reach * reach / shares[c] : 0);
    for (unsigned d = 0; d < space.dim; ++d)
      found[c][d] += std::fmin(cost * tails[c][d] * tails[c][d], passing[c]) / tolerance;
  });
}

BySide Assessment::leak_of_mode(const Generator &generator, const std::vector<double> &values,
                                double size) const {
  const Space &space = *generator.space;
  BySide found{};
  const double round_off = 1e-15 * peak_of(space, values);
  space.for_each_wall_face([&](std::size_t cell, unsigned face, int wall) {
    if (!is_truncation(wall) || level.box.empty())
      return;
    const double *const own = &values[cell * space.n_local];
    const auto on_face = space.face_points(cell, face);
    for (unsigned index = 0; index < on_face.size(); ++index) {
      const auto &[point, area] = on_face[index];
      const unsigned degree = space.basis->degree;
      const double wiggle =
          2 * std::sqrt((2 * degree + 1) *
                        tail_squared(space, own, space.line(face / 2, index), degree));
      const double signal = std::max(std::abs(values[point]) - wiggle - round_off, 0.0);
      // The tail beyond is taken to be as long as the slowest that has a variance.
      const double length = 0.1 * level.box[truncated_side(wall) / 2].width();
      const double error = generator.is_symmetric() ? 5 * signal * signal : 30 * signal / size;
      found[truncated_side(wall)] += norm(area) * length * error / tolerance;
    }
  });
  return space.team->sums(found);
}

void Assessment::keep_worst(const BySide &found) {
  std::ranges::transform(leak, found, leak.begin(),
                         [](double a, double b) { return std::max(a, b); });
}

void Assessment::keep_worst(const std::vector<Vec> &found, double weight) {
  for (std::size_t c = 0; c < found.size(); ++c)
    for (unsigned d = 0; d < 3; ++d)
      excess[c][d] = std::max(excess[c][d], weight * found[c][d]);
}

void Assessment::add_density(const Generator &generator, const Vector &u,
                             const Interest &interest) {
  const Space &space = *generator.space;
  level.budget.spend(20 * space.mean_n_points());
  const auto values = generator.unknown_at_points(u);
  const auto density = generator.density_at_points(u);
  const Tails tails = tails_of(space, values);
  const double mass = surviving(space, generator.masses_of(u));
  std::vector<Vec> found = smoothness_excess(generator, values, tails, interest.depth);
  for (Vec &cell_excess : found)
    cell_excess = std::min(mass, 1.0) * cell_excess;
  const double peak = peak_of(space, density) / mass;
  for (const auto &at : interest.probes)
    if (at) {
      const double scale = density_scale(level, density[nearest_point(space, *at)], peak);
      add_probe(generator, values, *at, Tolerance{tolerance}.allowed(0, scale), found);
    }
  if (interest.is_reported) {
    add_negative_mass(space, density, tails, found);
    add_tails(generator, density, values, tails, interest, found);
  }
  keep_worst(found, interest.weight);
  keep_worst(Truncation(generator, u).beyond([&](std::size_t, unsigned) { return 1 / tolerance; }));
}

void Assessment::add_mode(const Generator &generator, const Vector &shape, double depth,
                          bool must_fit_box) {
  const Space &space = *generator.space;
  const auto values = generator.unknown_at_points(shape);
  // A rate is an energy, which weighs the error's slope.
  keep_worst(smoothness_excess(generator, values, tails_of(space, values), depth), 3);
  if (!must_fit_box)
    return;
  keep_worst(
      leak_of_mode(generator, values, total_size(space, generator.mass.cwiseProduct(shape))));
}

double Assessment::total_excess() const {
  const Vec sum = std::reduce(excess.begin(), excess.end());
  return level.space->team->sum(sum[0] + sum[1] + sum[2]);
}

std::vector<Vec> Assessment::whole_excess() const {
  const Space &space = *level.space;
  std::vector<Vec> whole(space.whole_mesh().cells.size());
  for (unsigned d = 0; d < space.dim; ++d) {
    std::vector<double> along(whole.size());
    for (std::size_t c = 0; c < excess.size(); ++c)
      along[space.cell_numbers[c]] = excess[c][d];
    space.team->reduce(along, Team::Reduction::sum);
    for (std::size_t c = 0; c < whole.size(); ++c)
      whole[c][d] = along[c];
  }
  return whole;
}

double Assessment::total_leak() const {
  return sum_of(leak);
}

} // namespace rhoflow::conforming
