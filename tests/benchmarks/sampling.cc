// Times the samplers on one core. sampling.py runs this beside NumPy and SciPy.
#include "solvers/formula/parser.h"
#include "solvers/numerics/parallel.h"
#include "solvers/sampling/regression_network.h"
#include "solvers/sampling/sample.h"
#include "tests/support/made_up_examples.h"

#include <print>
#include <random>
#include <sys/resource.h>

namespace rhoflow {
namespace {

template <class Work>
double best_seconds(int n_repeats, const Work &work) {
  double best = infinity;
  for (int repeat = 0; repeat < n_repeats; ++repeat) {
    const std::clock_t start = std::clock();
    work();
    best = std::min(best, 1.0 * (std::clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

double plain_second_moment(std::uint64_t n_chains, const Sampler &sampler) {
  std::mt19937_64 generator(1);
  std::normal_distribution<double> normal;
  const double step = *sampler.step_size;
  const double spread = std::sqrt(2 * step);
  std::vector<double> chains(n_chains);
  double sum = 0;
  for (std::uint64_t k = 0; k < sampler.n_steps; ++k)
    for (double &x : chains) {
      x += spread * normal(generator) - step * std::copysign(1, x * (std::abs(x) - 1));
      sum += x * x;
    }
  return sum / (n_chains * sampler.n_steps);
}

/// rhoflow's time includes its exact law, histograms, distances and diagnostics.
void time_ula() {
  const std::vector<std::string> names{"x"};
  const TypedPotential well{names,    {{}},
                            {false},  parse_formula("abs(abs(x) - 1)", names),
                            Point{0}, {{"second", parse_formula("x^2", names)}}};
  SamplingProblem problem;
  problem.samplers = {{SamplingMethod::ula, 0.01, 100'000, 0}};
  problem.n_chains = 1024;
  const double nanoseconds = 1e9 / (problem.n_chains * problem.samplers[0].n_steps);
  Observer silent;
  double typed = 0;
  double plain = 0;
  const double ours = best_seconds(
      3, [&] { typed = sample(problem, well, silent).find("second", 100'000)->value; });
  const double theirs =
      best_seconds(3, [&] { plain = plain_second_moment(problem.n_chains, problem.samplers[0]); });
  std::print(
      "ULA: {:.2f} ns a step, a plain loop {:.2f} ns, ratio {:.1f}; second moments {:.2f} and "
      "{:.2f}\n",
      ours * nanoseconds, theirs * nanoseconds, theirs / ours, typed, plain);
}

/// Prints the seconds for a gradient, and the peak memory of the process in bytes.
void time_gradient(std::size_t n_rows, std::size_t n_columns, std::size_t per_row) {
  const Regression regression{
      testing::made_up_examples(n_rows, n_columns, per_row), {}, {10, 10, 10}};
  const NetworkShape shape(regression);
  RegressionNetwork network(shape);
  const std::vector<double> parameters = shape.initial_parameters({});
  std::vector<double> gradient(parameters.size());
  double value = 0;
  const double seconds =
      best_seconds(5, [&] { network.evaluate(parameters.data(), 1, &value, gradient.data()); });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::print("{} {}\n", seconds, usage.ru_maxrss * 1024);
}

} // namespace
} // namespace rhoflow

int main(int argc, char **argv) {
  try {
    rhoflow::set_n_threads(1);
    if (argc == 4)
      rhoflow::time_gradient(std::stoul(argv[1]), std::stoul(argv[2]), std::stoul(argv[3]));
    else
      rhoflow::time_ula();
    return 0;
  } catch (const std::exception &error) {
    std::puts(error.what());
    return 1;
  }
}
