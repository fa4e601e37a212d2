#pragma once

#include "solvers/formula/operation.h"

#include <array>
#include <memory>
#include <span>
#include <stdexcept>

namespace rhoflow {

/// A formula cannot be read, or cannot serve its purpose. The message gives the cause only.
class FormulaError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// An immutable expression tree in numbered variables. Copies are cheap.
/// Building one folds constants and drops neutral terms.
class Formula {
public:
  Formula(double constant = 0);
  static Formula variable(unsigned index);
  static Formula apply(Operation operation, std::vector<Formula> operands);

  Operation operation() const;
  std::span<const Formula> operands() const;
  double constant_value() const;
  unsigned variable_index() const;
  unsigned depth() const;

  bool is_constant() const { return operation() == Operation::constant; }
  bool equals(double value) const { return is_constant() && constant_value() == value; }
  bool depends_on(unsigned variable) const;
  /// The variables that occur, in increasing order.
  std::vector<unsigned> variables() const;

  /// For single values only: `Evaluator` is a thousand times faster.
  double operator()(std::span<const double> point) const;

  /// Exact wherever no switching function is zero; on a kink, an element of the subdifferential.
  Formula derivative(unsigned variable) const;
  /// Puts `replacements[i]` in place of variable i. Later variables stay.
  Formula substitute(std::span<const Formula> replacements) const;
  /// The same operation on the first few of these operands.
  Formula with_operands(const Formula &a, const Formula &b, const Formula &c) const;
  /// Text that parses to the same function, with constants rounded to 12 digits.
  std::string text(std::span<const std::string> names) const;

private:
  friend struct Tape;
  struct Node;
  explicit Formula(Node node);
  std::shared_ptr<const Node> node;
};

Formula operator-(const Formula &a);
Formula operator+(const Formula &a, const Formula &b);
Formula operator-(const Formula &a, const Formula &b);
Formula operator*(const Formula &a, const Formula &b);
Formula operator/(const Formula &a, const Formula &b);

/// The distinct subformulas of some formulas, each after its operands.
struct Tape {
  struct Step {
    Formula formula;
    std::array<unsigned, 3> operands{}; ///< Positions in `steps`; unused ones are 0.
  };

  explicit Tape(std::span<const Formula> formulas);
  explicit Tape(const Formula &formula) : Tape(std::span(&formula, 1)) {}

  /// Computes `rule(formula, a, b, c)` for every step, where a, b and c are the values of its
  /// operands.
  template <class Value, class Rule>
  std::vector<Value> fold_steps(const Rule &rule) const {
    std::vector<Value> values(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const auto [a, b, c] = steps[i].operands;
      values[i] = rule(steps[i].formula, values[a], values[b], values[c]);
    }
    return values;
  }

  /// The same, for the value of the first formula.
  template <class Value, class Rule>
  Value fold(const Rule &rule) const {
    return fold_steps<Value>(rule)[results.front()];
  }

  /// The first formula's value.
  double operator()(std::span<const double> point) const;

  std::vector<Step> steps;
  std::vector<unsigned> results; ///< The step of each formula.
};

} // namespace rhoflow
