// Pass --gtest_random_seed=N for other problems.

#include "tests/fokker_planck/problems.h"

#include "solvers/formula/phrases.h"

#include <format>
#include <random>

namespace rhoflow::testing {
namespace {

struct Units {
  double length = 1;
  double energy = 1;

  double time() const { return length * length / energy; }
};

/// A confining potential with random kinks, in the scaled variables X, Y and Z.
class KinkedProblem {
public:
  KinkedProblem(unsigned dim, std::mt19937 &random) : dim(dim), random(random) {
    for (unsigned d = 0; d < dim; ++d) {
      potential += std::format("{} * {}^2 + ", between(0.15, 0.8), "XYZ"[d]);
      centre.push_back(between(-1.5, 1.5));
      probe.push_back(between(-1, 1));
    }
    for (unsigned n_kinks = 1 + random() % (5 - dim); n_kinks > 0; --n_kinks)
      potential += std::format("{} * {} + ", between(-0.6, 1.2), kink());
    potential += "0";
    threshold = plane();
    temperature = between(0.3, 1.2);
    first_time = between(0.1, 1);
    width = random() % 3 == 0 && dim < 3 ? 0 : between(0.3, 0.8);
    wall = random() % 3 == 0 && dim == 1 ? std::optional(between(2, 2.5)) : std::nullopt;
    has_force = random() % 3 == 0 && dim == 2;
  }

  std::vector<std::string> posed(const Units &units, double tolerance) const {
    const auto scaled = [&](const std::string &formula) {
      std::string text;
      for (const char c : formula)
        text += c >= 'X' && c <= 'Z' ? std::format("({:c}/L)", c - 'X' + 'x') : std::string(1, c);
      return text;
    };
    const auto point = [&](Point x) {
      std::ranges::transform(x, x.begin(), [&](double value) { return value * units.length; });
      return std::format("{:n}", x);
    };
    std::string start = "1";
    for (unsigned d = 0; d < dim; ++d)
      start += std::format(" * exp(-(({} - {}) / {})^2 / 2)", "XYZ"[d], centre[d], width);
    std::vector<std::string> keys{
        "Variables=" + std::string("x, y, z").substr(0, 3 * dim - 2),
        std::format("Constants=L = {}, E = {}", units.length, units.energy),
        "Potential=E * (" + scaled(potential) + ")",
        std::format("Temperature={} * E", temperature),
        width > 0 ? "Formula=" + scaled(start) : "Point=" + point(centre),
        "Averages=mean: x; square: " + scaled("X^2; side: " + threshold + " > 0"),
        "Probes=" + point(probe),
        std::format("Output times={}, {}, inf", times(units)[0], times(units)[1]),
        std::format("Eigenvalues={}", dim < 3 && !has_force ? 1 : 0),
        std::format("Tolerance={}", tolerance)};
    if (wall)
      keys.insert(keys.end(), {std::format("Upper corner={} * L", *wall), "Absorbing=x upper"});
    if (has_force)
      keys.push_back("Force=" + scaled("0.5 * E/L * Y; -0.5 * E/L * X"));
    return keys;
  }

  std::array<double, 3> times(const Units &units) const {
    return {first_time * units.time(), 4 * first_time * units.time(), infinity};
  }

  /// What a result of the problem in units of 1 becomes in other units.
  Estimate converted(Estimate estimate, double mass, const Units &units) const {
    const std::vector<std::pair<std::string, double>> factors{
        {"mean_exit_time", units.time()},
        {"mean", units.length},
        {"density", std::pow(units.length, -1.0 * dim)},
        {"velocity", units.length / units.time()},
        {"eigenvalue", 1 / units.time()},
        {"exit_rate", 1 / units.time()},
        {"free_energy", units.energy},
        {"", 1}};
    if (estimate.quantity == "free_energy")
      estimate.value -= mass * temperature * dim * std::log(units.length);
    const double factor = std::ranges::find_if(factors, [&](const auto &entry) {
                            return estimate.quantity.starts_with(entry.first);
                          })->second;
    const auto own_times = times({});
    return {estimate.quantity,
            times(units)[std::ranges::find(own_times, estimate.time) - own_times.begin()],
            factor * estimate.value, factor * estimate.error};
  }

private:
  double between(double lower, double upper) {
    return std::uniform_real_distribution(lower, upper)(random);
  }

  std::string plane() {
    std::string text = std::format("{}", between(-1, 1));
    const unsigned main_axis = random() % dim;
    for (unsigned d = 0; d < dim; ++d)
      text +=
          std::format(" + {} * {}", d == main_axis ? 1 : (dim == 2 ? between(-1, 1) : 0), "XYZ"[d]);
    return text;
  }

  std::string kink() {
    const unsigned kind = random() % 3;
    const std::string first = plane();
    if (kind == 0)
      return std::format("abs({})", first);
    return kind == 1 ? std::format("relu({})", first)
                     : std::format("abs(abs({}) - {})", first, between(0.3, 1));
  }

  unsigned dim;
  std::mt19937 &random;
  std::string potential;
  std::string threshold;
  Point centre;
  Point probe;
  double temperature;
  double first_time;
  double width; ///< Zero for a point.
  std::optional<double> wall;
  bool has_force;
};

void check_estimates(unsigned dim, int n_problems, std::array<double, 2> tolerances,
                     double finest) {
  std::mt19937 random(100 * GTEST_FLAG_GET(random_seed) + dim);
  for (int k = 0; k < n_problems; ++k) {
    const KinkedProblem problem(dim, random);
    const Results reference = solve_with(problem.posed({}, finest));
    for (const double tolerance : tolerances) {
      std::uniform_real_distribution<double> exponent(-1, 1);
      const Units units{std::pow(1e9, exponent(random)), std::pow(1e22, exponent(random))};
      const auto keys = problem.posed(units, tolerance);
      SCOPED_TRACE(joined(keys, "\n"));
      const Results results = solve_with(keys);
      EXPECT_EQ(results.shortfall, std::nullopt);
      for (const Estimate &unscaled : reference.estimates) {
        const Estimate *const mass = reference.find("mass", unscaled.time);
        const Estimate truth = problem.converted(unscaled, mass->value, units);
        const Estimate *const found = results.find(truth.quantity, truth.time);
        ASSERT_NE(found, nullptr) << truth.quantity;
        const double mass_error =
            truth.quantity == "free_energy" ? 100 * units.energy * mass->error : 0;
        EXPECT_LE(std::abs(found->value - truth.value), 3 * found->error + truth.error + mass_error)
            << truth.quantity << " at t = " << unscaled.time << ", estimated at " << found->error;
      }
    }
  }
}

TEST(ErrorEstimates, HoldForRandomKinksAndUnitsOnALine) {
  check_estimates(1, 30, {1e-4, 1e-8}, 1e-11);
}

TEST(ErrorEstimates, HoldForRandomKinksAndUnitsInThePlane) {
  check_estimates(2, 4, {1e-3, 1e-5}, 1e-7);
}

TEST(ErrorEstimates, HoldForRandomKinksAndUnitsInSpace) {
  check_estimates(3, 1, {1e-2, 1e-3}, 1e-5);
}

} // namespace
} // namespace rhoflow::testing
