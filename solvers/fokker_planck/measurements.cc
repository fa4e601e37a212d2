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

bool is_affine(const Formula &formula) {
  return std::ranges::all_of(formula.variables(),
                             [&](unsigned d) { return formula.derivative(d).is_constant(); }) &&
         switching_functions(formula).empty();
}

/// Whether the nodes' own quadrature suits a formula, given a mesh that fits its switches. An
/// exponential with no peak has a tamer product with the density than either is alone.
bool suits_nodes(const Formula &formula) {
  return std::ranges::all_of(Tape(formula).steps, [](const Tape::Step &step) {
    const Operation operation = step.formula.operation();
    const auto operands = step.formula.operands();
    if (operation == Operation::power)
      return operands[1].equals(2) || operands[1].equals(3) || operands[1].equals(4);
    if (operation == Operation::exp || operation == Operation::cosh || operation == Operation::sinh)
      return is_affine(operands[0]);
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

Reading free_energy(const Generator &generator, const std::vector<double> &density,
                    const Truncation &truncation) {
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
  const double temperature = *model.problem.temperature;
  const auto chemical_potential = [&](std::size_t point, unsigned /*side*/) {
    return density[point] > 0 ? std::abs(potential[point] + temperature * std::log(density[point]))
                              : 0;
  };
  return {"free_energy", 0,     space.team->sum(energy + temperature * entropy),
          temperature,   false, truncation.beyond(chemical_potential)};
}

void add_velocities(const Generator &generator, const Vector &u, const std::vector<double> &density,
                    const Truncation *truncation, std::vector<Reading> &readings) {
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
    if (truncation)
      readings.back().truncation = truncation->beyond([&](std::size_t point, unsigned /*side*/) {
        return std::abs(coefficients.velocity[d][point]);
      });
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

std::string Reading::name() const {
  return std::format("{} at t = {:g}", quantity, time);
}

BySide Reading::leak(const Tolerance &tolerance) const {
  BySide shares;
  std::ranges::transform(truncation, shares.begin(),
                         [&](double part) { return part == 0 ? 0 : part / allowed(tolerance); });
  return shares;
}

void Reading::add(const Reading &term, double weight) {
  value += weight * term.value;
  scale += weight * term.scale;
  for (unsigned side = 0; side < truncation.size(); ++side)
    truncation[side] += weight * term.truncation[side];
}

std::vector<double> sizes_at_points(const Space &space, const Samples &formula) {
  // No formula that the mesh resolves rises by this much across the last gap between nodes.
  constexpr double steepest_rise = 100;
  const unsigned degree = space.basis->degree;
  std::vector<unsigned> interior;
  for (unsigned local = 0; local < space.n_local; ++local) {
    const auto place = lattice_place(local, degree + 1);
    if (degree < 2 ||
        std::ranges::all_of(
            std::span(place).first(space.dim), [&](unsigned i) { return i % degree != 0; }))
      interior.push_back(local);
  }
  std::vector<double> sizes(space.n_points());
  for (std::size_t first = 0; first < sizes.size(); first += space.n_local) {
    double inside = 0;
    for (const unsigned local : interior)
      inside = std::max(inside, std::abs(formula[first + local]));
    for (std::size_t point = first; point < first + space.n_local; ++point)
      sizes[point] = std::min(std::abs(formula[point]), steepest_rise * inside);
  }
  return sizes;
}

AverageScale::AverageScale(const Level &level, const Space &space, const std::vector<double> &sizes,
                           const std::vector<double> &density) {
  std::array<double, 3> moments{}; // Of the formula's size.
  double largest = 0;
  for (std::size_t point = 0; point < density.size(); ++point) {
    const double size = sizes[point];
    const double mass = space.weights[point] * std::abs(density[point]);
    moments[0] += mass;
    moments[1] += mass * size;
    moments[2] += mass * size * size;
    largest = std::max(largest, size);
  }
  moments = space.team->sums(moments);
  largest = space.team->max(largest);
  // A rare event is measured against its own probability, unless that is lost in the tolerance.
  const double own = moments[1] / moments[0];
  const double typical = moments[1] > 0 ? moments[2] / moments[1] : largest;
  const bool is_rare = !(moments[1] > level.model.problem.tolerance.value * typical);
  const double floor = level.rarity == Rarity::relative
                           ? rarest_share * std::min(largest, 1.0)
                           : std::min(is_rare ? std::max(typical, largest) : 1e-4 * typical, 1.0);
  value = std::fmax(own, floor);
  is_lost = is_rare && (own < floor || largest == 0);
}

double density_scale(const Level &level, double density, double peak) {
  return level.rarity == Rarity::relative ? std::max(std::abs(density), rarest_share * peak) : peak;
}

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
  average_sizes.clear();
  for (const Samples &values : average_values)
    average_sizes.push_back(sizes_at_points(space, values));
  for (std::size_t k = average_sizes_beyond.size(); k < average_values.size(); ++k)
    average_sizes_beyond.push_back(
        sizes_beyond(model.problem.observables.averages[k].formula, level));
  for (std::size_t k = 0; k < average_values.size(); ++k) {
    const Formula &formula = model.problem.observables.averages[k].formula;
    if (suits_nodes(formula) && (is_fitted || switching_functions(formula).empty()))
      continue;
    const double typical =
        std::min(space.team->sum(as_array(average_sizes[k]).mean()) / space.team->size, 1.0);
    LoadSettings settings{0.03 * level.accuracy * (typical > 0 ? typical : 1) / peak};
    for (unsigned d = 0; d < space.dim; ++d)
      settings.feature_size[d] = extent(space, d) * std::array{1e-6, 1e-2, 0.1}[space.dim - 1];
    average_weights[k] = integrate_against_shapes(space, formula, keys::averages, settings);
  }
  is_prepared = !level.motion;
}

Reading Gauges::average(std::size_t k, const Space &space, const std::vector<double> &density,
                        const Truncation &truncation) const {
  const Samples &formula = average_values[k];
  double sum = 0;
  for (std::size_t point = 0; point < density.size(); ++point)
    sum += density[point] * (average_weights[k].empty() ? formula[point] * space.weights[point]
                                                        : average_weights[k][point]);
  const AverageScale scale(level, space, average_sizes[k], density);
  const auto size = [&](std::size_t point, unsigned side) {
    return std::max(std::abs(formula[point]), average_sizes_beyond[k][side]);
  };
  return {level.model.problem.observables.averages[k].name,
          0,
          space.team->sum(sum),
          scale.value,
          false,
          truncation.beyond(size),
          scale.is_lost};
}

std::vector<Reading> Gauges::read(const Generator &generator, const Vector &u, double time) {
  const Model &model = level.model;
  const Space &space = *generator.space;
  const auto density = generator.density_at_points(u);
  const double mass = space.team->sum((as_array(space.weights) * as_array(density)).sum());
  const double peak = space.team->max(as_array(density).maxCoeff());
  if (!is_prepared)
    prepare(space, peak > 0 ? peak / std::max(mass, 1e-9) : 1 / volume_of(space));

  const Truncation truncation(generator, u);
  const bool has_survivors = mass > 1e-9;
  std::vector<Reading> readings{{"mass", time, mass}};
  for (std::size_t k = 0; k < average_values.size(); ++k)
    readings.push_back(average(k, space, density, truncation));
  if (time > 0 || std::holds_alternative<Formula>(model.problem.start)) {
    const double usual = has_survivors ? peak / mass : 1 / volume_of(space);
    const auto &locations = probes(space);
    for (std::size_t k = 0; const double value : densities_at(locations, generator, u)) {
      // On an absorbing wall, zero is exact.
      const bool is_exact = value == 0 && space.team->any(locations[k].has_value());
      readings.push_back(
          {std::format("density_{}", ++k), time, value, density_scale(level, value, usual)});
      readings.back().is_lost =
          !is_exact && std::abs(value) < model.problem.tolerance.value * usual;
    }
    if (model.has_free_energy)
      readings.push_back(free_energy(generator, density, truncation));
  }
  // At rest, no current runs out to infinity, whatever its two terms do.
  if (time > 0 && peak > 0)
    add_velocities(generator, u, density, time < infinity ? &truncation : nullptr, readings);
  add_exits(generator, u, time, readings);
  const bool is_point = time == 0 && std::holds_alternative<Point>(model.problem.start);
  for (Reading &reading : readings) {
    reading.time = time;
    reading.is_lost &= has_survivors && !is_point;
  }
  return readings;
}

double negative_mass(const Space &space, const std::vector<double> &density) {
  return space.team->sum((as_array(space.weights) * (-as_array(density)).max(0)).sum());
}

} // namespace rhoflow::conforming
