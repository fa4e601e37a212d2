#include "solvers/analysis/bounds.h"
#include "solvers/analysis/switches.h"
#include "solvers/formula/evaluator.h"
#include "solvers/formula/parser.h"

#include <gtest/gtest.h>

#include <numbers>

namespace rhoflow {
namespace {

const std::vector<std::string> only_x{"x"};

Formula in_x(std::string_view text) {
  return parse_formula(text, only_x, {});
}

TEST(MuParser, FunctionsHaveValuesSlopesAndBounds) {
  constexpr double x = 0.6;
  const std::vector<std::tuple<std::string, double, double>> cases{
      {"pow(x, 3)", 0.216, 1.08},
      {"ln(x)", std::log(x), 1 / x},
      {"log2(x)", std::log2(x), 1 / (x * std::numbers::ln2)},
      {"log10(x)", std::log10(x), 1 / (x * std::numbers::ln10)},
      {"asinh(x)", std::log(x + std::sqrt(1.36)), 1 / std::sqrt(1.36)},
      {"acosh(1/x)", std::log(3.0), -1 / (x * 0.8)},
      {"atanh(x)", std::numbers::ln2, 1 / 0.64},
      {"sec(x)", 1 / std::cos(x), std::tan(x) / std::cos(x)},
      {"csc(x)", 1 / std::sin(x), -1 / (std::tan(x) * std::sin(x))},
      {"cot(x)", 1 / std::tan(x), -std::pow(std::sin(x), -2)},
      {"erfc(x)", 1 - std::erf(x), -2 * std::numbers::inv_sqrtpi * std::exp(-0.36)},
      {"ceil(x) + ceil(-x) + 10*rint(x) + 100*rint(-x)", -89, 0},
      {"Pi*x + _pi", 1.6 * std::numbers::pi, std::numbers::pi}};
  for (const auto &[text, value, slope] : cases) {
    SCOPED_TRACE(text);
    const Formula formula = in_x(text);
    EXPECT_NEAR(formula(std::array{x}), value, 1e-14);
    EXPECT_NEAR(Evaluator(formula)(std::array{Argument(x)}, 9).back(), value, 1e-14);
    EXPECT_NEAR(formula.derivative(0)(std::array{x}), slope, 1e-14);
    const Interval range = bounds(Tape(formula), Box{{x - 0.01, x + 0.01}});
    EXPECT_TRUE(range.contains(value));
    EXPECT_LT(range.width(), 0.1);
  }
  EXPECT_NEAR(in_x("erfc(x)")(std::array{10.0}) / 2.088487583762545e-45, 1, 1e-14);
  EXPECT_EQ(in_x("rint(x) + ceil(log10(1000*x/x)) + floor(log2(8*x/x))")(std::array{2.5}),
            3 + 3 + 3);
}

TEST(MuParser, LogicBindsAsInC) {
  const Formula formula = in_x("x < 0 || x > 1 && x < 2 ? 5 : x > 3 ? 2*x : -1");
  for (const auto &[x, value] : {std::pair{-1.0, 5.0}, {0.5, -1}, {1.5, 5}, {2.5, -1}, {4, 8}})
    EXPECT_EQ(formula(std::array{x}), value);
  EXPECT_EQ(formula.derivative(0)(std::array{4.0}), 2);
  EXPECT_EQ(switch_positions(formula, 0, {-5, 5}).size(), 4);
  EXPECT_EQ(in_x("(x && 3) + (0 || x)")(std::array{0.2}), 2);
  EXPECT_EQ(switch_positions(in_x("ceil(x) + rint(x)"), 0, {0.1, 2.1}).size(), 4);
  EXPECT_THROW(in_x("x > 0 ? 1"), FormulaError);
}

TEST(MuParser, NamesOfFunctionsStayFreeForConstants) {
  EXPECT_EQ(parse_formula("sec*sec(0) + Pi", only_x, {{"sec", 2}, {"Pi", 3}}).constant_value(), 5);
}

} // namespace
} // namespace rhoflow
