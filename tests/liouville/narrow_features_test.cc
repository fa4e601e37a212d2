#include "solvers/liouville/gibbs_state.h"
#include "solvers/liouville/solve.h"
#include "solvers/particles/networks.h"
#include "solvers/problem/input_error.h"
#include "tests/support/mean_field.h"

#include <Eigen/LU>
#include <boost/numeric/odeint/stepper/runge_kutta4.hpp>
#include <gtest/gtest.h>

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using Settings = std::vector<std::string>;
using Eigen::Matrix2d;
using Eigen::Vector2d;
using std::numbers::pi;

/// Bumps learn a sine from a start with variances of 1/2, unless `settings` say otherwise.
MeanFieldProblem problem_with(const Settings &settings) {
  Settings all{"Initial density/Formula=exp(-y^2 - c^2)", "Output times=0",
               "Observables/Probes=0.5", "Observables/Averages=cc: c^2"};
  all.append_range(settings);
  return mean_field_problem("sine_bumps", all);
}

Results train(const Settings &settings) {
  const MeanFieldModel model(problem_with(settings));
  Observer silent;
  Results results;
  if (!model.problem.output_times.empty())
    results = solve_liouville(Survey(model), silent);
  if (model.problem.wants_stationary_state)
    solve_gibbs_state(model, results, silent);
  return results;
}

Settings operator+(Settings first, const Settings &second) {
  first.append_range(second);
  return first;
}

void expect_exact(const Results &results, const std::string &name, double time, double exact) {
  const Estimate *estimate = results.find(name, time);
  ASSERT_TRUE(estimate) << name;
  EXPECT_FALSE(results.shortfall) << *results.shortfall;
  EXPECT_TRUE(estimate->meets_tolerance()) << name << " at " << time;
  EXPECT_NEAR(estimate->value, exact, std::min(2 * estimate->error, *estimate->allowed))
      << name << " at " << time;
}

std::string refusal_of(const Settings &settings) {
  try {
    train(settings);
  } catch (const InputError &error) {
    return error.what();
  }
  return "";
}

/// Under the unit y x and the target 1.5 x the flow is linear, so the first two moments of any
/// start obey a closed equation, and a normal start stays normal.
struct Moments {
  Vector2d mean{0.4, 0.3};
  Matrix2d covariance = Matrix2d::Identity() / 2;

  double miss() const { return covariance(0, 1) + mean.prod() - 1.5; }
  double loss() const { return miss() * miss() / 6; }
  double mean_square() const { return covariance(1, 1) + mean[1] * mean[1]; }

  Moments after(double time, TrainingNoise noise = {}) const {
    using State = std::array<double, 6>;
    const auto unpack = [](const State &state) {
      return Moments{Vector2d(state.data()), Matrix2d(state.data() + 2)};
    };
    const auto pack = [](const Vector2d &m, const Matrix2d &s) {
      return State{m[0], m[1], s(0, 0), s(1, 0), s(0, 1), s(1, 1)};
    };
    const auto rate = [&](const State &state, State &change, double) {
      const Moments now = unpack(state);
      const Matrix2d drift{{-noise.weight_decay, -now.miss() / 3},
                           {-now.miss() / 3, -noise.weight_decay}};
      change = pack(drift * now.mean, drift * now.covariance + now.covariance * drift +
                                          2 * noise.temperature * Matrix2d::Identity());
    };
    State state = pack(mean, covariance);
    boost::numeric::odeint::runge_kutta4<State> stepper;
    for (int step = 0; step < 2000; ++step)
      stepper.do_step(rate, state, 0.0, time / 2000);
    return unpack(state);
  }

  /// For a normal law: the chance that normal . z > level.
  double beyond(const Vector2d &normal, double level) const {
    return std::erfc((level - normal.dot(mean)) / std::sqrt(2 * normal.dot(covariance * normal))) /
           2;
  }
  /// For a normal law: the mean of exp(-|z - centre|^2 / square).
  double spot(const Vector2d &centre, double square) const {
    const Matrix2d sum = covariance + square / 2 * Matrix2d::Identity();
    return std::exp(-(mean - centre).dot(sum.inverse() * (mean - centre)) / 2) * square / 2 /
           std::sqrt(sum.determinant());
  }
};

const Settings linear{"Network/Unit=y*x", "Network/Target=1.5*x",
                      "Initial density/Formula=exp(-(y - 0.4)^2 - (c - 0.3)^2)"};

TEST(NarrowTargets, HaveTheirWholeLoss) {
  const double root = std::sqrt(pi);
  const std::vector<std::pair<std::string, double>> mean_squares{
      {"exp(-(x - 0.5)^2/(2*0.1^2))", 0.1 * root / 2},
      {"exp(-(x - 0.7)^2/(2*0.03^2))", 0.03 * root / 2},
      {"sin(pi*x) + 100*exp(-((x - 0.3137)/1e-4)^2)", 2 * 0.570715751087},
      {"1 + 1e3*(abs(x - 0.6) < 1e-6)", 2.002},
      {"abs(x - 0.3)^(-0.25)", std::sqrt(1.3) + std::sqrt(0.7)}};
  for (const auto &[target, mean_square] : mean_squares) {
    SCOPED_TRACE(target);
    expect_exact(train({"Network/Target=" + target}), "loss", 0, mean_square / 2);
  }
  const Results trained = train({"Network/Target=" + mean_squares[1].first, "Output times=2"});
  expect_exact(trained, "loss", 2, 0.0119206858513);
  expect_exact(trained, "output_1", 2, 0.0342403813816);
}

TEST(NarrowTargets, AreFoundInTwoInputsAndInTheDensity) {
  const Settings plane{"Network/Inputs=x, u", "Network/Input lower corner=-1, -1",
                       "Network/Input upper corner=1, 1", "Observables/Probes=0, 0"};
  expect_exact(train(plane + Settings{"Network/Target=1 + 1e3*exp(-((x - 0.6)^2 + u^2)/1e-6)"}),
               "loss", 0, (1 + (2e-3 + 0.5) * pi / 4) / 2);
  expect_exact(train(plane + Settings{"Network/Target=1 + 99*((x - 0.6)^2 + u^2 < 1e-4)"}), "loss",
               0, (1 + 0.9999 * pi / 4) / 2);
  const double spike = std::sqrt(pi);
  expect_exact(
      train({"Network/Target=x", "Network/Input density=1 + 1e4*exp(-((x - 0.6)/1e-4)^2)"}), "loss",
      0, (2.0 / 3 + 0.36 * spike) / (2 + spike) / 2);
}

const Settings narrow_averages{
    "Observables/Averages=spot: 1e5*exp(-((y - 0.9)^2 + (c - 0.7)^2)/1e-5); "
    "window: 1e3*(0.5 < y + c)*(y + c < 0.501)"};

void expect_narrow_averages(const Results &results, double time, const Moments &exact) {
  expect_exact(results, "loss", time, exact.loss());
  expect_exact(results, "spot", time, 1e5 * exact.spot({0.9, 0.7}, 1e-5));
  expect_exact(results, "window", time,
               1e3 * (exact.beyond({1, 1}, 0.5) - exact.beyond({1, 1}, 0.501)));
}

TEST(NarrowAverages, AreRightInBothSchemes) {
  for (const std::string scheme : {"characteristics", "dg"}) {
    SCOPED_TRACE(scheme);
    const Results results = train(linear + narrow_averages +
                                  Settings{"Output times=0, 1", "Discretization/Scheme=" + scheme});
    for (const double time : {0, 1})
      expect_narrow_averages(results, time, Moments().after(time));
  }
}

TEST(NarrowAverages, AreRightWithATemperature) {
  const Results results =
      train(linear + narrow_averages +
            Settings{"Output times=1, inf", "Network/Weight decay=0.4", "Network/Temperature=0.2"});
  expect_narrow_averages(results, 1, Moments().after(1, {0.4, 0.2}));
  expect_narrow_averages(results, infinity, Moments().after(150, {0.4, 0.2}));
}

TEST(NarrowAverages, ChangeNoOtherResult) {
  const Results results =
      train({"Output times=0, 2",
             "Observables/Averages=spot: 1000*exp(-((y - 0.3)^2 + (c - 0.4)^2)/0.001)"});
  expect_exact(results, "spot", 0, 1000 * Moments{{0, 0}}.spot({0.3, 0.4}, 0.001));
  // From SciPy's DOP853 on a Fibonacci lattice of 46,368 units.
  expect_exact(results, "loss", 2, 0.131582);
  expect_exact(results, "output_1", 2, 0.276357);
}

TEST(RareAverages, AreRightToTheirOwnSize) {
  expect_exact(train({"Observables/Averages=rare: 1e8*(c > 4)"}), "rare", 0,
               1e8 * std::erfc(4) / 2);
  // Weight decay makes this one rare only later.
  const Results results =
      train(linear + Settings{"Observables/Averages=rare: c > 1.5", "Tolerance=1e-3",
                              "Network/Weight decay=1", "Output times=2"});
  const double exact = Moments().after(2, {1, 0}).beyond({0, 1}, 1.5);
  ASSERT_LT(exact, 1e-10);
  EXPECT_NEAR(results.find("rare", 2)->value / exact, 1, 1e-3);
}

TEST(InfiniteMeans, AreCalledInfinite) {
  const std::vector<Settings> problems{
      {"Observables/Averages=a: exp(c^2)"},
      {"Observables/Averages=a: c^4; b: c > 9", "Initial density/Formula=exp(-y^2)/(1 + c^2)^2"},
      {"Network/Unit=exp(x*y^3)"},
      linear + Settings{"Observables/Averages=a: exp(0.8*c^2)", "Output times=3"},
      {"Observables/Averages=a: exp(0.8*c^2)", "Output times=inf", "Network/Weight decay=0.1",
       "Network/Temperature=0.1"}};
  for (const Settings &settings : problems)
    EXPECT_TRUE(refusal_of(settings).contains("is infinite")) << settings[0];
  EXPECT_TRUE(
      refusal_of({"Initial density/Formula=exp(-y^2)*((c == 1) + (c == -2))"}).contains("no mass"));
}

TEST(NarrowStarts, KeepTheirMass) {
  const Vector2d place{0.9, 1.3};
  const std::vector<std::pair<std::string, double>> masses{
      {"1e5*exp(-((y - 0.9)^2 + (c - 1.3)^2)/1e-6)", 0.1 * pi},
      {"1e5*(abs(y - 0.9) < 5e-4)*(abs(c - 1.3) < 5e-4)", 0.1}};
  for (const auto &[part, mass] : masses) {
    const double share = mass / (mass + pi);
    const Moments start{share * place, (1 - share) * (Matrix2d::Identity() / 2 +
                                                      share * place * place.transpose())};
    const Results results =
        train(linear + Settings{"Initial density/Formula=exp(-y^2 - c^2) + " + part,
                                "Output times=1", "Tolerance=1e-3"});
    expect_exact(results, "cc", 1, start.after(1).mean_square());
    expect_exact(results, "loss", 1, start.after(1).loss());
  }
}

TEST(NarrowUnits, AreNotVouchedFor) {
  EXPECT_TRUE(train({"Network/Unit=exp(-(x - y)^2/0.18) + exp(-((y - 0.3137)/1e-5)^2)",
                     "Output times=1", "Tolerance=1e-2"})
                  .shortfall);
}

TEST(StationaryState, FindsAWellFarFromTheStart) {
  const Results results =
      train({"Network/Unit=exp(-(x - y)^2/0.5)", "Network/Target=2", "Network/Input lower corner=4",
             "Network/Input upper corner=6", "Initial density/Formula=exp(-20*(y^2 + c^2))",
             "Observables/Averages=mean: y", "Network/Weight decay=0.02",
             "Network/Temperature=0.002", "Output times=inf"});
  // From SciPy's BFGS on the convex dual, with 6,001 values of y.
  expect_exact(results, "loss", infinity, 0.040050192555374);
  expect_exact(results, "mean", infinity, 3.5512470255948);
}

TEST(Networks, SkipWhatTheyCannotSee) {
  const Settings small{"Particles/Count=16", "Particles/Width=512"};
  Observer silent;
  const Results averages = train_networks(
      problem_with(small +
                   Settings{"Observables/Averages=rare: 1e8*(c > 4); half: c > 0; cc: c^2"}),
      silent);
  EXPECT_FALSE(averages.find("rare", 0));
  for (const char *name : {"half", "cc"}) {
    ASSERT_TRUE(averages.find(name, 0));
    EXPECT_NEAR(averages.find(name, 0)->value, 0.5, 4 * averages.find(name, 0)->error);
  }
  const auto is_checked = [&](const std::string &target) {
    return train_networks(problem_with(small + Settings{"Network/Target=" + target}), silent)
               .find("loss", 0) != nullptr;
  };
  EXPECT_FALSE(is_checked("sin(pi*x) + 100*exp(-((x - 0.3137)/1e-4)^2)"));
  EXPECT_TRUE(is_checked("abs(x) + (x > 0.3)"));
}

TEST(Characteristics, BarsCoverTheErrorsOfNineteenRunsInTwenty) {
  constexpr int n_runs = 60;
  std::mt19937 random(11);
  std::uniform_real_distribution<double> number(0.4, 1);
  int n_covered = 0;
  for (int run = 0; run < n_runs; ++run) {
    const Vector2d mean{number(random) - 0.7, number(random) - 0.5};
    const Vector2d widths{number(random), number(random)};
    const double time = 3 * number(random);
    const bool is_normal = run % 2 == 0;
    const std::string square =
        std::format("((y - {})/{})^2 + ((c - {})/{})^2", mean[0], widths[0], mean[1], widths[1]);
    const Results results =
        train(linear + Settings{"Initial density/Formula=" +
                                    (is_normal ? "exp(-(" + square + ")/2)" : square + " < 1"),
                                "Observables/Averages=cc: c^2; my: y; side: c > 0.1",
                                std::format("Output times={}", time),
                                "Discretization/Scheme=characteristics", "Tolerance=2e-3"});
    const Moments exact =
        Moments{mean, (widths.cwiseAbs2() / (is_normal ? 1 : 4)).asDiagonal()}.after(time);
    const auto covers = [&](const char *name, double value) {
      return std::abs(results.find(name, time)->value - value) <= results.find(name, time)->error;
    };
    n_covered += covers("loss", exact.loss()) && covers("cc", exact.mean_square()) &&
                 covers("my", exact.mean[0]) && covers("output_1", (exact.miss() + 1.5) / 2) &&
                 (!is_normal || covers("side", exact.beyond({0, 1}, 0.1)));
  }
  EXPECT_GE(n_covered, 0.95 * n_runs);
}

/// Seven independent shifts of the first lattice can all err alike here, by six times their bar.
TEST(Characteristics, ShiftsDoNotErrAlike) {
  const Results results = train(
      {"Network/Unit=tanh((x - y)/0.41)", "Network/Target=sin(2.78*x) + 0.3",
       "Observables/Probes=0.4",
       "Initial density/Formula=exp(-(y - 0.0913)^2/(2*0.718^2) - (c + 0.00848)^2/(2*0.977^2))",
       "Output times=2.18", "Network/Weight decay=0.05", "Tolerance=1e-3",
       "Discretization/Scheme=characteristics"});
  // From SciPy's DOP853 on a Fibonacci lattice.
  expect_exact(results, "output_1", 2.18, 0.64115);
}

TEST(Training, DoesNotDependOnHowTheProblemIsTyped) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> number(0.5, 1.5);
  const double width = number(random);
  const double shift = 100 * number(random);
  const double scale = std::pow(10, 8 * (number(random) - 1));
  const auto typed = [&](const std::string &y, const std::string &x) {
    return Settings{std::format("Network/Unit=exp(-({} - {})^2/{})", x, y, width),
                    std::format("Network/Target=exp(-({} - 0.3)^2/0.002) + {}", x, x),
                    std::format("Initial density/Formula=exp(-{}^2 - (c - 0.2)^2)", y),
                    std::format("Observables/Averages=a: 100*(abs({} - 0.2) < 0.005)", y),
                    "Output times=1",
                    "Tolerance=1e-3"};
  };
  const auto in_plane = [&](const char *variables) {
    return Settings{std::format("Domain/Variables={}, c", variables),
                    std::format("Network/Unit=tanh({}*w*x + b)", width),
                    "Initial density/Formula=exp(-w^2 - 2*(b - 0.1)^2 - c^2)",
                    "Observables/Averages=a: w*c",
                    "Output times=1",
                    "Tolerance=1e-3"};
  };
  const Settings plain = typed("y", "x");
  const std::vector<std::pair<Settings, Settings>> pairs{
      {plain, typed(std::format("(y - {})", shift), "x")},
      {plain, typed("y", std::format("(x/{})", scale)) +
                  Settings{std::format("Network/Input lower corner={}", -scale),
                           std::format("Network/Input upper corner={}", scale),
                           std::format("Observables/Probes={}", scale / 2)}},
      {plain, plain + Settings{"Output times=0.37, 1"}},
      {plain, plain + Settings{plain[3] + "; more: 1e4*(c > 3)"}},
      {in_plane("w, b"), in_plane("b, w")}};
  const Results usual = train(plain);
  for (const auto &[one, other] : pairs) {
    const Results first = one == plain ? usual : train(one);
    const Results second = train(other);
    for (const Estimate &estimate : first.estimates) {
      const Estimate &same = *second.find(estimate.quantity, estimate.time);
      EXPECT_TRUE(same.meets_tolerance());
      EXPECT_NEAR(estimate.value, same.value, estimate.error + same.error)
          << estimate.quantity << ": " << other[0] << ", " << other.back();
    }
  }
}

} // namespace
} // namespace rhoflow::testing
