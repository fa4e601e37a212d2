#include "solvers/fokker_planck/assessment.h"

#include "solvers/fokker_planck/point_loops.h"

#include <numeric>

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
    for (unsigned d = 0; d < space.dim; ++d) {
      double sum = 0;
      double total = 0;
      for (unsigned index = 0; index < space.n_lines(); ++index) {
        const Line line = space.line(d, index);
        const double weight = space.weights[c * space.n_local + line[space.basis->degree / 2]];
        sum += weight * tail_squared(space, &values[c * space.n_local], line, space.basis->degree);
        total += weight;
      }
      tails[c][d] = std::sqrt(sum / total);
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
        generator.is_symmetric() ? 1 / depth : std::pow(std::max(height, depth), -2);
    for (unsigned d = 0; d < space.dim; ++d) {
      // It is the error's slope that counts, which is steeper in a small cell.
      const double steepness = std::clamp(width / norm(space.tangents(c, space.n_local / 2)[d]),
                                          1.0, space.basis->degree < 4 ? 1 : 1e5);
      found[c][d] = boost * volume * std::pow(steepness * tails[c][d], 2) / (square * tolerance);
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

void Assessment::add_leaks(const Space &space, const std::vector<double> &values, bool is_density,
                           const std::function<double(std::size_t, double)> &worth) {
  std::array<double, 6> found{};
  const double round_off = 1e-15 * peak_of(space, values);
  space.for_each_wall_face([&](std::size_t cell, unsigned face, int wall) {
    if (!is_truncation(wall))
      return;
    const double *const own = &values[cell * space.n_local];
    const double least = *std::min_element(own, own + space.n_local);
    const auto on_face = space.face_points(cell, face);
    for (unsigned index = 0; index < on_face.size(); ++index) {
      const auto &[point, area] = on_face[index];
      // Wiggles are not mass. In a density they show by turning it negative.
      const unsigned degree = space.basis->degree;
      const double noise =
          is_density ? 6 * std::max(0.0, -least)
                     : 2 * std::sqrt((2 * degree + 1) *
                                     tail_squared(space, own, space.line(face / 2, index), degree));
      // But mass that rushes out piles up in a layer that no mesh resolves.
      const double ignored = is_density && level.rushes_out[truncated_side(wall)] ? 0 : noise;
      const double signal = std::max(std::abs(values[point]) - ignored - round_off, 0.0);
      // The tail beyond is taken to be as long as the slowest that has a variance.
      const double length = 0.1 * level.box_widths[truncated_side(wall) / 2];
      found[truncated_side(wall)] += norm(area) * length * worth(point, signal) / tolerance;
    }
  });
  std::ranges::transform(leak, space.team->sums(found), leak.begin(),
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
  const double allowed = Tolerance{tolerance}.allowed(0, peak_of(space, density) / mass);
  for (const auto &at : interest.probes)
    if (at)
      add_probe(generator, values, *at, allowed, found);
  if (interest.is_reported)
    add_negative_mass(space, density, tails, found);
  keep_worst(found, interest.weight);

  const auto averages = level.model.averages(space.points, 0);
  std::vector<double> scales;
  for (const Samples &formula : averages) {
    const auto [size, square] =
        space.team->sums(sums_over_points(density.size(), [&](std::size_t point) {
          const double term = space.weights[point] * std::abs(density[point] * formula[point]);
          return std::array{term, term * std::abs(formula[point])};
        }));
    const double own = std::max(size / mass, std::min(1e-4 * square / size, 1.0));
    scales.push_back(size > tolerance * square / size ? Tolerance{1}.allowed(size, own)
                                                      : std::max(size, 1.0));
  }
  add_leaks(space, values, true, [&](std::size_t point, double value) {
    double worth = 1;
    for (std::size_t k = 0; k < averages.size(); ++k)
      worth = std::max(worth, std::abs(averages[k][point]) / scales[k]);
    return worth * value * (generator.is_symmetric() ? generator.ground[space.node_of[point]] : 1);
  });
}

void Assessment::add_mode(const Generator &generator, const Vector &shape, double depth,
                          bool must_fit_box) {
  const Space &space = *generator.space;
  const auto values = generator.unknown_at_points(shape);
  // A rate is an energy, which weighs the error's slope.
  keep_worst(smoothness_excess(generator, values, tails_of(space, values), depth), 3);
  if (!must_fit_box)
    return;
  const double size = total_size(space, generator.mass.cwiseProduct(shape));
  add_leaks(space, values, false, [&](std::size_t, double value) {
    return generator.is_symmetric() ? 5 * value * value : 30 * value / size;
  });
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
  return std::reduce(leak.begin(), leak.end());
}

} // namespace rhoflow::conforming
