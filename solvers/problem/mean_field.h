#pragma once

#include "solvers/problem/common.h"

#include <variant>

namespace rhoflow {

/// The target f and the law mu of the inputs, as formulas in the inputs.
struct TargetFunction {
  Formula target;
  Formula density = 1; ///< Not normalised.
  Box box;
};

/// Equally likely examples.
struct DataSet {
  Columns inputs;
  std::vector<double> targets;
};

struct TrainingNoise {
  double weight_decay = 0; ///< It leaves periodic variables alone.
  double temperature = 0;

  bool is_present() const { return weight_decay > 0 || temperature > 0; }
};

/// Stochastic gradient descent, whose limit is Dean's equation, MF (72).
struct MiniBatches {
  double learning_rate = 0;
  std::uint64_t size = 1;
  std::uint64_t n_replicas = 1;
  bool has_discrete_particles = false; ///< They take the steps MF (54), and not the SDE (65).

  double theta() const { return learning_rate / size; }
};

/// What to find out about the scatter of finite networks, MF (42).
struct Fluctuations {
  bool from_start = false;
  bool from_sgd = false;
  bool has_poisson_width = false;
  bool is_direct = false; ///< Integrate on the product space, rather than by adjoints.
  double tolerance = 0.01;
  std::uint64_t pictured_width = 100;

  bool are_wanted() const { return from_start || from_sgd; }
};

enum class MeanFieldScheme { automatic, dg, characteristics };

/// Training of f(x) = mean of c phi(x, y) over units z = (y, c), in the limit of many units.
struct MeanFieldProblem {
  std::vector<std::string> variables; ///< The names of y, then of c.
  Box domain;                         ///< Bounded exactly along the periodic variables.
  Formula initial_density;            ///< In z; not normalised.

  std::vector<std::string> inputs;
  Formula unit; ///< In y, then x.
  std::variant<TargetFunction, DataSet> task;
  TrainingNoise noise;
  std::optional<MiniBatches> batches;

  std::vector<double> output_times; ///< The finite ones.
  bool wants_stationary_state = false;
  Fluctuations fluctuations;
  Observables observables; ///< Averages are in z; probes are inputs.
  Tolerance tolerance{1e-4};

  MeanFieldScheme scheme = MeanFieldScheme::automatic;
  Discretization discretization;
  ParticleSettings particles;
  std::optional<std::uint64_t> width;

  unsigned dimension() const { return variables.size(); }
  unsigned n_unit_parameters() const { return dimension() - 1; }
  bool is_periodic(unsigned axis) const { return domain[axis].is_bounded(); }

  /// A formula whose first variables are y, repeated along the periodic ones.
  Formula periodically_continued(const Formula &formula) const {
    std::vector<Formula> wrapped;
    for (unsigned axis = 0; axis < n_unit_parameters(); ++axis) {
      const Formula y = Formula::variable(axis);
      const auto [start, end] = domain[axis];
      wrapped.push_back(
          is_periodic(axis) ? start + Formula::apply(Operation::mod, {y - start, end - start}) : y);
    }
    return formula.substitute(wrapped);
  }

  /// The reported quantities, in the order in which every scheme lists their values.
  std::vector<std::string> quantities() const {
    std::vector<std::string> names{"mass", "loss"};
    for (const Average &average : observables.averages)
      names.push_back(average.name);
    for (std::size_t k = 1; k <= observables.probes.size(); ++k)
      names.push_back("output_" + std::to_string(k));
    if (noise.temperature > 0)
      names.emplace_back("free_energy");
    return names;
  }

  /// A reported entry of the covariance of the averages and then the outputs at the probes.
  struct CovarianceEntry {
    std::string name;
    std::size_t row;
    std::size_t column;
  };

  std::vector<CovarianceEntry> covariance_entries(bool of_sgd) const {
    const std::string prefix = of_sgd ? "sgd_variance_" : "variance_";
    const std::size_t first = observables.averages.size();
    std::vector<CovarianceEntry> entries;
    entries.reserve(first + observables.probes.size());
    for (std::size_t k = 0; k < first + observables.probes.size(); ++k)
      entries.push_back(
          {prefix + (k < first ? observables.averages[k].name : std::to_string(k - first + 1)), k,
           k});
    for (std::size_t j = 1; j <= observables.probes.size() && !of_sgd; ++j)
      for (std::size_t k = j + 1; k <= observables.probes.size(); ++k)
        entries.push_back({"covariance_" + std::to_string(j) + "_" + std::to_string(k),
                           first + j - 1, first + k - 1});
    return entries;
  }

  /// The output times that get pictures: all of them, or 101 spread among them.
  std::vector<double> frame_times() const {
    const std::size_t n = std::min<std::size_t>(output_times.size(), 101);
    std::vector<double> times(output_times.end() - n, output_times.end());
    for (std::size_t i = 0; i + 1 < n; ++i)
      times[i] = output_times[i * (output_times.size() - 1) / (n - 1)];
    return times;
  }
};

} // namespace rhoflow
