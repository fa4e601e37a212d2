#include "solvers/sampling/potential_run.h"

#include "solvers/formula/gradient.h"
#include "solvers/formula/simd.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

constexpr std::size_t max_tasks = 64;
constexpr std::size_t min_batches = 16;
/// Samples are measured this many at a time, so that one chain gets vector instructions too.
constexpr std::size_t samples_at_once = 1024;
/// Once this many projections have been binned, ever fewer steps are, with ever larger weights.
constexpr double max_binned = 1 << 24;

std::vector<Formula> gradient_and_value(const TypedPotential &target) {
  std::vector<Formula> formulas = gradient_of(target.potential, target.dimension());
  formulas.push_back(target.potential);
  return formulas;
}

class FormulaPotential : public Potential {
public:
  explicit FormulaPotential(const PotentialFormulas &formulas)
      : formulas(formulas), arguments(formulas.target.dimension(), 0.0),
        results(arguments.size() + 1) {}

  void evaluate(const double *points, std::size_t n, double *values, double *gradients) override {
    const std::size_t dimension = arguments.size();
    for (std::size_t axis = 0; axis < dimension; ++axis) {
      arguments[axis] = points + axis * n;
      results[axis] = gradients ? gradients + axis * n : nullptr;
    }
    results[dimension] = values;
    if (!gradients)
      formulas.value(arguments, n, std::span(results).last(1));
    else if (!values)
      formulas.gradient(arguments, n, std::span(results).first(dimension));
    else
      formulas.both(arguments, n, results);
  }

private:
  const PotentialFormulas &formulas;
  std::vector<Argument> arguments;
  std::vector<double *> results;
};

std::vector<BoundedAxis> bounded_axes(const TypedPotential &target) {
  std::vector<BoundedAxis> bounded;
  for (unsigned axis = 0; axis < target.dimension(); ++axis)
    if (const Interval side = target.domain[axis];
        std::isfinite(side.lower) || std::isfinite(side.upper))
      bounded.push_back({axis, side, target.periodic[axis]});
  return bounded;
}

/// Rows for `most_traced_numbers`, spread over the whole length of as many chains as that allows.
SampleStore trace_store(const Sampler &sampler, std::uint64_t n_chains,
                        const TypedPotential &target) {
  constexpr std::uint64_t least_length = 32;
  constexpr std::uint64_t greatest_length = 8192;
  const std::uint64_t n_rows = std::clamp<std::uint64_t>(
      most_traced_numbers / (target.dimension() + target.averages.size() + 1), 1024, 16'384);
  const std::uint64_t n_traced = std::min(n_chains, n_rows / least_length);
  const std::uint64_t n_kept = sampler.n_steps - sampler.burn_in;
  const std::uint64_t stride = n_chunks(n_kept, std::min(n_rows / n_traced, greatest_length));
  return {sampler, n_traced, n_traced * (n_kept / stride), target.dimension()};
}

} // namespace

PotentialFormulas::PotentialFormulas(const TypedPotential &target)
    : target(target), gradient_then_value(gradient_and_value(target)), value(target.potential),
      gradient(std::span(gradient_then_value).first(target.dimension())), both(gradient_then_value),
      averages(formulas_of(target.averages)) {}

/// Chains that share vector instructions.
struct PotentialRun::Group {
  std::size_t first_chain;
  Chains chains;
  std::vector<ChainSums> sums; ///< For each function.
  std::span<std::vector<double>> saved_rows, preview_rows, trace_rows;
};

/// What one thread works on at a time.
struct PotentialRun::Task {
  std::vector<Group> groups;
  std::optional<Projections> projections;
  Columns recent; ///< Each function's values at the last few steps, step by step.
  std::vector<unsigned> batches;

  template <class Archive>
  void serialize(Archive &archive) {
    for (Group &group : groups)
      archive(group.chains, std::span(group.sums), group.saved_rows, group.preview_rows,
              group.trace_rows);
    if (projections)
      archive(*projections);
    archive(batches);
  }
};

PotentialRun::PotentialRun(const SamplingProblem &problem, const Sampler &sampler,
                           std::size_t sampler_index, const PotentialFormulas &formulas,
                           const StartingPoints &start, const Slices *slices)
    : saved(sampler, problem.n_chains, problem.n_saved_samples, formulas.target.dimension()),
      preview(sampler, problem.n_chains, slices ? 4096 : 32'768,
              std::min(3U, formulas.target.dimension())),
      trace(trace_store(sampler, problem.n_chains, formulas.target)), sampler_index(sampler_index),
      sampler(sampler), formulas(formulas), n_chains(problem.n_chains),
      n_slices(slices ? slices->directions.size() : 0) {
  const TypedPotential &target = formulas.target;
  const std::size_t n_functions = target.dimension() + target.averages.size() + 1;
  const std::size_t largest = target.dimension() > 32 ? 32 : 128;
  const std::size_t group_size = std::clamp<std::size_t>(simd::round_up(n_chains / 2), 16, largest);
  const std::size_t n_groups = n_chunks(n_chains, group_size);
  tasks.resize(std::min(n_groups, max_tasks));
  batches_per_task = n_chunks(min_batches, tasks.size());

  parallel_for(tasks.size(), [&](std::size_t index) {
    Task &task = tasks[index];
    task.recent.assign(n_functions, std::vector<double>(samples_at_once, 1));
    if (slices)
      task.projections.emplace(*slices, batches_per_task);
    for (std::size_t group = index; group < n_groups; group += tasks.size()) {
      const std::size_t size = std::min<std::size_t>(group_size, n_chains - group * group_size);
      task.groups.push_back(
          {group * group_size,
           Chains(std::make_unique<FormulaPotential>(formulas), bounded_axes(target), sampler,
                  problem.temperature, size, start.draw({problem.seed, 0, group}, size),
                  {problem.seed, sampler_index + 1, group}),
           std::vector(n_functions, ChainSums(size, n_chains, sampler.n_steps - sampler.burn_in)),
           saved.rows_of(group * group_size, size), preview.rows_of(group * group_size, size),
           trace.rows_of(group * group_size, size)});
    }
  });
}

PotentialRun::~PotentialRun() = default;

std::vector<Projections::Distance> PotentialRun::run(std::span<const std::uint64_t> stops,
                                                     const Projections *law, StepCounter &counter) {
  // Some tenths of a second, after which all chains are at the same step.
  const std::uint64_t stride = 16 + (1 << 24) / (n_chains * formulas.target.dimension());
  std::vector<Projections::Distance> distances;
  std::uint64_t step = 0;
  std::span<Task> all(tasks);
  Bookmark bookmark(counter.observer.journal(), "traced chains " + std::to_string(sampler_index),
                    Team::current());
  if (bookmark.recall(all, distances))
    return distances;
  bookmark.resume(step, all, distances);
  counter.add(step * n_chains / Team::current().size);
  while (step < stops.back()) {
    const std::uint64_t stop = *std::ranges::upper_bound(stops, step);
    step = std::min(stop, step + stride);
    for_own_turns(tasks.size(), [&](std::size_t index) {
      for (Group &group : tasks[index].groups)
        advance(tasks[index], group, step, counter);
    });
    if (step == stop && (law || stop == stops.back()))
      exchange_turns(all);
    if (step == stop && law)
      distances.push_back(Projections::wasserstein(projections(), *law));
    bookmark.offer(step, all, distances);
  }
  bookmark.finish(all, distances);
  return distances;
}

void PotentialRun::advance(Task &task, Group &group, std::uint64_t step, StepCounter &counter) {
  constexpr std::uint64_t samples_between_checks = 1 << 16;
  Chains &chains = group.chains;
  while (chains.n_steps_taken < step) {
    const std::uint64_t first = chains.n_steps_taken;
    const std::uint64_t last = std::min(step, first + samples_between_checks / chains.size());
    while (chains.n_steps_taken < std::min(last, sampler.burn_in))
      chains.step();
    while (chains.n_steps_taken < last) {
      // Short runs at first, so that a lone chain fills several batches of the histograms.
      const std::uint64_t n_kept = chains.n_steps_taken - sampler.burn_in;
      record(task, group,
             std::min(
                 {last - chains.n_steps_taken, samples_at_once / chains.size(), 1 + n_kept / 32}));
    }
    chains.require_finite();
    counter.add((last - first) * chains.size());
  }
}

void PotentialRun::record(Task &task, Group &group, std::size_t n_steps) {
  Chains &chains = group.chains;
  const std::size_t n = chains.size();
  const std::size_t dimension = formulas.target.dimension();
  const bool always_accepts = sampler.method == SamplingMethod::ula;
  const auto next_due = [&] {
    return std::min({saved.next_due(chains.n_steps_taken), preview.next_due(chains.n_steps_taken),
                     trace.next_due(chains.n_steps_taken)});
  };
  for (std::uint64_t step = 0, due = next_due(); step < n_steps; ++step) {
    chains.step();
    for (std::size_t axis = 0; axis < dimension; ++axis)
      std::copy_n(&chains.position[axis * n], n, &task.recent[axis][step * n]);
    if (!always_accepts)
      std::ranges::copy(chains.accepted, &task.recent.back()[step * n]);
    if (chains.n_steps_taken < due)
      continue;
    saved.offer(chains, group.first_chain);
    preview.offer(chains, group.first_chain);
    trace.offer(chains, group.first_chain);
    due = next_due();
  }

  const std::vector<Argument> arguments(task.recent.begin(), task.recent.begin() + dimension);
  std::vector<double *> averages(formulas.target.averages.size());
  for (std::size_t k = 0; k < averages.size(); ++k)
    averages[k] = task.recent[dimension + k].data();
  formulas.averages(arguments, n_steps * n, averages);
  for (std::size_t k = 0; k + always_accepts < group.sums.size(); ++k)
    group.sums[k].add(std::span(task.recent[k]).first(n_steps * n));
  if (task.projections)
    bin(task, group, n_steps);
}

void PotentialRun::bin(Task &task, const Group &group, std::size_t n_steps) const {
  const std::size_t n = group.chains.size();
  const std::uint64_t n_kept = group.chains.n_steps_taken - sampler.burn_in;
  const std::uint64_t stride = std::ceil(1.0 * n_kept * n_chains * n_slices / max_binned);
  // Batches are sets of chains. Too few chains move on to other batches as they grow.
  const std::size_t turn = n_chains < min_batches ? n * std::lround(32 * std::log(n_kept)) : 0;
  const std::size_t n_samples = stride == 1 ? n_steps * n : n;
  if (task.batches.size() != n_samples || n_chains < min_batches || n % batches_per_task != 0) {
    task.batches.resize(n_samples);
    for (std::size_t i = 0; i < n_samples; ++i)
      task.batches[i] = i < n ? (i + turn) % batches_per_task : task.batches[i - n];
  }

  std::array<const double *, 3> rows{};
  const std::span coordinates(rows.data(), formulas.target.dimension());
  const std::size_t first = stride - 1 - (n_kept - n_steps) % stride;
  for (std::size_t step = first; step < n_steps; step += stride == 1 ? n_steps : stride) {
    for (std::size_t axis = 0; axis < coordinates.size(); ++axis)
      coordinates[axis] = &task.recent[axis][step * n];
    task.projections->add(coordinates, task.batches, stride);
  }
}

std::vector<const Projections *> PotentialRun::projections() const {
  std::vector<const Projections *> parts(tasks.size());
  std::ranges::transform(tasks, parts.begin(), [](const Task &task) { return &*task.projections; });
  return parts;
}

ChainSummary PotentialRun::summary(std::size_t function) const {
  std::vector<const ChainSums *> parts;
  for (const Task &task : tasks)
    for (const Group &group : task.groups)
      parts.push_back(&group.sums[function]);
  return ChainSummary(parts);
}

std::vector<double> PotentialRun::step_sizes() const {
  std::vector<double> sizes;
  for (const Task &task : tasks)
    for (const Group &group : task.groups)
      sizes.push_back(group.chains.step_size);
  return sizes;
}

} // namespace rhoflow
