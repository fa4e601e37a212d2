#include "solvers/analysis/flaws.h"
#include "solvers/analysis/identities.h"
#include "solvers/analysis/jumps.h"
#include "solvers/analysis/layers.h"
#include "solvers/analysis/pulses.h"
#include "solvers/formula/parser.h"

#include <gtest/gtest.h>

#include <random>

namespace rhoflow {
namespace {

const std::vector<std::string> names{"x", "y", "z"};
const Box square{{-1, 1}, {-1, 1}};
const Box cube{{-1, 1}, {-1, 1}, {-1, 1}};

Formula parse(std::string_view text, const Constants &constants = {}) {
  return parse_formula(text, names, constants);
}

Layers layers_of(const Formula &formula, const Box &box) {
  return find_layers({&formula, 1}, box, node_spacing(box));
}

std::string flaw_of(std::string_view text, const Box &box) {
  try {
    return require_no_flaw(parse(text), box, names) ? "none" : "unknown";
  } catch (const FormulaError &error) {
    return error.what();
  }
}

TEST(Search, EnclosesAMinimumAndASet) {
  const Tape well(parse("x^2 + y^2 - 3*exp(-((x - 0.7)^2 + (y + 0.2)^2)/1e-10)"));
  const Minimum least = minimum_of(well, square, 5000, [](Interval v) { return v.width() < 1e-3; });
  EXPECT_TRUE(least.value.contains(0.53 - 3 - 1e-11));
  EXPECT_LT(least.value.width(), 1e-3);

  const auto hull = hull_where(Tape(parse("(x - 0.3)^2 + 4*y^2")), square, {0, 1e-12});
  ASSERT_TRUE(hull);
  EXPECT_GE((*hull)[0].upper, 0.3 + 1e-6);
  EXPECT_NEAR((*hull)[0].width(), 2.3e-6, 0.3e-6);
  EXPECT_NEAR((*hull)[1].width(), 1.15e-6, 0.15e-6);
  EXPECT_FALSE(hull_where(Tape(parse("x^2 + y^2")), square, {3, 4}));
}

TEST(Layers, AreFoundAtAnyPlaceAndWidth) {
  std::mt19937 random(1);
  for (const std::string shape :
       {"tanh(U)", "exp(-U^2)", "exp(-abs(U))", "erf(U)", "1/(1 + exp(U))", "1/cosh(U)^2",
        "atan(U)", "1/(1 + U^2)", "sqrt(1 + U^2)", "log(1 + U^2)", "2^(-U^2)", "exp(-50 - U^4)",
        "(1 + U^2/100)^-100"})
    for (int trial = 0; trial < 8; ++trial) {
      const double place = std::uniform_real_distribution(-0.9, 0.9)(random);
      const double width = std::pow(10, std::uniform_real_distribution(-9.0, -3.0)(random));
      std::string text = shape;
      text.replace(text.find('U'), 1, "((x - a)/w)");
      const Layers layers = layers_of(parse(text, {{"a", place}, {"w", width}}), {{-1, 1}});
      const auto positions = layer_positions(layers.found, 0, {-1, 1});
      const auto above = std::ranges::upper_bound(positions, place);
      SCOPED_TRACE(::testing::Message() << shape << " at " << place << ", " << width << " wide");
      EXPECT_TRUE(layers.is_complete);
      ASSERT_TRUE(above != positions.begin() && above != positions.end());
      EXPECT_LT(above[0] - above[-1], 25 * width);
    }
}

TEST(Layers, AreNotFoundInWhatNodesSee) {
  for (const auto *text :
       {"tanh(3*x + y)", "exp(-30*(x^2 - 1.8*x*y + y^2))", "sqrt(x^2 + y^2 + z^2)", "1/(1 + 9*x^2)",
        "exp(5*x*y*z)", "x^20", "log(2 + sin(9*x))", "abs(x)^0.5"}) {
    const Layers layers = layers_of(parse(text), cube);
    EXPECT_TRUE(layers.found.empty() && layers.is_complete) << text;
  }
}

TEST(Layers, OfASpotLieAroundIt) {
  const Layers layers = layers_of(parse("exp(-((x - 0.3)^2 + (y - 0.1)^2 + z^2)/1e-12)"), cube);
  ASSERT_EQ(layers.found.size(), 1);
  EXPECT_TRUE(layers.found[0].hull[0].contains(0.3));
  EXPECT_NEAR(layers.found[0].hull[1].width(), 14e-6, 2e-6);
}

TEST(Pulses, AreFoundBesideSwitchesAndMixedWithSpace) {
  for (const auto *text : {"exp(-((y - 2.03)/1e-5)^2) + (y > 2.9)",
                           "exp(-x^2 - ((y - 2.03)/1e-5)^2)", "cos(y - 2.03)^1e10"}) {
    const Formula formula = parse(text);
    const auto times = find_pulses({&formula, 1}, Box(1), {0, 3});
    const auto after = std::ranges::upper_bound(times, 2.03);
    ASSERT_TRUE(after != times.begin() && after != times.end()) << text;
    EXPECT_LT(after[0] - after[-1], 1e-4) << text;
  }
}

TEST(Jumps, AreFoundHoweverSmallTheirPlace) {
  const std::array moving{0U, 1U, 2U};
  for (const auto *text : {"x^2 - 5*(x < -0.999999)", "(x - 0.3)^2 + y^2 + (z + 0.5)^2 < 1e-10",
                           "(x > 0)*relu(1e-6 - abs(y - 0.4))", "abs(x) + 1e-6*floor(3*y)",
                           "exp(-((x - 0.2)^2 + y^2)/1e-8) > 0.5"})
    EXPECT_EQ(find_jump(parse(text), cube, moving).exists, Truth::yes) << text;
  for (const auto *text :
       {"x^2*(x < 0.5) + (x - 0.25)*(x >= 0.5)", "abs(mod(3*x, 1) - 0.5)", "x > -1",
        "if(x^2 + y^2 + z^2 < 0.25, x^2 + y^2 + z^2, sqrt(x^2 + y^2 + z^2) - 0.25)",
        "if(x > 0, x, 0)*if(y > 0, y, 0)*if(z > x, z - x, 0)"})
    EXPECT_EQ(find_jump(parse(text), cube, moving).exists, Truth::no) << text;
}

TEST(Flaws, AreFoundHoweverSmallTheirPlace) {
  EXPECT_TRUE(
      flaw_of("sqrt((x - 0.3)^2 + (y - 0.6)^2 - 1e-12)", square).contains("undefined at x = 0.3"));
  EXPECT_TRUE(flaw_of("log(abs(x - 0.123) - 1e-9)", square).contains("undefined at x = 0.123"));
  EXPECT_TRUE(
      flaw_of("1/((x - 0.3)^2 + (y - 0.6)^2)", square).contains("pole at x = 0.3, y = 0.6"));
  EXPECT_TRUE(flaw_of("1/(x^2 + y^2 - 1e-6)", square).contains("pole"));
  for (const auto *text : {"sin(x)/x", "if(x > 0, sqrt(x), 0)", "x/sqrt(x^2 + y^2)",
                           "sqrt(1 - x^2)", "1/sqrt(x^2 + y^2)", "1/(1 + x)", "sin(x - y)/(x - y)",
                           "log(x^2 + y^2)", "1/(1 + x^2 - x*y + y^2)"})
    EXPECT_EQ(flaw_of(text, square), "none") << text;
}

TEST(Identities, TellEqualFormulasFromThoseThatDifferInASmallPlace) {
  const Formula one = parse("sin(x)^2 + cos(x)^2 + abs(y)");
  EXPECT_EQ(differ(one, parse("1 + max(y, -y)"), square, 1e-12), Truth::no);
  EXPECT_EQ(differ(one, parse("1 + abs(y) + (abs(x - 0.3) < 1e-6)"), square, 1e-9), Truth::yes);
  EXPECT_EQ(differ(one, parse("1 + abs(y) + exp(-((x - 0.3)^2 + y^2)/1e-10)"), square, 1e-9),
            Truth::yes);
}

} // namespace
} // namespace rhoflow
