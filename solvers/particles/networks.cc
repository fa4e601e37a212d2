#include "solvers/particles/networks.h"

#include "solvers/numerics/parallel.h"
#include "solvers/particles/network.h"

#include <fmt/core.h>

#include <atomic>
#include <utility>

namespace rhoflow {
namespace {

/// The default budget, in additions of the formula evaluator: about three seconds of one core.
constexpr double budget = 1.6e10;
constexpr std::size_t usual_count = 32;
constexpr std::size_t least_count = 16;
constexpr std::size_t least_width = 128;
constexpr std::size_t most_width = 4096;
constexpr std::size_t most_pictured_units = 10'000;

/// Networks that are trained alike.
struct Group {
  std::uint64_t id;
  std::size_t count;
  std::size_t width;
  std::size_t batch_size;
  double accuracy;
};

/// One network's quantities at each output time that it reached.
using Record = std::vector<std::vector<double>>;

struct Statistics {
  double mean = 0;
  double variance = 0;
};

Statistics statistics(const std::vector<Record> &records, std::size_t time, std::size_t quantity) {
  Statistics result;
  for (const Record &record : records)
    result.mean += record[time][quantity];
  result.mean /= records.size();
  for (const Record &record : records)
    result.variance += std::pow(record[time][quantity] - result.mean, 2);
  result.variance /= std::max<std::size_t>(records.size() - 1, 1);
  return result;
}

class Trainer {
public:
  Trainer(const MeanFieldProblem &problem, Observer &observer)
      : problem(problem), observer(observer), formulas(problem), batches(problem),
        starts(problem.initial_density, problem.domain) {
    group = {1, usual_count, least_width, choose_batch_size(), 1e-4};
    fit_to_budget();
  }

  Results run() {
    if (n_times < problem.output_times.size())
      observer.note(
          fmt::format("The cross-check skips t = {:g} and later, which it cannot reach in "
                      "a few seconds; set Particles/Count and Particles/Width to go on.",
                      problem.output_times[n_times]));
    if (n_times == 0)
      return {};
    observer.note(fmt::format("Cross-check: {} networks of width {}", group.count, group.width));

    // A rougher group has about three times our bias, whatever its source.
    const Group rough{2, std::max(group.count, least_count),
                      std::max<std::size_t>(group.width / 4, 1),
                      batches.is_exact(group.batch_size) ? group.batch_size : group.batch_size / 2,
                      4 * group.accuracy};
    n_records = group.count + rough.count;
    const std::vector<Record> rough_records = train_all(rough);
    const std::vector<Record> records = train_all(group);
    for (const auto *list : {&records, &rough_records})
      for (const Record &record : *list)
        n_times = std::min(n_times, record.size());

    Results results;
    const auto names = problem.quantities();
    for (std::size_t i = 0; i < n_times; ++i)
      for (std::size_t k = 0; k < names.size(); ++k) {
        const Statistics own = statistics(records, i, k);
        const Statistics other = statistics(rough_records, i, k);
        // A few networks cannot tell their own scatter.
        const double borrowed =
            group.count < least_count ? other.variance * rough.width / group.width : 0;
        const double sampling = std::sqrt(std::max(own.variance, borrowed) / group.count);
        results.estimates.push_back({names[k], problem.output_times[i], own.mean,
                                     std::hypot(sampling, (other.mean - own.mean) / 2)});
      }
    for (const Frame &frame : frames)
      observer.frame("particles", frame);
    return results;
  }

private:
  RandomStream stream(const Group &of, std::size_t index, std::uint64_t purpose) const {
    return {problem.particles.seed, index, 2 * of.id + purpose};
  }

  Network untrained(const Group &of, std::size_t index) const {
    return {formulas, starts.draw(stream(of, index, 0), of.width), static_cast<double>(of.width)};
  }

  /// Doubles the batch until half of it finds the loss of a tiny, rough network well.
  std::size_t choose_batch_size() const {
    const std::size_t most = problem.inputs.size() == 1 ? 256 : 512;
    const Group tiny{3, 4, 8, 0, 0};
    std::size_t size = 32;
    for (; size < most && !batches.is_exact(size); size *= 2) {
      double error = 0;
      for (std::size_t i = 0; i < tiny.count; ++i) {
        const auto loss = [&](std::size_t n) {
          return untrained(tiny, i).observe(batches.spread(stream(tiny, i, 1), n))[1];
        };
        error += std::abs(loss(size / 2) / loss(2 * size) - 1) / tiny.count;
      }
      if (error < 2e-3 && !batches.is_exact(most))
        break;
    }
    return size;
  }

  /// One small network shows what each output time costs.
  void fit_to_budget() {
    const Group scout{0, 1, least_width, group.batch_size, group.accuracy};
    const Batch batch = batches.spread(stream(scout, 0, 1), scout.batch_size);
    const double gradient_cost = batch.size() * (formulas.unit_and_gradient.cost() + 3) + 60;
    const double output_cost =
        (batch.size() + problem.observables.probes.size()) * formulas.unit.cost();
    const double least_units =
        problem.particles.count.value_or(least_count) * problem.width.value_or(least_width);
    const double affordable =
        problem.particles.count && problem.width ? infinity : budget / least_units;

    Network network = untrained(scout, 0);
    double cost_per_unit = 1;
    for (double now = 0; std::isfinite(affordable) && n_times < problem.output_times.size();
         ++n_times) {
      const double end = problem.output_times[n_times];
      const double spare = affordable - (n_times + 1) * output_cost;
      if (spare < 0 || !network.descend(batch, end - std::exchange(now, end), scout.accuracy,
                                        spare / gradient_cost))
        break;
      cost_per_unit = network.n_gradients() * gradient_cost + (n_times + 1) * output_cost;
    }
    if (std::isinf(affordable))
      n_times = problem.output_times.size();

    const double n_units = budget / 1.2 / cost_per_unit;
    const auto share = [&](double among, std::size_t least, std::size_t most) {
      return static_cast<std::size_t>(std::clamp<double>(n_units / among, least, most));
    };
    group.width = problem.width.value_or(
        share(problem.particles.count.value_or(usual_count), least_width, most_width) / 32 * 32);
    group.count = problem.particles.count.value_or(share(group.width, least_count, usual_count));
  }

  Record train(const Group &of, std::size_t index) {
    Network network = untrained(of, index);
    const Batch batch = batches.spread(stream(of, index, 1), of.batch_size);
    const bool is_pictured = of.id == group.id && index == 0 && observer.wants_frames();
    const auto frame_times = problem.frame_times();
    Record record;
    double now = 0;
    for (const double end : std::span(problem.output_times).first(n_times)) {
      if (!network.descend(batch, end - std::exchange(now, end), of.accuracy))
        break;
      record.push_back(network.observe(batch));
      if (is_pictured && std::ranges::binary_search(frame_times, end))
        frames.push_back(picture(network, end));
    }
    observer.progress("Training networks", 1.0 * ++n_records_done / n_records);
    return record;
  }

  Frame picture(const Network &network, double time) const {
    Columns points = network.units();
    for (unsigned axis = 0; axis < points.size(); ++axis) {
      points[axis].resize(std::min(network.width(), most_pictured_units));
      const Interval period = problem.domain[axis];
      for (double &y : points[axis])
        if (problem.is_periodic(axis))
          y = period.lower + compute(Operation::mod, y - period.lower, period.width());
    }
    const Field weight{problem.variables.back(), {points.back()}};
    return {time, PointCloud{std::move(points)}, {weight}};
  }

  std::vector<Record> train_all(const Group &of) {
    std::vector<Record> records(of.count);
    parallel_for(of.count, [&](std::size_t index) { records[index] = train(of, index); });
    return records;
  }

  const MeanFieldProblem &problem;
  Observer &observer;
  NetworkFormulas formulas;
  BatchSource batches;
  DensitySampler starts;

  Group group{};
  std::size_t n_times = 0;
  std::size_t n_records = 0;
  std::atomic<std::size_t> n_records_done = 0;
  std::vector<Frame> frames;
};

} // namespace

Results train_networks(const MeanFieldProblem &problem, Observer &observer) {
  const PhaseTimer timer(observer, "cross-check");
  return Trainer(problem, observer).run();
}

} // namespace rhoflow
