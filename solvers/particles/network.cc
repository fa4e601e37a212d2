#include "solvers/particles/network.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/resource_limits.h"

#include <numeric>

namespace rhoflow {
namespace {

/// Networks up to this width keep the unit's values between the two passes over a batch.
constexpr std::size_t block_size = 8192;

std::vector<Formula> unit_then_gradient(const MeanFieldProblem &problem) {
  std::vector formulas{problem.periodically_continued(problem.unit)};
  for (unsigned axis = 0; axis < problem.n_unit_parameters(); ++axis)
    formulas.push_back(formulas.front().derivative(axis));
  return formulas;
}

double dot(const double *a, const double *b, std::size_t n) {
  double result = 0;
  simd::dispatch([&](auto) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::size_t i = 0; i < n; ++i)
      sum += a[i] * b[i];
    result = sum;
  });
  return result;
}

void add_scaled(double *sum, double factor, const double *terms, std::size_t n) {
  simd::dispatch([=](auto) {
#pragma omp simd
    for (std::size_t i = 0; i < n; ++i)
      sum[i] += factor * terms[i];
  });
}

void add_scaled(Columns &sum, double factor, const Columns &terms) {
  for (std::size_t axis = 0; axis < sum.size(); ++axis)
    add_scaled(sum[axis].data(), factor, terms[axis].data(), sum[axis].size());
}

double mean_distance(const std::vector<double> &values, double centre) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [&](double value) { return std::abs(value - centre); }) /
         values.size();
}

/// The mean size of `change`, relative to the spread of the units.
double relative_size(const Columns &change, const Columns &units) {
  double size = 0;
  for (std::size_t axis = 0; axis < units.size(); ++axis) {
    const bool is_weight = axis + 1 == units.size();
    const double mean = std::reduce(units[axis].begin(), units[axis].end()) / units[axis].size();
    const double spread = mean_distance(units[axis], is_weight ? 0 : mean) + 0.01 * std::abs(mean);
    size += mean_distance(change[axis], 0) / spread;
  }
  return size;
}

} // namespace

NetworkFormulas::NetworkFormulas(const MeanFieldProblem &problem)
    : problem(problem), unit(problem.periodically_continued(problem.unit)),
      unit_and_gradient(unit_then_gradient(problem)) {
  for (const Average &average : problem.observables.averages)
    averages.emplace_back(problem.periodically_continued(average.formula));
}

Network::Network(const NetworkFormulas &formulas, Columns units, double nominal_width)
    : formulas(formulas), state(std::move(units)), nominal_width(nominal_width) {}

double Network::output(std::span<const double> input) const {
  std::vector<Argument> arguments(state.begin(), state.end() - 1);
  arguments.append_range(input);
  return dot(formulas.unit(arguments, width()).data(), state.back().data(), width()) /
         nominal_width;
}

std::vector<double> Network::observe(const Batch &batch) const {
  double loss = 0;
  Point input(batch.inputs.size());
  for (std::size_t q = 0; q < batch.size(); ++q) {
    std::ranges::transform(batch.inputs, input.begin(),
                           [&](const auto &column) { return column[q]; });
    loss += batch.weights[q] * std::pow(output(input) - batch.targets[q], 2) / 2;
  }
  std::vector values{width() / nominal_width, loss};
  for (const Evaluator &average : formulas.averages) {
    const auto terms = average(std::vector<Argument>(state.begin(), state.end()), width());
    values.push_back(std::reduce(terms.begin(), terms.end()) / nominal_width);
  }
  for (const Point &probe : formulas.problem.observables.probes)
    values.push_back(output(probe));
  return values;
}

void Network::find_velocity(const Batch &batch, const Columns &units, Columns &velocity,
                            bool has_decay) {
  check_limits(Team::alone());
  ++gradient_count;
  const std::size_t dimension = units.size();
  const std::size_t c_axis = dimension - 1;
  const std::size_t row_size = std::min(block_size, width());
  tables.resize(batch.size() * dimension * row_size);
  const auto row = [&](std::size_t q, std::size_t k) {
    return tables.data() + (q * dimension + k) * row_size;
  };
  std::vector<Argument> arguments(c_axis + batch.inputs.size(), 0.0);
  std::vector<double *> results(dimension);
  const auto tabulate = [&](std::size_t q, std::size_t first, std::size_t count) {
    for (std::size_t k = 0; k < arguments.size(); ++k)
      arguments[k] =
          k < c_axis ? Argument(&units[k][first]) : Argument(batch.inputs[k - c_axis][q]);
    for (std::size_t k = 0; k < dimension; ++k)
      results[k] = row(q, k);
    formulas.unit_and_gradient(arguments, count, results);
  };

  std::vector<double> shortfalls = batch.targets;
  for (std::size_t first = 0; first < width(); first += block_size)
    for (std::size_t q = 0, count = std::min(block_size, width() - first); q < batch.size(); ++q) {
      tabulate(q, first, count);
      shortfalls[q] -= dot(row(q, 0), &units[c_axis][first], count) / nominal_width;
    }

  velocity.resize(dimension);
  for (auto &component : velocity)
    component.assign(width(), 0);
  for (std::size_t first = 0; first < width(); first += block_size)
    for (std::size_t q = 0, count = std::min(block_size, width() - first); q < batch.size(); ++q) {
      if (width() > block_size)
        tabulate(q, first, count);
      for (std::size_t k = 0; k < dimension; ++k)
        add_scaled(&velocity[k == 0 ? c_axis : k - 1][first], batch.weights[q] * shortfalls[q],
                   row(q, k), count);
    }
  for (std::size_t axis = 0; axis < c_axis; ++axis)
    std::ranges::transform(velocity[axis], units[c_axis], velocity[axis].begin(),
                           std::multiplies());
  for (std::size_t axis = 0; axis < dimension; ++axis)
    if (const double decay = formulas.problem.noise.weight_decay;
        has_decay && decay > 0 && !formulas.problem.is_periodic(axis))
      add_scaled(velocity[axis].data(), -decay, units[axis].data(), width());
}

void Network::step(const Batch &batch, double length) {
  Columns velocity;
  find_velocity(batch, state, velocity);
  add_scaled(state, length, velocity);
}

void Network::kick(const Batch &batch) {
  Columns change;
  find_velocity(batch, state, change, false);
  add_scaled(state, 1, change);
}

void Network::noisy_step(const Batch &batch, double length, const RandomStream &random) {
  Columns velocity;
  find_velocity(batch, state, velocity);
  std::vector<double> kicks(width() * state.size());
  random.normal(gradient_count, kicks);
  for (std::size_t axis = 0; axis < state.size(); ++axis)
    add_scaled(state[axis].data(), std::sqrt(2 * formulas.problem.noise.temperature * length),
               kicks.data() + axis * width(), width());
  Columns trial = state;
  add_scaled(trial, length, velocity);
  add_scaled(state, length / 2, velocity);
  find_velocity(batch, trial, velocity);
  add_scaled(state, length / 2, velocity);
}

void Network::diffuse(const Batch &batch, double duration, double longest,
                      const RandomStream &random) {
  const std::size_t n_steps = std::ceil(duration / longest);
  for (std::size_t step = 0; step < n_steps; ++step)
    noisy_step(batch, duration / n_steps, random);
}

/// The pair of Bogacki and Shampine.
bool Network::descend(const Batch &batch, double duration, double accuracy, double max_gradients) {
  if (duration == 0 || width() == 0)
    return true;
  std::array<Columns, 4> k;
  Columns trial;
  find_velocity(batch, state, k[0]);
  if (proposed_step == 0)
    proposed_step = 0.05 / relative_size(k[0], state);
  const auto stage = [&](Columns &velocity, double step, std::initializer_list<double> shares) {
    trial = state;
    for (std::size_t i = 0; i < shares.size(); ++i)
      if (shares.begin()[i] != 0)
        add_scaled(trial, step * shares.begin()[i], k[i]);
    find_velocity(batch, trial, velocity);
  };

  for (double left = duration; left > 0;) {
    if (gradient_count > max_gradients || !(proposed_step > 1e-14 * (duration - left)))
      return false;
    const double step = left / std::max(1.0, std::ceil(left / proposed_step));
    stage(k[1], step, {0.5});
    stage(k[2], step, {0, 0.75});
    stage(k[3], step, {2.0 / 9, 1.0 / 3, 4.0 / 9});
    add_scaled(k[1], -5.0 / 6, k[0]);
    add_scaled(k[1], 4.0 / 3, k[2]);
    add_scaled(k[1], -1.5, k[3]);
    const double error = step / 12 * relative_size(k[1], trial) / accuracy;
    const double growth = 0.85 / std::cbrt(error);
    proposed_step = std::min(step * (growth > 0.2 ? growth : 0.2), 4 * proposed_step);
    if (error <= 1) {
      left -= step;
      state.swap(trial);
      k[0].swap(k[3]);
    }
  }
  return true;
}

} // namespace rhoflow
