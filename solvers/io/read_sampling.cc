#include "solvers/io/read_sampling.h"

#include "solvers/formula/evaluator.h"
#include "solvers/io/csv_reader.h"
#include "solvers/io/examples_reader.h"
#include "solvers/io/input_columns.h"
#include "solvers/io/text.h"
#include "solvers/io/values.h"

#include <format>
#include <ranges>
#include <utility>

namespace rhoflow {
namespace {

constexpr std::size_t max_samplers = 64;
constexpr std::uint64_t max_steps = 1'000'000'000'000;
constexpr std::uint64_t min_kept_steps = 4;
constexpr std::uint64_t min_tuning_steps = 100;
/// Numbers held for all chains together, and numbers saved.
constexpr double max_state = 3e7;

TypedPotential read_potential(const Values &values) {
  for (const Key *key : {&keys::test_file, &keys::regression_target, &keys::hidden_layers,
                         &keys::prior_precision, &keys::standardize_regression})
    values.forbid(*key, "this key needs a Training file");
  TypedPotential target;
  target.variables = values.names(keys::variables);
  target.domain = values.box(keys::lower_corner, keys::upper_corner, target.variables);
  target.periodic = values.subset(keys::periodic, target.variables);
  target.potential = values.formula(keys::potential, target.variables);
  if (values.has(keys::initial_point)) {
    values.forbid(keys::initial_formula, "give a Formula or a Point, not both");
    target.start = values.point(keys::initial_point, target.dimension());
  } else if (values.has(keys::initial_formula))
    target.start = values.formula(keys::initial_formula, target.variables);

  const auto *const point = std::get_if<Point>(&target.start);
  for (unsigned axis = 0; axis < target.dimension(); ++axis) {
    const std::string &name = target.variables[axis];
    if (target.periodic[axis] && !target.domain[axis].is_bounded())
      throw InputError(keys::periodic, std::format("{} needs finite corners", name));
    if (point && !(std::isfinite((*point)[axis]) && target.domain[axis].contains((*point)[axis])))
      throw InputError(keys::initial_point,
                       std::format("{} = {:g} is outside the domain", name, (*point)[axis]));
  }
  target.averages = values
                        .observables(target.variables, 0,
                                     {"wasserstein", "acceptance_rate", "step_size", "r_hat",
                                      "r_hat_", "effective_sample_size", "effective_sample_size_",
                                      "bulk_effective_sample_size", "tail_effective_sample_size",
                                      "ula_bias_", "exact_"})
                        .averages;
  return target;
}

/// `inputs` names the columns of the first CSV file, so that the second is read in the same order.
Examples read_examples(const Values &values, const Key &key, Names &inputs, Notes *notes) {
  const std::filesystem::path path = values.path(key);
  const bool is_csv = values.has(keys::regression_target);
  if (!is_csv && folded(path.extension().string()) == ".csv")
    throw InputError(keys::regression_target,
                     std::format("name the column of {} that is to be predicted", path.string()));
  try {
    if (!is_csv)
      return read_libsvm(path, notes);
    const std::string target = values.text(keys::regression_target);
    const CsvFile table(path, target);
    if (inputs.empty())
      inputs = feature_columns(table, table.name_of(target));
    Names columns = inputs;
    columns.push_back(target);
    return examples_from_columns(table.read(columns, notes));
  } catch (const InputError &error) {
    throw InputError(key, error.what());
  } catch (const std::bad_alloc &) {
    throw InputError(key, std::format("{} does not fit in memory", path.string()));
  }
}

Regression read_regression(const Values &values, Notes *notes) {
  for (const Key *key :
       {&keys::variables, &keys::lower_corner, &keys::upper_corner, &keys::periodic,
        &keys::potential, &keys::initial_formula, &keys::initial_point, &keys::averages})
    values.forbid(*key, "this key is for a typed potential, but the Training file gives another");
  Regression regression;
  if (folded(values.text(keys::hidden_layers)) != "none")
    for (const std::uint64_t width : values.whole_numbers(keys::hidden_layers, 1, 10'000))
      regression.hidden_layers.push_back(width);
  regression.prior_precision = values.positive_number(keys::prior_precision);
  regression.standardize = values.flag(keys::standardize_regression);
  Names inputs;
  regression.training = read_examples(values, keys::training_file, inputs, notes);
  if (values.has(keys::test_file))
    regression.test = read_examples(values, keys::test_file, inputs, notes);
  return regression;
}

/// What decides how many chains are affordable, and how long.
struct Size {
  double work_per_step; ///< Counted in additions.
  double n_coordinates;
  double state_per_chain;
  std::uint64_t usual_n_chains;
};

Size size_of(const TypedPotential &target) {
  const double n = target.dimension();
  return {3 * Evaluator(target.potential).cost() + Evaluator(formulas_of(target.averages)).cost() +
              20 * n + 20,
          n, n + target.averages.size() + 1, n > 32 ? 64U : 256U};
}

Size size_of(const Regression &regression) {
  const Examples &data = regression.training;
  double n_later_weights = 0;
  double first_width = 1;
  for (const unsigned width : regression.hidden_layers | std::views::reverse)
    n_later_weights += (width + 1) * std::exchange(first_width, width);
  const double n_weights = data.n_columns * first_width + n_later_weights;
  return {0.7 * (data.n_entries * first_width + data.n_rows() * 1.5 * n_later_weights) +
              30 * n_weights,
          n_weights, 500 + regression.test.n_rows() / 8.0, 8};
}

/// The lists of the sampler keys, read entry by entry.
class SamplerLists {
public:
  explicit SamplerLists(const Values &values)
      : methods(values.choices(keys::method, sampling_method_names)),
        step_sizes(values.positive_numbers(keys::step_size)),
        n_steps(values.whole_numbers(keys::steps, min_kept_steps, max_steps)),
        burn_ins(values.whole_numbers(keys::burn_in, 0, max_steps)),
        size(std::max({methods.size(), step_sizes.size(), n_steps.size(), burn_ins.size()})) {
    for (const auto &[key, length] : {std::pair{&keys::method, methods.size()},
                                      {&keys::step_size, step_sizes.size()},
                                      {&keys::steps, n_steps.size()},
                                      {&keys::burn_in, burn_ins.size()}}) {
      if (length > max_samplers)
        throw InputError(*key, std::format("the limit is {} samplers", max_samplers));
      if (length > 1 && length < size)
        throw InputError(*key, std::format("expected one value, or one for each of the {} "
                                           "samplers, found {}",
                                           size, length));
    }
  }

  std::vector<Sampler> samplers(std::uint64_t usual_n_steps) const {
    std::vector<Sampler> all(size);
    for (std::size_t k = 0; k < size; ++k) {
      Sampler &sampler = all[k];
      sampler.method = static_cast<SamplingMethod>(*entry(methods, k));
      sampler.step_size = entry(step_sizes, k);
      sampler.n_steps = entry(n_steps, k).value_or(entry(burn_ins, k).value_or(0) + usual_n_steps);
      sampler.burn_in = entry(burn_ins, k).value_or(sampler.n_steps / 5);
      check(sampler);
    }
    return all;
  }

private:
  template <class Value>
  static std::optional<Value> entry(const std::vector<Value> &list, std::size_t k) {
    return list.empty() ? std::nullopt : std::optional(list[k % list.size()]);
  }

  static void check(const Sampler &sampler) {
    if (sampler.burn_in + min_kept_steps > sampler.n_steps)
      throw InputError(keys::burn_in,
                       std::format("{} of {} steps would leave fewer than {} samples",
                                   sampler.burn_in, sampler.n_steps, min_kept_steps));
    if (!sampler.step_size && sampler.method == SamplingMethod::ula)
      throw InputError(keys::step_size, "ula needs a step size, which decides its bias");
    if (!sampler.step_size && sampler.burn_in < min_tuning_steps)
      throw InputError(keys::step_size, std::format("give a step size, or a Burn in of at least {} "
                                                    "steps in which to tune it",
                                                    min_tuning_steps));
  }

  std::vector<std::size_t> methods;
  std::vector<double> step_sizes;
  std::vector<std::uint64_t> n_steps, burn_ins;
  std::size_t size;
};

/// A round number of steps, worth a few seconds unless that would be too few to mean anything.
std::uint64_t usual_n_steps(const Size &size, std::uint64_t n_chains) {
  constexpr double budget = 1.5e10;
  const double affordable = std::clamp(budget / (size.work_per_step * n_chains), 1e3, 1e6);
  const double unit = std::pow(10, std::floor(std::log10(affordable)));
  return std::llround(std::floor(affordable / unit) * unit);
}

} // namespace

SamplingProblem read_sampling(const ParameterFile &file, Notes *notes) {
  file.require_kind(sampling);
  const Values values(file);
  const SamplerLists lists(values);
  const ParticleSettings particles = values.particles();
  if (!particles.enabled())
    throw InputError(keys::particle_count, "sampling needs at least one chain");

  SamplingProblem problem;
  problem.seed = particles.seed;
  if (values.has(keys::temperature))
    problem.temperature = values.positive_number(keys::temperature);
  if (values.has(keys::training_file))
    problem.target = read_regression(values, notes);
  else
    problem.target = read_potential(values);

  const Size size = std::visit([](const auto &target) { return size_of(target); }, problem.target);
  problem.n_chains = particles.count.value_or(size.usual_n_chains);
  problem.samplers = lists.samplers(usual_n_steps(size, problem.n_chains));
  if (problem.n_chains * size.state_per_chain > max_state)
    throw InputError(keys::particle_count,
                     std::format("the limit for this problem is {:.0f} chains",
                                 std::floor(max_state / size.state_per_chain)));
  problem.n_saved_samples = values.whole_number(
      keys::saved_samples, 0, max_state / ((size.n_coordinates + 4) * problem.samplers.size()));
  return problem;
}

} // namespace rhoflow
