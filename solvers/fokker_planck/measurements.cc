#include "solvers/fokker_planck/measurements.h"

#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/load.h"
#include "solvers/fokker_planck/point_loops.h"
#include "solvers/formula/simd.h"

#include <format>

namespace rhoflow::conforming {
namespace {

using Eigen::ArrayXd;

Eigen::Map<const ArrayXd> as_array(const std::vector<double> &values) {
  return {values.data(), static_cast<Eigen::Index>(values.size())};
}

double extent(const Space &space, unsigned axis) {
  const auto [least, greatest] = std::ranges::minmax(space.points[axis]);
  return space.team->max(greatest) - space.team->min(least);
}

double volume_of(const Space &space) {
  return space.team->sum(as_array(space.weights).sum());
}

/// Whether the nodes' own quadrature suits a formula, given a mesh that fits its switches.
bool is_piecewise_polynomial(const Formula &formula) {
  return std::ranges::all_of(Tape(formula).steps, [](const Tape::Step &step) {
    const Operation operation = step.formula.operation();
    const auto operands = step.formula.operands();
    if (operation == Operation::power)
      return operands[1].equals(2) || operands[1].equals(3) || operands[1].equals(4);
    if (operation == Operation::divide)
      return operands[1].is_constant();
    return operation != Operation::atan2 &&
           (operation < Operation::sqrt || operation >= Operation::add);
  });
}

/// Extended to negative densities as an odd function, so that wiggles cancel.
ArrayXd entropy_density(const std::vector<double> &density) {
  ArrayXd terms(density.size());
  for_each_chunk(density.size(), points_per_task, [&](const Chunk &chunk) {
    simd::dispatch([from = &density[chunk.first], to = &terms[chunk.first], n = chunk.size](auto) {
#pragma omp simd
      for (std::size_t i = 0; i < n; ++i)
        to[i] = from[i] * std::log(std::max(std::abs(from[i]), 1e-300));
    });
  });
  return terms;
}

/// ∫ ρ log ρ over a cell on an absorbing wall, where the integrand has an infinite slope. The
/// rule's points crowd towards the ends of each axis that crosses the wall.
double entropy_at_wall(const Generator &generator, std::size_t cell,
                       const std::vector<double> &density) {
  const Space &space = *generator.space;
  const LobattoBasis &basis = *space.basis;
  const LobattoBasis &fine = lobatto_basis(max_degree + 4);
  const std::size_t first = cell * space.n_local;
  std::vector<LineMatrix> to_rule;
  std::vector<LineMatrix> to_nodes;
  for (unsigned d = 0; d < space.dim; ++d) {
    bool crosses = false;
    for (unsigned index = 0; index < space.n_lines(); ++index) {
      const auto is_fixed = [&](unsigned i) {
        return generator.is_fixed[space.node_of[first + space.line(d, index)[i]]];
      };
      crosses = crosses || is_fixed(0) != is_fixed(basis.degree / 2) ||
                is_fixed(basis.degree) != is_fixed(basis.degree / 2);
    }
    auto [places, weights] = crosses ? decltype(std::pair(basis.nodes, basis.weights))()
                                     : std::pair(basis.nodes, basis.weights);
    for (unsigned i = 1; i < fine.size() && crosses; ++i) {
      const double s = fine.nodes[i];
      places.insert(places.end(), {s * s * s / 2, 1 - s * s * s / 2});
      weights.insert(weights.end(), 2, 1.5 * s * s * fine.weights[i]);
    }
    LineMatrix &back =
        to_nodes.emplace_back(to_rule.emplace_back(basis.values_at(places)).transposed());
    for (std::size_t entry = 0; entry < back.entries.size(); ++entry)
      back.entries[entry] *= weights[entry % places.size()] / basis.weights[entry / places.size()];
  }
  const ArrayXd integrand = entropy_density(transform(to_rule, {&density[first], space.n_local}));
  return (as_array(transform(to_nodes, {integrand.data(), std::size_t(integrand.size())})) *
          as_array(space.weights).segment(first, space.n_local))
      .sum();
}

double free_energy(const Generator &generator, const std::vector<double> &density) {
  const Space &space = *generator.space;
  const Model &model = generator.level.model;
  const Samples potential = model.potential(space.points, generator.time)[0];
  double energy = 0;
  for (std::size_t point = 0; point < density.size(); ++point)
    energy += space.weights[point] * density[point] * potential[point];
  const ArrayXd terms = as_array(space.weights) * entropy_density(density);
  double entropy = 0;
  for (std::size_t c = 0; c < space.n_cells(); ++c) {
    const auto nodes = std::span(space.node_of).subspan(c * space.n_local, space.n_local);
    const auto is_absorbing = [&](unsigned node) { return generator.is_fixed[node]; };
    entropy += !model.is_closed() && std::ranges::any_of(nodes, is_absorbing)
                   ? entropy_at_wall(generator, c, density)
                   : terms.segment(c * space.n_local, space.n_local).sum();
  }
  return space.team->sum(energy + *model.problem.temperature * entropy);
}

void add_velocities(const Generator &generator, const Vector &u, const std::vector<double> &density,
                    std::vector<Reading> &readings) {
  const Space &space = *generator.space;
  const Columns current = generator.current_at_points(u);
  const Coefficients &coefficients = generator.coefficients;
  for (unsigned d = 0; d < space.dim; ++d) {
    const double width = extent(space, d);
    const auto sums = space.team->sums(sums_over_points(density.size(), [&](std::size_t point) {
      const double mass = space.weights[point] * std::abs(density[point]);
      const double flux = space.weights[point] * current[d][point];
      // The current is a difference, so its scale is that of the two terms.
      const double speed = std::abs(coefficients.velocity[d][point]) +
                           coefficients.diffusion[d * space.dim + d][point] / width;
      return std::array{flux, std::abs(flux) + mass * speed, mass};
    }));
    readings.push_back(
        {"velocity_" + generator.level.model.problem.variables[d], 0, sums[0], sums[1] / sums[2]});
  }
}

std::vector<double> densities_at(std::span<const std::optional<Location>> locations,
                                 const Generator &generator, const Vector &u) {
  if (locations.empty())
    return {};
  const Space &space = *generator.space;
  const auto unknown = generator.unknown_at_points(u);
  std::vector<double> values(locations.size());
  for (std::size_t k = 0; k < locations.size(); ++k)
    if (const auto &at = locations[k]) {
      const Vec x = space.mesh.map(space.mesh.cells[at->cell], at->reference).position;
      Columns place;
      for (unsigned d = 0; d < space.dim; ++d)
        place.push_back({x[d]});
      values[k] = generator.density_factors(place)[0] *
                  (as_array(shape_values(space, at->reference)) *
                   as_array(unknown).segment(at->cell * space.n_local, space.n_local))
                      .sum();
    }
  return space.team->sums(std::move(values));
}

void add_exits(const Generator &generator, const Vector &u, double time,
               std::vector<Reading> &readings) {
  const auto &names = generator.level.model.exit_names;
  const Vector absorbed = generator.masses_of(u).tail(names.size());
  for (std::size_t k = 0; k < names.size(); ++k)
    readings.push_back({"exit_" + names[k], 0, absorbed[k]});
  if (time == 0 || time == infinity || names.empty())
    return;
  const Vector rates = -generator.masses_of(generator * u).tail(names.size());
  const double scale = std::max(1 / time, generator.pace(u));
  for (std::size_t k = 0; k < names.size(); ++k)
    readings.push_back({"exit_rate_" + names[k], 0, rates[k], scale});
}

} // namespace

const std::vector<std::optional<Location>> &Gauges::probes(const Space &space) {
  const auto &points = level.model.problem.observables.probes;
  if (probe_locations.size() != points.size() || level.motion) {
    std::vector<Point> wrapped = points;
    for (Point &point : wrapped)
      for (unsigned d = 0; d < space.dim; ++d)
        if (const Interval side = level.model.domain[d]; level.model.periodic[d])
          point[d] -= side.width() * std::floor((point[d] - side.lower) / side.width());
    probe_locations = locate(space, wrapped);
  }
  return probe_locations;
}

void Gauges::prepare(const Space &space, double peak) {
  const Model &model = level.model;
  const bool is_fitted = !level.motion && !level.has_unfitted_averages;
  average_values = model.averages(space.points, 0);
  average_weights.assign(average_values.size(), {});
  for (std::size_t k = 0; k < average_values.size(); ++k) {
    const Formula &formula = model.problem.observables.averages[k].formula;
    if (is_piecewise_polynomial(formula) && (is_fitted || switching_functions(formula).empty()))
      continue;
    std::vector<double> sizes(space.n_points());
    for (std::size_t point = 0; point < sizes.size(); ++point)
      sizes[point] = std::abs(average_values[k][point]);
    const double typical =
        std::min(space.team->sum(as_array(sizes).mean()) / space.team->size, 1.0);
    LoadSettings settings{0.03 * level.accuracy * (typical > 0 ? typical : 1) / peak};
    for (unsigned d = 0; d < space.dim; ++d)
      settings.feature_size[d] = extent(space, d) * std::array{1e-6, 1e-2, 0.1}[space.dim - 1];
    average_weights[k] = integrate_against_shapes(space, formula, keys::averages, settings);
  }
  is_prepared = !level.motion;
}

Reading Gauges::average(std::size_t k, const Space &space,
                        const std::vector<double> &density) const {
  double sum = 0;
  std::array<double, 3> moments{}; // Of the formula's size.
  double largest = 0;
  for (std::size_t point = 0; point < density.size(); ++point) {
    const double value = average_values[k][point];
    const double mass = space.weights[point] * density[point];
    sum += average_weights[k].empty() ? value * mass : average_weights[k][point] * density[point];
    moments[0] += std::abs(mass);
    moments[1] += std::abs(mass * value);
    moments[2] += std::abs(mass) * value * value;
    largest = std::max(largest, std::abs(value));
  }
  sum = space.team->sum(sum);
  moments = space.team->sums(moments);
  largest = space.team->max(largest);
  // A rare event is measured against its own probability, unless that is lost in the tolerance.
  const double own = moments[1] / moments[0];
  const double typical = moments[1] > 0 ? moments[2] / moments[1] : largest;
  const bool is_lost = !(moments[1] > level.model.problem.tolerance.value * typical);
  return {level.model.problem.observables.averages[k].name, 0, sum,
          std::fmax(own, std::min(is_lost ? std::max(typical, largest) : 1e-4 * typical, 1.0))};
}

std::vector<Reading> Gauges::read(const Generator &generator, const Vector &u, double time) {
  const Model &model = level.model;
  const Space &space = *generator.space;
  const auto density = generator.density_at_points(u);
  const double mass = space.team->sum((as_array(space.weights) * as_array(density)).sum());
  const double peak = space.team->max(as_array(density).maxCoeff());
  if (!is_prepared)
    prepare(space, peak > 0 ? peak / std::max(mass, 1e-9) : 1 / volume_of(space));

  std::vector<Reading> readings{{"mass", time, mass}};
  for (std::size_t k = 0; k < average_values.size(); ++k)
    readings.push_back(average(k, space, density));
  if (time > 0 || std::holds_alternative<Formula>(model.problem.start)) {
    const double scale = mass > 1e-9 ? peak / mass : 1 / volume_of(space);
    for (std::size_t k = 0; const double value : densities_at(probes(space), generator, u))
      readings.push_back({std::format("density_{}", ++k), time, value, scale});
    if (model.has_free_energy)
      readings.push_back(
          {"free_energy", time, free_energy(generator, density), *model.problem.temperature});
  }
  if (time > 0 && peak > 0)
    add_velocities(generator, u, density, readings);
  add_exits(generator, u, time, readings);
  for (Reading &reading : readings)
    reading.time = time;
  return readings;
}

double negative_mass(const Space &space, const std::vector<double> &density) {
  return space.team->sum((as_array(space.weights) * (-as_array(density)).max(0)).sum());
}

} // namespace rhoflow::conforming
