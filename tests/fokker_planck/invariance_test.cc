// One problem, posed in different ways, has one answer. Pass --gtest_random_seed=N for others.

#include "tests/fokker_planck/problems.h"

#include <format>
#include <random>
#include <ranges>

namespace rhoflow::testing {
namespace {

/// How a problem in X, Y and T is typed in x, y and t.
struct Posing {
  double shift = 0; ///< x = shift + length X.
  double length = 1;
  double time_unit = 1;
  double delay = 0; ///< Nothing happens before this time.
  bool swaps = false;
  bool types_force = false;
  std::string more_averages = {};
  std::string earlier_time = {};
};

/// A double well with a kink and a steep ramp, along X, beside a trap along Y that it drags.
class RandomWell {
public:
  RandomWell(unsigned dim, std::mt19937 &random) : dim(dim) {
    const auto between = [&](double a, double b) {
      return std::uniform_real_distribution(a, b)(random);
    };
    constants = std::format("k = {}, a = {}, h = {}, b = {}, w = {}, g = {}", between(-0.5, 1),
                            between(-1, 1), between(-0.5, 0.5), between(-1, 1),
                            std::pow(10, between(-5, -1)), dim == 2 ? between(-0.5, 0.5) : 0);
    temperature = between(0.3, 1);
    start = between(-1.5, 1.5);
    time = between(0.3, 2);
  }

  std::vector<Estimate> solve(const Posing &posing) const {
    const auto typed = [&](std::string_view formula) {
      std::string text;
      for (const char c : formula)
        text += c == 'X' ? std::format("((x - {})/{})", posing.shift, posing.length)
                         : (c == 'Y' ? (dim == 2 ? "y" : "0") : std::string(1, c));
      return text;
    };
    const auto in_order = [&](const std::string &x, const std::string &y, std::string_view mark) {
      return dim == 1 ? x
                      : std::format("{}{} {}", posing.swaps ? y : x, mark, posing.swaps ? x : y);
    };
    const std::string pace = std::format("(t > {})/{}", posing.delay, posing.time_unit);
    const std::string rate = posing.delay > 0 ? pace : std::format("1/{}", posing.time_unit);
    const double end = posing.delay + time * posing.time_unit;
    std::vector<std::string> keys{
        "Variables=" + in_order("x", "y", ","),
        "Constants=" + constants,
        "Point=" + in_order(std::format("{}", posing.shift + posing.length * start), "0.2", ","),
        std::format("Output times={}{}{}", posing.earlier_time, end,
                    posing.delay > 0 ? "" : ", inf"),
        "Averages=" + typed("mean: X; side: X > 0.1; mixed: X*Y + X^2" + posing.more_averages),
        std::format("Tolerance={}", dim == 1 ? 1e-7 : 1e-4)};
    const bool is_plain = posing.length == 1 && posing.time_unit == 1 && posing.delay == 0;
    if (is_plain && !posing.types_force)
      keys.insert(
          keys.end(),
          {"Potential=" + typed("X^4/4 - X^2/2 + k*abs(X - a) + h*tanh((X - b)/w) + Y^2 + g*X*Y"),
           std::format("Temperature={}", temperature)});
    else
      keys.insert(
          keys.end(),
          {"Force=" +
               in_order(std::format(
                            "{}*{}*({})", posing.length, rate,
                            typed("X - X^3 - k*sign(X - a) - h/w*(1 - tanh((X - b)/w)^2) - g*Y")),
                        std::format("{}*({})", rate, typed("-2*Y - g*X")), ";"),
           "Diffusion=" +
               in_order(std::format("{}*{}", temperature * posing.length * posing.length, rate),
                        std::format("{}*{}", temperature, rate), ";")});
    const Results results = solve_with(keys);
    EXPECT_EQ(results.shortfall, std::nullopt);
    std::vector<Estimate> found;
    for (const double when : {end, infinity})
      for (const char *name : {"mean", "side", "mixed"})
        if (const Estimate *const estimate = results.find(name, when))
          found.push_back(*estimate);
    return found;
  }

private:
  unsigned dim;
  std::string constants;
  double temperature;
  double start;
  double time;
};

void check_invariance(unsigned dim, int n_problems, const std::map<std::string, Posing> &posings) {
  std::mt19937 random(100 * GTEST_FLAG_GET(random_seed) + dim);
  for (int k = 0; k < n_problems; ++k) {
    const RandomWell well(dim, random);
    const std::vector<Estimate> plain = well.solve({});
    for (const auto &[name, posing] : posings) {
      SCOPED_TRACE(std::format("problem {}, {}", k, name));
      const std::vector<Estimate> other = well.solve(posing);
      ASSERT_GE(other.size(), 3);
      for (const auto &[a, b] : std::views::zip(plain, other)) {
        EXPECT_TRUE(b.meets_tolerance());
        EXPECT_NEAR(a.value, b.value, 3 * (a.error + b.error))
            << a.quantity << " at t = " << a.time;
      }
    }
  }
}

TEST(Invariance, OnALine) {
  check_invariance(1, 6,
                   {{"shifted", {.shift = 300}},
                    {"stretched", {.length = 1e-7}},
                    {"slowed", {.time_unit = 1e9}},
                    {"as a force", {.types_force = true}},
                    {"one more average", {.more_averages = "; spike: exp(-((X - 0.37)/1e-5)^2)"}},
                    {"one more time", {.earlier_time = "1e-3, "}}});
}

TEST(Invariance, InThePlane) {
  check_invariance(2, 1,
                   {{"swapped", {.swaps = true}},
                    {"shifted and stretched", {.shift = -40, .length = 25}},
                    {"as a force", {.types_force = true}},
                    {"one more average", {.more_averages = "; far: X > 2.5"}}});
}

TEST(Invariance, UnderADelay) {
  check_invariance(1, 2, {{"delayed", {.delay = 7}}});
}

} // namespace
} // namespace rhoflow::testing
