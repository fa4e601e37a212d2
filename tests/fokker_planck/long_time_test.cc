#include "solvers/fokker_planck/gradient_force.h"
#include "tests/fokker_planck/problems.h"

#include <boost/math/quadrature/gauss.hpp>

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using std::numbers::pi;

template <class Integrand>
double panel_integral(const Integrand &integrand, Interval range) {
  constexpr int n_panels = 400;
  double sum = 0;
  for (int k = 0; k < n_panels; ++k)
    sum += boost::math::quadrature::gauss<double, 15>::integrate(
        integrand, range.at(1.0 * k / n_panels), range.at((k + 1.0) / n_panels));
  return sum;
}

/// x⁴/4 - x²/2 + tilt x.
struct ColdWells {
  double tilt;
  double temperature;

  double weight(double x) const {
    return std::exp(-(std::pow(x * x - 1, 2) / 4 + tilt * x) / temperature);
  }
  double mass(Interval range) const {
    return panel_integral([&](double x) { return weight(x); }, range);
  }
  double mean(Interval range = {-2, 2}) const {
    return panel_integral([&](double x) { return x * weight(x); }, range) / mass(range);
  }
  /// Exact but for terms as small as the rate itself.
  double hop_rate() const {
    return temperature * (1 / mass({-2, tilt}) + 1 / mass({tilt, 2})) /
           panel_integral([&](double x) { return 1 / weight(x); }, {tilt - 0.6, tilt + 0.6});
  }
  std::string potential() const { return std::format("x^4/4 - x^2/2 + ({})*x", tilt); }
  std::string noise() const { return std::format("Temperature={}", temperature); }
};

TEST(Metastability, AColdForceFillsBothWells) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 6; ++trial) {
    const double temperature = std::pow(10, std::uniform_real_distribution(-4.0, -1.5)(random));
    const ColdWells wells{temperature * std::normal_distribution()(random), temperature};
    const Results results = solve_with({std::format("Force=x - x^3 - ({})", wells.tilt),
                                        wells.noise(), "Point=1", "Averages=mean: x"});
    EXPECT_TRUE(is_right(results, "mean", infinity, wells.mean())) << temperature;
    EXPECT_EQ(results.find("free_energy", infinity), nullptr);
  }
}

TEST(Metastability, NeedsNoGradient) {
  // With b = D' - D f' / σ, the stationary state is exp(-f / σ) for any D.
  const ColdWells wells{0.002, 0.002};
  EXPECT_TRUE(is_right(solve_with({"Force=0.002*x + (1 + x^2/2)*(x - x^3 - 0.002)",
                                   "Diffusion=0.002*(1 + x^2/2)", "Point=1", "Averages=mean: x"}),
                       "mean", infinity, wells.mean()));
  EXPECT_TRUE(is_right(solve_with({"Potential=x^4/4 - x^2/2 + 0.002*x*(t > 2)", wells.noise(),
                                   "Point=1", "Output times=1, inf", "Averages=mean: x"}),
                       "mean", infinity, wells.mean()));
  // Nor does a force along the level lines change it.
  EXPECT_TRUE(
      is_right(solve_with({"Variables=x, y", "Force=x - x^3 - 0.01 + y/2; -y + (x - x^3 - 0.01)/2",
                           "Temperature=0.01", "Point=1, 0", "Averages=mean: x", "Tolerance=1e-3"}),
               "mean", infinity, ColdWells{0.01, 0.01}.mean()));
}

TEST(Metastability, AHopOfThirtySevenDigitsHasItsRateAndItsTime) {
  const ColdWells wells{0.003, 0.003};
  const double time = 2e36;
  const Results results = solve_with({"Potential=" + wells.potential(), wells.noise(), "Point=1",
                                      "Output times=2e36", "Averages=mean: x", "Eigenvalues=1"});
  EXPECT_TRUE(is_right(results, "eigenvalue_1", infinity, wells.hop_rate()));
  EXPECT_TRUE(
      is_right(results, "mean", time,
               std::lerp(wells.mean(), wells.mean({0, 2}), std::exp(-wells.hop_rate() * time))));
}

TEST(Metastability, AWellWithoutMassMayHaveTheSlowestMode) {
  const ColdWells wells{0.1, 0.004};
  EXPECT_TRUE(is_right(
      solve_with({"Potential=" + wells.potential(), wells.noise(), "Point=-1", "Eigenvalues=1"}),
      "eigenvalue_1", infinity, wells.hop_rate()));
}

TEST(RareExits, KeepAllTheirDigits) {
  for (const double stiffness : {10, 60}) {
    const double root = std::sqrt(stiffness);
    const double exact = panel_integral(
        [&](double x) {
          return std::exp(stiffness * x * x) * std::sqrt(pi) / (2 * root) * std::erf(root * x);
        },
        {0, 3});
    EXPECT_TRUE(
        is_right(solve_with({std::format("Potential={}*x^2", stiffness), "Temperature=1",
                             "Lower corner=0", "Upper corner=3", "Absorbing=x upper", "Point=0"}),
                 "mean_exit_time", infinity, exact));
  }
}

TEST(RareExits, BeyondDoublePrecisionLeaveTheEarlierResults) {
  const Results results =
      solve_with({"Force=-x", "Temperature=1e-4", "Upper corner=1", "Absorbing=x upper", "Point=0",
                  "Output times=3, inf", "Averages=second: x^2"});
  EXPECT_TRUE(results.shortfall);
  EXPECT_EQ(results.find("mean_exit_time", infinity), nullptr);
  EXPECT_NEAR(results.find("second", 3)->value, -1e-4 * std::expm1(-6), 1e-10);
}

TEST(Cycles, CountManyPeriodsToAHop) {
  // By symmetry the mean is zero. A hop takes 2e3 periods, and then 3e10.
  const auto rocked = [](double temperature) {
    return solve_with({"Potential=x^4/4 - x^2/2 + 0.01*x*sin(t)", "Period=2*pi", "Point=1",
                       std::format("Temperature={}", temperature), "Averages=mean: x",
                       "Tolerance=1e-4"});
  };
  EXPECT_TRUE(is_right(rocked(0.03), "mean", infinity, 0));
  const Results cold = rocked(0.01);
  const Estimate *const mean = cold.find("mean", infinity);
  EXPECT_TRUE(mean ? std::abs(mean->value) <= mean->error : cold.shortfall.has_value());
}

TEST(Cycles, CountManyPeriodsToAnExit) {
  // A clock that runs at the rate 1 or 3 changes the times only.
  const std::vector<std::string> well{"Lower corner=-1", "Upper corner=1", "Point=0.1",
                                      "Absorbing=x lower, x upper", "Output times=1000, inf"};
  auto steady = well;
  steady.insert(steady.end(), {"Force=-4*x", "Temperature=0.2", "Tolerance=1e-9"});
  auto driven = well;
  driven.insert(driven.end(), {"Force=-2*x*if(mod(t, 1) < 0.5, 1, 3)",
                               "Diffusion=0.1*if(mod(t, 1) < 0.5, 1, 3)", "Period=1"});
  const Results exact = solve_with(steady);
  const Results results = solve_with(driven);
  EXPECT_TRUE(is_right(results, "mass", 1000, exact.find("mass", 1000)->value));
  EXPECT_TRUE(
      is_right(results, "exit_x_upper", infinity, exact.find("exit_x_upper", infinity)->value));
  // On average the driven clock is behind by an eighth.
  EXPECT_TRUE(is_right(results, "mean_exit_time", infinity,
                       exact.find("mean_exit_time", infinity)->value + 0.125));
}

TEST(GradientForces, AreRecognisedByAlgebra) {
  const auto recognised = [](const std::string &force) {
    const auto problem =
        problem_with({"Variables=x, y", "Force=" + force, "Temperature=1", "Point=0.3, 0"});
    const auto gradient = conforming::as_gradient_flow(problem);
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 20 && gradient; ++trial) {
      const Point x{std::normal_distribution()(random), std::normal_distribution()(random), 0};
      for (const unsigned d : {0, 1})
        EXPECT_NEAR(gradient->potential.derivative(d)(x), -problem.force[d](x),
                    1e-12 * (1 + std::abs(problem.force[d](x))))
            << force;
    }
    return gradient.has_value();
  };
  for (const char *force :
       {"x - x^3 - x*y^2; -y*(1 + x^2)", "(x - 100) - (x - 100)^3; -y",
        "-sign(x - y); sign(x - y) - y", "-sign(abs(x) - 1)*sign(x); -y*abs(y)",
        "-x/sqrt(x^2 + y^2); -y/sqrt(x^2 + y^2)", "cos(x)*cos(y); -sin(x)*sin(y)",
        "-tanh(2*x); -y/(1 + y^2)", "if(x > 1, 1 - x, 0); -max(y, 0)",
        "-x*exp(-x^2 - y^2) - x; -y*exp(-x^2 - y^2) - y"})
    EXPECT_TRUE(recognised(force)) << force;
  for (const char *force : {"-x - y; x - y", "-x; -y + 1e-9*x", "-x + exp(-1e6*(y - 5)^2); -y",
                            "-x*(y > 0); -y", "-y/(x^2 + y^2); x/(x^2 + y^2)"})
    EXPECT_FALSE(recognised(force)) << force;
}

void expect_rates(std::vector<std::string> assignments, const std::vector<double> &rates) {
  assignments.push_back(std::format("Eigenvalues={}", rates.size()));
  const Results results = solve_with(assignments);
  for (std::size_t k = 0; k < rates.size(); ++k)
    EXPECT_TRUE(is_right(results, std::format("eigenvalue_{}", k + 1), infinity, rates[k]))
        << assignments[1] << ", " << k + 1;
}

TEST(SlowestModes, MayOscillateFast) {
  expect_rates({"Variables=x, y", "Force=-x - 20*y; 20*x - y", "Temperature=1", "Point=0, 0",
                "Tolerance=1e-4"},
               {1, 1});
  expect_rates({"Variables=x, v", "Force=v; -4*x - 0.4*v", "Diffusion=0; 0.4", "Point=0, 0",
                "Tolerance=1e-3"},
               {0.2});
  expect_rates({"Variables=x, y", "Force=30; 0", "Lower corner=0, 0", "Upper corner=2*pi, 2",
                "Periodic=x", "Temperature=0.1", "Formula=1", "Tolerance=1e-4"},
               {0.1, 0.1, 0.025 * pi * pi});
}

TEST(SlowestModes, KeepTheirMultiplicity) {
  // The modes exp(±i x) and exp(±i y) have the same pair of eigenvalues.
  expect_rates({"Variables=x, y", "Force=10; 10", "Lower corner=0, 0", "Upper corner=2*pi, 2*pi",
                "Periodic=x, y", "Temperature=0.5", "Formula=1", "Tolerance=1e-4"},
               {0.5, 0.5, 0.5, 0.5, 1});
}

TEST(ContinuousSpectra, AreRecognisedOrLeftOpen) {
  expect_rates(
      {"Variables=x, y", "Force=-sign(x); -2*y", "Temperature=1", "Point=0, 0", "Tolerance=1e-2"},
      {0.25});
  // The last edge is the lowest point of the band of Hill's equation.
  const std::vector<std::pair<std::vector<std::string>, double>> open{
      {{"Variables=x, y", "Force=-sign(x); -y", "Diffusion=1; 2", "Point=0, 0", "Tolerance=1e-3"},
       0.25},
      {{"Potential=abs(x) + cos(x)", "Temperature=1", "Point=0"}, 0.160954890094}};
  for (auto [assignments, edge] : open) {
    assignments.emplace_back("Eigenvalues=1");
    const Results results = solve_with(assignments);
    const Estimate &rate = *results.find("eigenvalue_1", infinity);
    EXPECT_LE(std::abs(rate.value - edge), rate.error);
    EXPECT_LT(rate.error, 0.3 * edge);
    EXPECT_TRUE(rate.meets_tolerance() || results.shortfall);
  }
}

} // namespace
} // namespace rhoflow::testing
