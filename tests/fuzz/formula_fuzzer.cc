#include "solvers/analysis/bounds.h"
#include "solvers/analysis/completed_squares.h"
#include "solvers/analysis/switches.h"
#include "solvers/formula/evaluator.h"
#include "solvers/formula/parser.h"
#include "tests/fuzz/fuzz_target.h"

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  const std::vector<std::string> names{"x", "y", "t"};
  const Formula formula = parse_formula(bytes, names, {{"a", 1.5}});
  std::vector<Formula> formulas{formula, formula.derivative(0), with_completed_squares(formula)};
  for (const Switch &one : switching_functions(formula))
    formulas.push_back(one.level_set());

  const std::vector<double> x{-1.25, 0, 0.7};
  std::vector<std::vector<double>> values(formulas.size(), x);
  std::vector<double *> results(values.size());
  std::ranges::transform(values, results.begin(), [](auto &column) { return column.data(); });
  const Evaluator evaluator(formulas);
  evaluator(std::array<Argument, 3>{x, 0.3, 2.0}, x.size(), results);

  const Interval range = bounds(Tape(formula), Box{{-2, 1}, {0, 1}, {2, 2}});
  require(range.lower <= range.upper, "bounds are in order");
  require(!formula.text(names).empty(), "a formula can be shown");
}

} // namespace rhoflow::testing
