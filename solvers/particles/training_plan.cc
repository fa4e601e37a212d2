#include "solvers/particles/training_plan.h"

#include <boost/math/distributions/poisson.hpp>

#include <utility>

namespace rhoflow {
namespace {

/// In additions of the formula evaluator: about three seconds of one core.
constexpr double budget = 1.6e10;
constexpr std::size_t least_count = 16;
constexpr std::size_t least_width = 128;
constexpr std::size_t most_width = 4096;
constexpr std::size_t sgd_batch_size = 8;

/// Doubles the batch until half of it finds the loss of a tiny, rough network well.
std::size_t choose_batch_size(const NetworkSource &source) {
  const std::size_t most = source.problem.inputs.size() == 1 ? 256 : 512;
  NetworkGroup tiny{1, 4, 8};
  std::size_t size = 32;
  for (; size < most && !source.batches.is_exact(size); size *= 2) {
    double error = 0;
    for (std::size_t i = 0; i < tiny.count; ++i) {
      const auto loss = [&](std::size_t n) {
        tiny.batch_size = n;
        return source.untrained(tiny, i).observe(source.examples_for(tiny, i))[1];
      };
      error += std::abs(loss(size / 2) / loss(2 * size) - 1) / tiny.count;
    }
    if (error < 2e-3 && !source.batches.is_exact(most))
      break;
  }
  return size;
}

/// Fills in whichever of the count and the width the user left open.
void share_out(const MeanFieldProblem &problem, double n_units, std::size_t usual_count,
               NetworkGroup &group) {
  const auto share = [&](double among, std::size_t least, std::size_t most) {
    return static_cast<std::size_t>(std::clamp<double>(n_units / among, least, most));
  };
  group.width = problem.width.value_or(
      share(problem.particles.count.value_or(usual_count), least_width, most_width) / 32 * 32);
  group.count = problem.particles.count.value_or(share(group.width, least_count, usual_count));
}

bool needs_path_pairs(const MeanFieldProblem &problem) {
  return problem.batches &&
         (problem.batches->n_replicas > 1 || problem.batches->has_discrete_particles);
}

/// The examples that a learning rate adds to the training of one network, up to `time`.
double batch_examples(const NetworkSource &source, std::size_t n_examples, double time) {
  const auto &batches = source.problem.batches;
  if (!batches)
    return 0;
  const SharedNoise &noise = *source.shared_noise;
  return batches->has_discrete_particles
             ? time / batches->learning_rate * (batches->size + 10)
             : noise.first_from(time) * (noise.n_examples + 4.0 * n_examples);
}

} // namespace

NetworkSource::NetworkSource(const MeanFieldProblem &problem)
    : problem(problem), formulas(problem), batches(problem),
      starts(problem.initial_density, problem.domain) {
  if (problem.batches && !problem.output_times.empty())
    shared_noise.emplace(problem);
}

RandomStream NetworkSource::stream(const NetworkGroup &group, std::size_t index,
                                   std::uint64_t purpose) const {
  return {problem.particles.seed, index, n_purposes * group.id + purpose};
}

Network NetworkSource::untrained(const NetworkGroup &group, std::size_t index,
                                 bool has_poisson_width) const {
  std::size_t n_units = group.width;
  if (has_poisson_width) {
    using namespace boost::math::policies;
    double share = 0;
    stream(group, index, width).uniform(0, {&share, 1});
    n_units = quantile(
        boost::math::poisson_distribution<double, policy<discrete_quantile<integer_round_up>>>(
            group.width),
        share);
  }
  return {formulas, starts.draw(stream(group, index, start), n_units),
          static_cast<double>(group.width)};
}

Batch NetworkSource::examples_for(const NetworkGroup &group, std::size_t index) const {
  return batches.spread(stream(group, index, examples), group.batch_size);
}

/// One small network shows what each output time costs, and how long a step may be.
TrainingPlan::TrainingPlan(const NetworkSource &source) {
  const MeanFieldProblem &problem = source.problem;
  const NetworkGroup scout{0, 1, least_width, choose_batch_size(source)};
  has_all_examples = source.batches.is_exact(scout.batch_size);
  const Batch batch = source.examples_for(scout, 0);
  const double example_cost = source.formulas.unit_and_gradient.cost() + 3;
  // Fixed steps are about a third as long as the scout's.
  const double gradient_cost =
      (batch.size() * example_cost + 60) * (problem.noise.temperature > 0 ? 3 : 1);
  const double output_cost =
      (batch.size() + problem.observables.probes.size()) * source.formulas.unit.cost();
  const bool is_fixed = problem.particles.count && problem.width;
  const double affordable = is_fixed ? infinity
                                     : budget / problem.particles.count.value_or(least_count) /
                                           problem.width.value_or(least_width);

  Network network = source.untrained(scout, 0);
  double cost_per_unit = 1;
  double now = 0;
  double time_per_gradient = infinity;
  for (; n_times < problem.output_times.size(); ++n_times) {
    const double end = problem.output_times[n_times];
    // Batches may take as long again as the budget.
    const double other_cost =
        (n_times + 1) * output_cost + batch_examples(source, batch.size(), end) * example_cost *
                                          (needs_path_pairs(problem) ? 1 : 0.5);
    const double spare = affordable - other_cost;
    if (spare < 0 || !network.descend(batch, end - now, scout.accuracy, spare / gradient_cost))
      break;
    now = end;
    cost_per_unit = network.n_gradients() * gradient_cost + other_cost;
    time_per_gradient = now > 0 ? now / network.n_gradients() : infinity;
  }

  descent = {2, 0, 0, scout.batch_size, scout.accuracy, time_per_gradient / 1.5};
  share_out(problem, budget / 1.2 / cost_per_unit, problem.fluctuations.from_start ? 256 : 32,
            descent);
  if (problem.batches)
    descent.learning_rate = problem.batches->learning_rate;
  if (needs_path_pairs(problem)) {
    path_pairs = descent;
    path_pairs.id = 6;
    path_pairs.count = std::max(descent.count, 2 * least_count);
    path_pairs.width =
        std::max<std::size_t>(descent.width * descent.count / (2 * path_pairs.count), 1);
  }
  // A shortened step has less noise than theta says, so there are many steps to each output time.
  const double first_time = now > 0 ? *std::ranges::upper_bound(problem.output_times, 0.0) : 1;
  sgd = {4, 0,
         0, sgd_batch_size,
         0, std::min(time_per_gradient / 3, std::max(first_time / 25, time_per_gradient / 30))};
  share_out(problem, budget / (1 + 2.3 * now / sgd.step * (sgd_batch_size * example_cost + 60)),
            256, sgd);
}

NetworkGroup TrainingPlan::rougher(const NetworkGroup &group) const {
  const bool keeps_batch = has_all_examples || group.id == sgd.id;
  return {group.id + 1,
          std::max(group.count, least_count),
          std::max<std::size_t>(group.width / 4, 1),
          keeps_batch ? group.batch_size : group.batch_size / 2,
          4 * group.accuracy,
          2.5 * group.step,
          2.5 * group.learning_rate};
}

} // namespace rhoflow
