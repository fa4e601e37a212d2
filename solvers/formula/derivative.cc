#include "solvers/formula/formula.h"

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

} // namespace

Formula Formula::derivative(unsigned variable) const {
  return Tape(*this).fold<Formula>(
      [&](const Formula &part, const Formula &da, const Formula &db, const Formula &dc) {
        if (part.operands().empty())
          return Formula(!part.is_constant() && part.variable_index() == variable ? 1 : 0);
        return chain_rule(part, da, db, dc);
      });
}

} // namespace rhoflow
