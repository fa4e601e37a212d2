#pragma once

#include "solvers/problem/common.h"
#include "solvers/problem/examples.h"

#include <variant>

namespace rhoflow {

/// With g in the subdifferential of f, the proposal is x - step g + sqrt(2 temperature step) xi.
/// `ula` always takes it, `mala` tests it, and `metropolis` tests it with g = 0.
enum class SamplingMethod { ula, mala, metropolis };
inline const std::vector<std::string> sampling_method_names{"ula", "mala", "metropolis"};

inline const std::string &name_of(SamplingMethod method) {
  return sampling_method_names[static_cast<std::size_t>(method)];
}

struct Sampler {
  SamplingMethod method = SamplingMethod::mala;
  std::optional<double> step_size = {}; ///< If not set, it is tuned during the burn-in.
  std::uint64_t n_steps = 0;
  std::uint64_t burn_in = 0;
};

struct TypedPotential {
  std::vector<std::string> variables;
  Box domain;
  std::vector<bool> periodic;
  Formula potential;
  /// A density that need not be normalised, or a point. Without either, chains start spread out.
  std::variant<std::monostate, Formula, Point> start;
  std::vector<Average> averages;

  unsigned dimension() const { return variables.size(); }
};

/// f is half the sum of a ReLU network's squared errors on `training`, plus half the prior
/// precision times the sum of its squared weights and biases.
struct Regression {
  Examples training;
  Examples test; ///< May have no rows.
  std::vector<unsigned> hidden_layers;
  double prior_precision = 1;
  bool standardize = true;
};

/// Markov chains for the law exp(-f / temperature).
struct SamplingProblem {
  std::variant<TypedPotential, Regression> target;
  double temperature = 1;

  std::vector<Sampler> samplers; ///< Each is run by itself, to be compared with the others.
  std::uint64_t n_chains = 1;
  std::uint64_t n_saved_samples = 0;
  std::uint64_t seed = 1;
};

} // namespace rhoflow
