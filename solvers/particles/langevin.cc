#include "solvers/particles/langevin.h"

#include "solvers/analysis/pulses.h"
#include "solvers/analysis/switches.h"

namespace rhoflow {
namespace {

std::vector<Formula> drift_of(const FokkerPlanckProblem &problem) {
  std::vector<Formula> drift = problem.force;
  for (unsigned axis = 0; axis < drift.size(); ++axis)
    drift[axis] = drift[axis] - problem.potential.derivative(axis);
  return drift;
}

/// The Cholesky factor of 2 D. Where a pivot of a semi-definite D is zero, so is its column.
std::vector<Formula> noise_of(const FokkerPlanckProblem &problem) {
  const unsigned n = problem.dimension();
  std::vector<Formula> factor(std::size_t{n} * n);
  for (unsigned i = 0; i < n; ++i)
    for (unsigned j = 0; j <= i; ++j) {
      Formula rest = 2 * problem.diffusion[i * n + j];
      for (unsigned k = 0; k < j; ++k)
        rest = rest - factor[i * n + k] * factor[j * n + k];
      const Formula &pivot = factor[j * n + j];
      if (i == j)
        factor[i * n + j] =
            Formula::apply(Operation::sqrt, {Formula::apply(Operation::max, {rest, 0})});
      else if (!rest.equals(0) && !pivot.equals(0))
        factor[i * n + j] = Formula::apply(Operation::select, {pivot, rest / pivot, 0});
    }
  return factor;
}

std::vector<unsigned> nonzero_diagonal(const std::vector<Formula> &matrix, unsigned n) {
  std::vector<unsigned> axes;
  for (unsigned axis = 0; axis < n; ++axis)
    if (!matrix[axis * n + axis].equals(0))
      axes.push_back(axis);
  return axes;
}

std::vector<unsigned> entries_for_walls(const FokkerPlanckProblem &problem, const Region &region) {
  std::vector<unsigned> entries;
  for (unsigned entry = 0; entry < problem.diffusion.size() && region.cost() > 0; ++entry)
    if (!problem.diffusion[entry].is_constant())
      entries.push_back(entry);
  return entries;
}

std::vector<Formula> step_formulas(const Langevin &langevin) {
  const unsigned n = langevin.dimension();
  const Formula length = Formula::variable(n + 1);
  const Formula root = Formula::variable(n + 2);
  std::vector<Formula> formulas;
  for (unsigned axis = 0; axis < n; ++axis) {
    Formula kick;
    for (unsigned k = 0; k < langevin.noisy_axes.size(); ++k)
      kick =
          kick + langevin.noise[axis * n + langevin.noisy_axes[k]] * Formula::variable(n + 3 + k);
    formulas.push_back(Formula::variable(axis) + langevin.drift[axis] * length + kick * root);
  }
  for (const unsigned entry : langevin.varying_diffusion)
    formulas.push_back(langevin.problem.diffusion[entry]);
  return formulas;
}

std::vector<Formula> coefficients_and_walls(const Langevin &langevin) {
  std::vector<Formula> formulas = langevin.drift;
  formulas.append_range(langevin.problem.diffusion);
  for (const auto &[lower, upper] : langevin.problem.walls)
    formulas.insert(formulas.end(), {lower.position, upper.position});
  return formulas;
}

} // namespace

Langevin::Langevin(const FokkerPlanckProblem &problem)
    : problem(problem), region(problem.mesh ? mesh_region(problem) : box_region(problem)),
      drift(drift_of(problem)), noise(noise_of(problem)),
      noisy_axes(nonzero_diagonal(noise, dimension())),
      varying_diffusion(entries_for_walls(problem, *region)), step(step_formulas(*this)) {}

bool Langevin::depends_on_time() const {
  return std::ranges::any_of(coefficients_and_walls(*this), [&](const Formula &formula) {
    return formula.depends_on(dimension());
  });
}

std::vector<double> Langevin::switch_times(Interval range) const {
  std::vector<double> times =
      find_pulses(coefficients_and_walls(*this), region->bounding_box(range.lower), range);
  for (const Formula &formula : coefficients_and_walls(*this))
    for (const double time : switch_positions(formula, dimension(), range))
      times.push_back(time);
  std::ranges::sort(times);
  return times;
}

double Langevin::cost() const {
  constexpr double cost_of_normal = 8;
  return step.cost() + cost_of_normal * noisy_axes.size() + region->cost();
}

Point point_at(const Columns &points, std::size_t index) {
  Point point(points.size());
  for (std::size_t axis = 0; axis < points.size(); ++axis)
    point[axis] = points[axis][index];
  return point;
}

std::vector<Argument> arguments_at(const Columns &points, double time) {
  std::vector<Argument> arguments(points.begin(), points.end());
  arguments.emplace_back(time);
  return arguments;
}

Columns draw_inside(const DensitySampler &sampler, const Region &region, RandomStream random,
                    std::size_t n) {
  constexpr unsigned max_rounds = 1000;
  Columns inside(sampler.hull().size());
  Point point(inside.size());
  for (unsigned round = 0; inside[0].size() < n; ++round, random.substream += 1ULL << 48) {
    if (round == max_rounds)
      throw FormulaError("nearly all of the density's mass lies outside the domain");
    const Columns drawn = sampler.draw(random, n);
    for (std::size_t i = 0; i < n && inside[0].size() < n; ++i) {
      for (std::size_t axis = 0; axis < inside.size(); ++axis)
        point[axis] = drawn[axis][i];
      if (region.contains(point, 0))
        for (std::size_t axis = 0; axis < inside.size(); ++axis)
          inside[axis].push_back(point[axis]);
    }
  }
  return inside;
}

Paths::Paths(const Langevin &langevin, Columns start)
    : position(std::move(start)), weight(position[0].size(), 1),
      absorbed(langevin.region->exits().size()), langevin(&langevin), next(position),
      diffusion_values(langevin.varying_diffusion.size(), weight) {
  for (const Formula &entry : langevin.problem.diffusion)
    diffusion.emplace_back(entry.is_constant() ? entry.constant_value() : 0.0);
}

double Paths::total_weight() const {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (std::size_t i = 0; i < size(); ++i)
    total += weight[i];
  return total;
}

void Paths::step(double time, double length, const double *normals) {
  arguments.assign(position.begin(), position.end());
  // At the middle of the step, it is plain which side of a switch in time is meant.
  arguments.insert(arguments.end(), {time + length / 2, length, std::sqrt(length)});
  for (std::size_t k = 0; k < langevin->noisy_axes.size(); ++k)
    arguments.emplace_back(normals + k * size());
  results.clear();
  for (std::vector<double> &column : next) {
    column.resize(size());
    results.push_back(column.data());
  }
  for (std::size_t k = 0; k < diffusion_values.size(); ++k) {
    diffusion_values[k].resize(size());
    results.push_back(diffusion_values[k].data());
    diffusion[langevin->varying_diffusion[k]] = diffusion_values[k];
  }
  langevin->step(arguments, size(), results);
  langevin->region->confine({time, length, position, next, diffusion, weight, absorbed});
  position.swap(next);
}

void Paths::meet_walls(double time) {
  const AxisWalls &walls = langevin->problem.walls[0];
  if (walls.lower.position.is_constant() && walls.upper.position.is_constant())
    return;
  next = position;
  const std::array no_diffusion{Argument(0.0)};
  langevin->region->confine({time, 0, position, next, no_diffusion, weight, absorbed});
  position.swap(next);
}

void Paths::keep(std::span<const std::size_t> indices) {
  const auto gather = [&](std::vector<double> &column) {
    std::vector<double> &kept = next[0];
    kept.resize(indices.size());
    std::ranges::transform(indices, kept.begin(), [&](std::size_t i) { return column[i]; });
    column.swap(kept);
  };
  std::ranges::for_each(position, gather);
  gather(weight);
}

} // namespace rhoflow
