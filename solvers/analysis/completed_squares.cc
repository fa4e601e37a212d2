#include "solvers/analysis/completed_squares.h"

#include "solvers/formula/interval.h"

namespace rhoflow {
namespace {

/// The degree as a polynomial, or infinity.
double degree(const Formula &term) {
  return Tape(term).fold<double>([](const Formula &part, double a, double b, double) {
    switch (part.operation()) {
    case Operation::constant:
      return 0.0;
    case Operation::variable:
      return 1.0;
    case Operation::negate:
      return a;
    case Operation::add:
    case Operation::subtract:
      return std::max(a, b);
    case Operation::multiply:
      return a + b;
    case Operation::divide:
      return b == 0 ? a : infinity;
    default:
      return part.operation() == Operation::power && part.operands()[1].equals(2) ? 2 * a
                                                                                  : infinity;
    }
  });
}

struct Terms {
  Formula quadratic;
  Formula rest;

  void add(const Formula &sum, double factor) {
    const Operation operation = sum.operation();
    const auto operands = sum.operands();
    if (operation == Operation::add || operation == Operation::subtract) {
      add(operands[0], factor);
      add(operands[1], operation == Operation::add ? factor : -factor);
    } else if (operation == Operation::negate)
      add(operands[0], -factor);
    else if (operation == Operation::divide && operands[1].is_constant())
      add(operands[0], factor / operands[1].constant_value());
    else if (operation == Operation::multiply && operands[0].is_constant())
      add(operands[1], factor * operands[0].constant_value());
    else {
      Formula &part = degree(sum) <= 2 ? quadratic : rest;
      part = part + factor * sum;
    }
  }
};

/// Eliminates one variable after another: q = slope^2 / (2 curvature) + q at its crest.
Formula completed(const Formula &exponent) {
  Terms terms;
  terms.add(exponent, 1);
  const auto variables = terms.quadratic.variables();
  if (variables.empty() || variables.size() > 3)
    return exponent;
  const std::vector<double> origin(variables.back() + 1);
  Formula squares;
  for (const unsigned i : variables) {
    const Formula slope = terms.quadratic.derivative(i);
    const double curvature = slope.derivative(i)(origin);
    if (!(curvature < 0))
      return exponent;
    std::vector<Formula> crest;
    for (unsigned j = 0; j <= i; ++j)
      crest.push_back(Formula::variable(j));
    crest[i] = -slope(origin) / curvature;
    for (const unsigned j : variables)
      if (j > i)
        crest[i] = crest[i] - slope.derivative(j)(origin) / curvature * Formula::variable(j);
    const Formula offset = Formula::variable(i) - crest[i];
    squares = squares + curvature / 2 * (offset * offset);
    terms.quadratic = terms.quadratic.substitute(crest);
  }
  return squares + terms.quadratic + terms.rest;
}

} // namespace

Formula with_completed_squares(const Formula &formula) {
  return Tape(formula).fold<Formula>(
      [](const Formula &part, const Formula &a, const Formula &b, const Formula &c) {
        return part.with_operands(part.operation() == Operation::exp ? completed(a) : a, b, c);
      });
}

} // namespace rhoflow
