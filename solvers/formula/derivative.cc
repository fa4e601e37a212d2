#include "solvers/formula/gradient.h"

#include <map>
#include <numbers>

namespace rhoflow {
namespace {

Formula call(Operation operation, const Formula &a) {
  return Formula::apply(operation, {a});
}
Formula call(Operation operation, const Formula &a, const Formula &b) {
  return Formula::apply(operation, {a, b});
}
Formula choose(const Formula &condition, const Formula &then, const Formula &otherwise) {
  return Formula::apply(Operation::select, {condition, then, otherwise});
}

/// df/da, for a function f of one operand a.
Formula outer_derivative(const Formula &f) {
  using enum Operation;
  const Formula &a = f.operands()[0];
  switch (f.operation()) {
  case abs:
    return call(sign, a);
  case sqrt:
    // Zero at the tip of a cone such as sqrt(x^2 + y^2).
    return choose(a, 0.5 / f, 0);
  case exp:
    return f;
  case log:
    return 1 / a;
  case sin:
    return call(cos, a);
  case cos:
    return -call(sin, a);
  case tan:
    return 1 + f * f;
  case asin:
    return 1 / call(sqrt, 1 - a * a);
  case acos:
    return -1 / call(sqrt, 1 - a * a);
  case atan:
    return 1 / (1 + a * a);
  case sinh:
    return call(cosh, a);
  case cosh:
    return call(sinh, a);
  case tanh:
    return 1 - f * f;
  case asinh:
    return 1 / call(sqrt, a * a + 1);
  case acosh:
    return 1 / call(sqrt, (a - 1) * (a + 1));
  case atanh:
    return 1 / ((1 - a) * (1 + a));
  case erfc:
    return -2 * std::numbers::inv_sqrtpi * call(exp, -(a * a));
  case erf:
    return 2 * std::numbers::inv_sqrtpi * call(exp, -(a * a));
  case softplus:
    return call(sigmoid, a);
  case sigmoid:
    return f * (1 - f);
  default:
    return 0;
  }
}

Formula chain_rule(const Formula &f, const Formula &da, const Formula &db, const Formula &dc) {
  using enum Operation;
  if (f.operation() == negate)
    return -da;
  if (f.operands().size() == 1)
    return outer_derivative(f) * da;
  const Formula &a = f.operands()[0];
  const Formula &b = f.operands()[1];
  switch (f.operation()) {
  case add:
    return da + db;
  case subtract:
    return da - db;
  case multiply:
    return da * b + a * db;
  case divide:
    return (da - f * db) / b;
  case power:
    return b * call(power, a, b - 1) * da + f * call(log, a) * db;
  case min:
    return choose(call(less, b, a), db, da);
  case max:
    return choose(call(less, a, b), db, da);
  case mod:
    return da - call(floor, a / b) * db;
  case atan2:
    return (b * da - a * db) / (a * a + b * b);
  case select:
    return choose(a, db, dc);
  default:
    return 0;
  }
}

/// Differentiates one formula by one variable after another, visiting only the parts that use it.
class Differentiator {
public:
  explicit Differentiator(const Formula &formula)
      : tape(formula), users(tape.steps.size()), slopes(tape.steps.size(), zero) {
    for (unsigned i = 0; i < tape.steps.size(); ++i) {
      const auto &[part, operands] = tape.steps[i];
      if (part.operation() == Operation::variable)
        step_of_variable[part.variable_index()] = i;
      for (const unsigned operand : std::span(operands).first(part.operands().size()))
        users[operand].push_back(i);
    }
  }

  Formula by(unsigned variable) {
    const auto first = step_of_variable.find(variable);
    if (first == step_of_variable.end())
      return zero;
    std::vector<bool> is_reached(tape.steps.size());
    is_reached[first->second] = true;
    for (unsigned i = first->second; i < tape.steps.size(); ++i) {
      if (!is_reached[i])
        continue;
      slopes[i] = slope_at(tape.steps[i]);
      for (const unsigned user : users[i])
        is_reached[user] = true;
    }
    Formula result = slopes[tape.results[0]];
    for (unsigned i = first->second; i < tape.steps.size(); ++i)
      if (is_reached[i])
        slopes[i] = zero;
    return result;
  }

private:
  Formula slope_at(const Tape::Step &step) const {
    const auto [a, b, c] = step.operands;
    if (step.formula.operation() == Operation::variable)
      return 1;
    // Most steps of a long sum only pass the slope on.
    if (step.formula.operation() == Operation::add && slopes[b].equals(0))
      return slopes[a];
    return chain_rule(step.formula, slopes[a], slopes[b], slopes[c]);
  }

  const Formula zero;
  Tape tape;
  std::vector<std::vector<unsigned>> users;
  std::vector<Formula> slopes;
  std::map<unsigned, unsigned> step_of_variable;
};

} // namespace

Formula Formula::derivative(unsigned variable) const {
  return Differentiator(*this).by(variable);
}

std::vector<Formula> gradient_of(const Formula &formula, unsigned n_variables) {
  Differentiator differentiator(formula);
  std::vector<Formula> gradient(n_variables);
  for (unsigned variable = 0; variable < n_variables; ++variable)
    gradient[variable] = differentiator.by(variable);
  return gradient;
}

} // namespace rhoflow
