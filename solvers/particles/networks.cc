#include "solvers/particles/networks.h"

#include "solvers/formula/phrases.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/network_sight.h"
#include "solvers/particles/training_rule.h"

#include <atomic>
#include <format>
#include <set>
#include <utility>

namespace rhoflow {
namespace {

constexpr std::size_t most_pictured_units = 10'000;
/// Fewer networks cannot tell their own scatter.
constexpr std::size_t enough_networks = 16;

/// One network's quantities at each output time that it reached.
struct Record {
  std::vector<std::vector<double>> values;
  std::vector<Columns> pictured_units; ///< At the frame times, for one of the networks.
  std::vector<UnitSpread> spreads;     ///< At each time, in plain descent.

  const std::vector<double> &operator[](std::size_t time) const { return values[time]; }
  template <class Archive>
  void serialize(Archive &archive) {
    archive(values, pictured_units, spreads);
  }
};

struct Sample {
  double mean = 0;
  double variance = 0;
};

template <class Term>
Sample sample_of(const std::vector<Record> &records, const Term &term) {
  Sample sample;
  for (const Record &record : records)
    sample.mean += term(record);
  sample.mean /= records.size();
  for (const Record &record : records)
    sample.variance += std::pow(term(record) - sample.mean, 2);
  sample.variance /= std::max<std::size_t>(records.size() - 1, 1);
  return sample;
}

struct TrainedGroup {
  NetworkGroup group;
  std::vector<Record> records;

  Sample quantity(std::size_t time, std::size_t k) const {
    return sample_of(records, [&](const Record &record) { return record[time][k]; });
  }

  /// n times the covariance of two quantities.
  Sample scaled_covariance(std::size_t time, std::size_t j, std::size_t k) const {
    const double mean_j = quantity(time, j).mean;
    const double mean_k = quantity(time, k).mean;
    const double scale = group.width * (group.count / (group.count - 1.0));
    return sample_of(records, [&](const Record &record) {
      return scale * (record[time][j] - mean_j) * (record[time][k] - mean_k);
    });
  }
};

/// The standard error, combined with the bias that the rougher group suggests.
Estimate estimate(std::string name, double time, std::size_t count, Sample own,
                  const Sample &rough) {
  return {std::move(name), time, own.mean,
          std::hypot(std::sqrt(own.variance / count), (rough.mean - own.mean) / 2)};
}

class Trainer {
public:
  Trainer(const MeanFieldProblem &problem, Observer &observer)
      : problem(problem), observer(observer), source(problem), plan(source) {}

  Results run() {
    if (plan.n_times < problem.output_times.size())
      observer.note(
          std::format("The cross-check skips t = {:g} and later, which it cannot reach in "
                      "a few seconds; set Particles/Count and Particles/Width to go on.",
                      problem.output_times[plan.n_times]));
    if (plan.n_times == 0)
      return {};
    if (!examples_show_task(source, plan.descent)) {
      observer.note("The cross-check is skipped: the target or the input density has a feature "
                    "that is too narrow for the networks' examples.");
      return {};
    }
    observer.note(std::format("Cross-check: {} networks of width {}", plan.descent.count,
                              plan.descent.width));
    const std::size_t n_planned = plan.n_times;
    check_descent();
    if (plan.path_pairs.count > 0)
      check_paths();
    if (problem.batches && plan.n_times < n_planned)
      observer.note(std::format("The networks blow up before t = {:g}, at this learning rate or at "
                                "the larger one that measures its bias.",
                                problem.output_times[plan.n_times]));
    if (problem.fluctuations.from_sgd && plan.sgd.count >= enough_networks)
      check_sgd();
    drop_unseen_averages();
    return results;
  }

private:
  using Method = Record (Trainer::*)(const NetworkGroup &, std::size_t);

  TrainedGroup train_all(const NetworkGroup &group, Method method) {
    TrainedGroup trained{group, std::vector<Record>(group.count)};
    const std::string task = std::format("Training networks of width {}", group.width);
    std::atomic<std::size_t> n_done = 0;
    const double n_own = n_chunks(group.count, Team::current().size);
    deal_out(observer.journal(), std::format("network group {}", group.id),
             std::span(trained.records), [&](std::size_t index, Bookmark &) {
               trained.records[index] = (this->*method)(group, index);
               observer.progress(task, ++n_done / n_own);
             });
    for (const Record &record : trained.records)
      plan.n_times = std::min(plan.n_times, record.values.size());
    return trained;
  }

  /// Of an average that too few units take part in, no result has a known error.
  void drop_unseen_averages() {
    std::set<std::string> skipped;
    std::set<std::pair<double, std::string>> dropped;
    for (const auto &[time, name] : unseen_averages) {
      skipped.insert(name);
      for (const char *prefix :
           {"", "variance_", "sgd_variance_", "replica_mean_", "replica_spread_"})
        dropped.emplace(time, prefix + name);
    }
    std::erase_if(results.estimates, [&](const Estimate &estimate) {
      return dropped.contains({estimate.time, estimate.quantity});
    });
    if (!skipped.empty())
      observer.note(std::format("The cross-check skips {} where too few units take part.",
                                joined(skipped, ", ")));
  }

  void check_descent() {
    const TrainedGroup rough = train_all(plan.rougher(plan.descent), &Trainer::descend);
    const TrainedGroup own = train_all(plan.descent, &Trainer::descend);
    const auto frame_times = problem.frame_times();
    for (std::size_t i = 0; const Columns &units : own.records[0].pictured_units)
      observer.frame(
          "particles",
          {frame_times[i++], PointCloud{units}, {{problem.variables.back(), {units.back()}}}});
    const std::size_t count = own.group.count;
    const auto names = problem.quantities();
    for (std::size_t i = 0; i < plan.n_times; ++i) {
      const double time = problem.output_times[i];
      UnitSpread spread = own.records[0].spreads[i];
      for (std::size_t index = 1; index < count; ++index)
        spread.merge(own.records[index].spreads[i]);
      for (std::size_t k = 0; k < problem.observables.averages.size(); ++k)
        if (!units_show_average(problem, k, spread))
          unseen_averages.emplace_back(time, names[2 + k]);
      for (std::size_t k = 0; k < own.records[0][i].size(); ++k) {
        Sample sample = own.quantity(i, k);
        const Sample other = rough.quantity(i, k);
        if (count < enough_networks)
          sample.variance =
              std::max(sample.variance, other.variance * rough.group.width / own.group.width);
        results.estimates.push_back(estimate(names[k], time, count, sample, other));
      }
      if (problem.fluctuations.from_start && !problem.batches && count >= enough_networks)
        for (const auto &[name, row, column] : problem.covariance_entries(false)) {
          Sample sample = own.scaled_covariance(i, 2 + row, 2 + column);
          // A sample that happens to be narrow understates its own error too.
          const Sample other = rough.scaled_covariance(i, 2 + row, 2 + column);
          sample.variance = std::max(sample.variance, (sample.variance + other.variance) / 2);
          results.estimates.push_back(estimate(name, time, count, sample, other));
        }
    }
  }

  /// The mean and the spread over the paths of the noise.
  void check_paths() {
    const TrainedGroup rough = train_all(plan.rougher(plan.path_pairs), &Trainer::path_pair);
    const TrainedGroup own = train_all(plan.path_pairs, &Trainer::path_pair);
    const auto names = problem.quantities();
    const std::size_t count = own.group.count;
    for (std::size_t i = 0; i < plan.n_times; ++i)
      for (std::size_t k = 1; k < names.size(); ++k) {
        const double time = problem.output_times[i];
        const double spread = std::sqrt(own.quantity(i, names.size() + k).mean);
        const double rough_spread = std::sqrt(rough.quantity(i, names.size() + k).mean);
        const double cautious = std::max(spread, rough_spread);
        // True batches know nothing of the solver's path, which is one draw from this spread.
        if (problem.batches->has_discrete_particles) {
          double &error = results.estimates[i * names.size() + k].error;
          error = std::hypot(error, cautious);
        }
        if (problem.batches->n_replicas == 1)
          continue;
        results.estimates.push_back(estimate("replica_mean_" + names[k], time, count,
                                             own.quantity(i, k), rough.quantity(i, k)));
        results.estimates.push_back(estimate("replica_spread_" + names[k], time, count,
                                             {spread, cautious * cautious / 2}, {rough_spread}));
      }
  }

  /// No two runs share it, and it is none of the solver's.
  static std::uint64_t own_path(const NetworkGroup &group, std::size_t run) {
    return (group.id << 32U) + run;
  }

  /// Two runs from one start, on different paths. Records their means, then half their squared
  /// differences.
  Record path_pair(const NetworkGroup &group, std::size_t index) {
    std::array networks{source.untrained(group, index), source.untrained(group, index)};
    std::array rules{TrainingRule(source, group, index, own_path(group, 2 * index)),
                     TrainingRule(source, group, index, own_path(group, 2 * index + 1))};
    const Batch &batch = rules[0].examples;
    Record record;
    double now = 0;
    for (const double end : std::span(problem.output_times).first(plan.n_times)) {
      const Interval span{std::exchange(now, end), end};
      for (const std::size_t run : {0, 1})
        if (!rules[run].train(networks[run], span))
          return record;
      auto &values = record.values.emplace_back(networks[0].observe(batch));
      const auto others = networks[1].observe(batch);
      values.resize(2 * others.size());
      for (std::size_t k = 0; k < others.size(); ++k) {
        values[others.size() + k] = std::pow(values[k] - others[k], 2) / 2;
        values[k] = (values[k] + others[k]) / 2;
      }
    }
    return record;
  }

  void check_sgd() {
    observer.note(
        std::format("Cross-check of SGD: {} pairs of width {}, batches of {}, steps up to {:.2g}",
                    plan.sgd.count, plan.sgd.width, plan.sgd.batch_size, plan.sgd.step));
    const TrainedGroup rough = train_all(plan.rougher(plan.sgd), &Trainer::sgd_pair);
    const TrainedGroup own = train_all(plan.sgd, &Trainer::sgd_pair);
    for (std::size_t i = 0; i < plan.n_times; ++i)
      for (const auto &[name, row, column] : problem.covariance_entries(true))
        if (problem.output_times[i] > 0)
          results.estimates.push_back(estimate(name, problem.output_times[i], own.group.count,
                                               own.quantity(i, 2 + row),
                                               rough.quantity(i, 2 + row)));
  }

  Record descend(const NetworkGroup &group, std::size_t index) {
    Network network = source.untrained(group, index, problem.fluctuations.has_poisson_width);
    const bool has_own_path = problem.batches && problem.batches->has_discrete_particles;
    TrainingRule rule(source, group, index, has_own_path ? own_path(group, index) : 0);
    const bool is_pictured = group.id == plan.descent.id && index == 0 && observer.wants_frames();
    const auto frame_times = problem.frame_times();
    Record record;
    double now = 0;
    for (const double end : std::span(problem.output_times).first(plan.n_times)) {
      if (!rule.train(network, {std::exchange(now, end), end}))
        break;
      record.values.push_back(network.observe(rule.examples));
      record.spreads.push_back(spread_of_units(source.formulas, network.units()));
      if (is_pictured && std::ranges::binary_search(frame_times, end))
        record.pictured_units.push_back(pictured_units(network));
    }
    return record;
  }

  /// Two runs from one start differ only by their batches. Records half their squared difference,
  /// over theta = step / batch size.
  Record sgd_pair(const NetworkGroup &group, std::size_t index) {
    std::array networks{source.untrained(group, index), source.untrained(group, index)};
    RandomStream draws = source.stream(group, index, NetworkSource::first_sgd_run);
    const std::size_t chunk = 256 * group.batch_size;
    Batch pool;
    std::size_t n_used = 0;
    const auto next_batch = [&] {
      if (n_used == pool.size()) {
        draws.substream += std::uint64_t{1} << 32U;
        pool = source.batches.independent(draws, chunk);
        n_used = 0;
      }
      const auto part = [&](const std::vector<double> &all) {
        return std::vector(all.begin() + n_used, all.begin() + n_used + group.batch_size);
      };
      Batch batch{Columns(pool.inputs.size()), part(pool.targets),
                  std::vector(group.batch_size, 1.0 / group.batch_size)};
      std::ranges::transform(pool.inputs, batch.inputs.begin(), part);
      n_used += group.batch_size;
      return batch;
    };

    Record record;
    double now = 0;
    for (const double end : std::span(problem.output_times).first(plan.n_times)) {
      // All steps are equal, but for a shorter one that ends on the output time.
      for (; now < end; now = std::min(end, now + group.step))
        for (Network &network : networks) {
          const double length = std::min(group.step, end - now);
          if (problem.noise.temperature > 0)
            network.noisy_step(next_batch(), length,
                               source.stream(group, index, NetworkSource::noise));
          else
            network.step(next_batch(), length);
        }
      auto values = networks[0].observe({});
      const auto others = networks[1].observe({});
      for (std::size_t k = 0; k < values.size(); ++k)
        values[k] =
            std::pow(values[k] - others[k], 2) / 2 * group.batch_size / std::min(group.step, end);
      record.values.push_back(std::move(values));
    }
    return record;
  }

  Columns pictured_units(const Network &network) const {
    Columns points = network.units();
    for (unsigned axis = 0; axis < points.size(); ++axis) {
      points[axis].resize(std::min(network.width(), most_pictured_units));
      const Interval period = problem.domain[axis];
      for (double &y : points[axis])
        if (problem.is_periodic(axis))
          y = period.lower + compute(Operation::mod, y - period.lower, period.width());
    }
    return points;
  }

  const MeanFieldProblem &problem;
  Observer &observer;
  NetworkSource source;
  TrainingPlan plan;
  Results results;
  std::vector<std::pair<double, std::string>> unseen_averages; ///< Times and names.
};

} // namespace

Results train_networks(const MeanFieldProblem &problem, Observer &observer) {
  const PhaseTimer timer(observer, "cross-check");
  return Trainer(problem, observer).run();
}

} // namespace rhoflow
