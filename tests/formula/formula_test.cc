#include "solvers/analysis/bounds.h"
#include "solvers/analysis/density_cover.h"
#include "solvers/analysis/jumps.h"
#include "solvers/analysis/switches.h"
#include "solvers/formula/evaluator.h"
#include "solvers/formula/parser.h"

#include <gtest/gtest.h>

#include <numbers>
#include <random>

namespace rhoflow {
namespace {

const std::vector<std::string> names{"x", "y"};

Formula parse(std::string_view text) {
  return parse_formula(text, names, {{"sigma", 0.5}});
}

double value(std::string_view text, double x = 0, double y = 0) {
  return parse(text)(std::array{x, y});
}

template <class Action>
std::string complaint(const Action &action) {
  try {
    action();
  } catch (const FormulaError &error) {
    return error.what();
  }
  return "no error";
}

Formula random_formula(std::mt19937 &random, unsigned depth) {
  if (depth == 0)
    return random() % 3 == 0 ? Formula(0.25 * (random() % 12) - 1)
                             : Formula::variable(random() % 2);
  constexpr auto first = static_cast<unsigned>(Operation::negate);
  constexpr auto last = static_cast<unsigned>(Operation::select);
  const auto operation = static_cast<Operation>(first + random() % (last - first + 1));
  std::vector<Formula> operands(n_operands(operation));
  for (Formula &operand : operands)
    operand = random_formula(random, random() % depth);
  return Formula::apply(operation, operands);
}

/// Calls `check(formula, point, value)` wherever a seeded random formula is of moderate size.
template <class Check>
void for_random_formulas(const Check &check) {
  std::mt19937 random(7);
  std::uniform_real_distribution<double> coordinate(-2, 2);
  for (int trial = 0; trial < 3000; ++trial) {
    const Formula formula = random_formula(random, 4);
    const std::array point{coordinate(random), coordinate(random)};
    const auto is_moderate = [&](const Tape::Step &step) {
      return std::abs(step.formula(point)) < 100;
    };
    SCOPED_TRACE(formula.text(names));
    if (std::ranges::all_of(Tape(formula).steps, is_moderate))
      check(formula, point, formula(point));
  }
}

TEST(Parser, FollowsTheRulesOfArithmetic) {
  EXPECT_EQ(value("-x^2", 3), -9);
  EXPECT_EQ(value("2*-x+1", 3), -5);
  EXPECT_EQ(value("2^3^2"), 512);
  EXPECT_EQ(value("2**-1"), 0.5);
  EXPECT_EQ(value("8/4/2 - 1 - 1"), -1);
  EXPECT_EQ(value("mod(-1, 3) + relu(-2) + max(1, 5, 2) + 2*sigma"), 8);
  EXPECT_EQ(value("if(x >= 1, 2, 3) + (x != y)", 1), 3);
  EXPECT_EQ(value("0 < x < 1", 2), 0);
  EXPECT_EQ(value("0 < x < 1", 0.5), 1);
}

TEST(Parser, PointsAtTheFault) {
  const auto fault = [](const std::string &text) { return complaint([&] { parse(text); }); };
  EXPECT_EQ(fault("1 + * 2"), "column 5: expected a number, a name or '('\n    1 + * 2\n        ^");
  EXPECT_TRUE(
      fault("x + sigam").starts_with("column 5: unknown name 'sigam'; did you mean 'sigma'"));
  EXPECT_TRUE(fault("tahn(x)").starts_with("column 1: unknown name 'tahn'; did you mean 'tan"));
  EXPECT_TRUE(fault("2x").starts_with("column 2: expected an operator; a product needs '*'"));
  EXPECT_TRUE(fault("sin(x, y)").starts_with("column 1: 'sin' takes 1 argument, not 2"));
  EXPECT_TRUE(fault(std::string(5000, '(')).starts_with("column 201: nested more than 200 deep"));
}

TEST(Formula, TextParsesToTheSameFunction) {
  for_random_formulas([](const Formula &formula, const auto &point, double expected) {
    EXPECT_NEAR(parse(formula.text(names))(point), expected, 1e-7);
  });
}

TEST(Formula, DerivativesMatchDifferences) {
  unsigned n_checked = 0;
  for_random_formulas([&](const Formula &formula, const auto &point, double centre) {
    constexpr double h = 1e-6;
    const double right = (formula(std::array{point[0] + h, point[1]}) - centre) / h;
    const double left = (centre - formula(std::array{point[0] - h, point[1]})) / h;
    const double exact = formula.derivative(0)(point);
    if (std::abs(right - left) < 1e-3 && std::isfinite(exact)) {
      EXPECT_NEAR(exact, (left + right) / 2, 1e-5 * (1 + std::abs(exact)));
      ++n_checked;
    }
  });
  EXPECT_GT(n_checked, 2000);
}

TEST(Formula, SoftplusAndLogisticDoNotOverflow) {
  const std::array far{2000.0, 0.0};
  EXPECT_EQ(parse("log(1 + exp(x))")(far), 2000);
  EXPECT_NEAR(parse("log(exp(x) + 1)").derivative(0)(far), 1, 1e-15);
  EXPECT_NEAR(parse("1/(1 + exp(x))").derivative(0)(far), 0, 1e-300);
}

TEST(Evaluator, AgreesWithTheTree) {
  for_random_formulas([](const Formula &formula, const auto &point, double expected) {
    const std::vector<double> x(131, point[0]);
    const auto values = Evaluator(formula)(std::array<Argument, 2>{x, point[1]}, x.size());
    EXPECT_NEAR(values.front(), expected, 1e-9);
    EXPECT_EQ(values.back(), values.front());
  });
}

TEST(Interval, BoundsHoldTheValues) {
  for_random_formulas([](const Formula &formula, const auto &point, double expected) {
    const Box box{{point[0] - 0.3, point[0] + 0.1}, {point[1] - 0.01, point[1] + 1}};
    const Interval range = bounds(Tape(formula), box);
    EXPECT_LE(range.lower, expected + 1e-10);
    EXPECT_GE(range.upper, expected - 1e-10);
  });
}

TEST(Switches, NestedOnesAreFoundOnce) {
  const Formula formula = parse("abs(abs(x) - 1) + max(x, y) + (x > 0)");
  std::vector<std::string> texts;
  for (const Switch &one : switching_functions(formula))
    texts.push_back(one.function.text(names) + (one.may_jump ? " jumps" : ""));
  EXPECT_EQ(texts, (std::vector<std::string>{"x jumps", "abs(x) - 1", "x - y"}));

  const auto positions = switch_positions(formula, 0, {-5, 4});
  ASSERT_EQ(positions.size(), 3);
  for (int i = 0; i < 3; ++i)
    EXPECT_NEAR(positions[i], i - 1, 1e-15);
  EXPECT_EQ(switch_positions(parse("mod(y, 0.4) < 0.25"), 1, {0.1, 1}).size(), 4);
}

TEST(Switches, JumpsAreToldFromKinks) {
  const Box box{{-1, 1}, {-1, 1}};
  const std::array moving{0U};
  EXPECT_EQ(find_jump(parse("sign(x + y)"), box, moving).exists, Truth::yes);
  EXPECT_EQ(find_jump(parse("if(x > 0.2, x, 0)"), box, moving).exists, Truth::yes);
  EXPECT_EQ(find_jump(parse("if(x + y > 0, x + y, 0.1*(x + y))"), box, moving).exists, Truth::no);
  EXPECT_EQ(find_jump(parse("x*(y > 0)"), box, moving).exists, Truth::no);
}

TEST(DensityCover, FindsGaussiansOfAnyWidthAnywhere) {
  for (const double width : {1e-7, 0.3, 1e4})
    for (const double offset : {0.0, 3.0, -1000.0}) {
      const Constants constants{{"s", width}, {"m", offset * width}};
      const auto cover = cover_density(
          parse_formula("exp(-(x - m)^2/(2*s^2) - (y - 5)^2/2)", names, constants), Box(2), 1e-8);
      EXPECT_NEAR(std::log2(cover.mass / (2 * std::numbers::pi * width)), 0, 1);
      // A normal law has 1e-8 of its mass beyond 5.6 standard deviations.
      const double reach = (cover.hull[0].upper - offset * width) / width;
      EXPECT_GT(reach, 5.6);
      EXPECT_LT(reach, 8.5);
    }
}

TEST(DensityCover, FindsSeparatePeaksRidgesAndBoxes) {
  const auto hull = [](std::string_view text) {
    return cover_density(parse(text), Box(2), 1e-8).hull[0];
  };
  EXPECT_NEAR(hull("exp(-x^2 - y^2) + 1e3*exp(-1e6*(x - 50)^2 - y^2)").upper, 50, 3);
  EXPECT_NEAR(hull("exp(-(x^2 - 1.8*x*y + y^2)/(2*0.19))").upper, 7.5, 1.9);
  EXPECT_NEAR(hull("1/(1 + x^2 - x*y + y^2)^20").upper, 2, 0.6);
  EXPECT_NEAR(hull("(abs(x - 7) < 0.01)*(abs(y) < 1)").width(), 0.02, 0.01);
}

TEST(DensityCover, RefusesWhatIsNoDensity) {
  const auto fault = [](std::string_view text) {
    return complaint([&] { cover_density(parse(text), Box(2), 1e-8); });
  };
  EXPECT_NE(fault("exp(-x^2)").find("does not decay along variable 2"), std::string::npos);
  EXPECT_NE(fault("1").find("does not decay"), std::string::npos);
  EXPECT_NE(fault("0*x").find("no mass"), std::string::npos);
  EXPECT_NE(fault("x*exp(-x^2 - y^2)").find("not negative"), std::string::npos);
  EXPECT_NE(fault("sqrt(x)*exp(-x^2 - y^2)").find("undefined"), std::string::npos);
}

TEST(Formula, TheTextOfNestedChainsIsCutShort) {
  std::string text = "x";
  for (int level = 0; level < 60; ++level)
    text = "(0 < " + text + " < 1)";
  EXPECT_LT(parse(text).text(names).size(), 1'100'000U);
}

TEST(Switches, TooManyToSeparateDoNotPassForFew) {
  EXPECT_EQ(switch_positions(parse("floor(x)"), 0, {0.5, 10'000.5}).size(), 10'000U);
  EXPECT_GT(switch_positions(parse("floor(2^20*x)"), 0, {0, 1}).size(), 10'000U);
}

} // namespace
} // namespace rhoflow
