#include "solvers/formula/formula.h"

#include <bit>
#include <cassert>
#include <cstdint>
#include <map>
#include <unordered_map>

namespace rhoflow {

struct Formula::Node {
  Operation operation = Operation::constant;
  double value = 0; ///< The constant, or the variable's index.
  std::vector<Formula> operands = {};
  unsigned depth = 1;
};

namespace {

/// u, if `sum` is 1 + exp(u).
std::optional<Formula> exponent_beside_one(const Formula &sum) {
  if (sum.operation() == Operation::add)
    for (const unsigned i : {0U, 1U})
      if (sum.operands()[i].equals(1) && sum.operands()[1 - i].operation() == Operation::exp)
        return sum.operands()[1 - i].operands()[0];
  return std::nullopt;
}

std::optional<Formula> simplified_quotient(const Formula &a, const Formula &b) {
  if (a.equals(0) || b.equals(1))
    return a;
  // Spelt out, the logistic function overflows in its derivative.
  if (const auto u = exponent_beside_one(b))
    return a * Formula::apply(Operation::sigmoid, {-*u});
  return std::nullopt;
}

std::optional<Formula> simplified(Operation operation, const std::vector<Formula> &operands) {
  const Formula &a = operands.front();
  const Formula &b = operands.back();
  switch (operation) {
  case Operation::negate:
    return a.operation() == Operation::negate ? std::optional(a.operands()[0]) : std::nullopt;
  case Operation::log:
    if (const auto u = exponent_beside_one(a))
      return Formula::apply(Operation::softplus, {*u});
    break;
  case Operation::add:
    if (a.equals(0) || b.equals(0))
      return a.equals(0) ? b : a;
    break;
  case Operation::subtract:
    if (a.equals(0) || b.equals(0))
      return b.equals(0) ? a : -b;
    break;
  case Operation::multiply:
    if (a.equals(0) || b.equals(1))
      return a;
    if (b.equals(0) || a.equals(1))
      return b;
    break;
  case Operation::divide:
    return simplified_quotient(a, b);
  case Operation::power:
    if (b.equals(0) || b.equals(1))
      return b.equals(0) ? Formula(1) : a;
    break;
  case Operation::select:
    if (a.is_constant() || (b.is_constant() && operands[1].equals(b.constant_value())))
      return a.equals(0) ? b : operands[1];
    break;
  default:
    break;
  }
  return std::nullopt;
}

} // namespace

Formula::Formula(Node node) : node(std::make_shared<const Node>(std::move(node))) {}

Formula::Formula(double constant) : Formula(Node{Operation::constant, constant}) {}

Formula Formula::variable(unsigned index) {
  return Formula(Node{Operation::variable, static_cast<double>(index)});
}

Formula Formula::apply(Operation operation, std::vector<Formula> operands) {
  assert(!operands.empty() && operands.size() == n_operands(operation));
  if (std::ranges::all_of(operands, &Formula::is_constant)) {
    std::array<double, 3> values{};
    std::ranges::transform(operands, values.begin(), &Formula::constant_value);
    return compute(operation, values[0], values[1], values[2]);
  }
  if (const auto simpler = simplified(operation, operands))
    return *simpler;
  const unsigned depth = 1 + std::ranges::max(operands, {}, &Formula::depth).depth();
  return Formula(Node{operation, 0, std::move(operands), depth});
}

Operation Formula::operation() const {
  return node->operation;
}
std::span<const Formula> Formula::operands() const {
  return node->operands;
}
double Formula::constant_value() const {
  return node->value;
}
unsigned Formula::variable_index() const {
  return static_cast<unsigned>(node->value);
}
unsigned Formula::depth() const {
  return node->depth;
}

bool Formula::depends_on(unsigned variable) const {
  return std::ranges::binary_search(variables(), variable);
}

std::vector<unsigned> Formula::variables() const {
  std::vector<unsigned> indices;
  for (const auto &step : Tape(*this).steps)
    if (step.formula.operation() == Operation::variable)
      indices.push_back(step.formula.variable_index());
  std::ranges::sort(indices);
  return indices;
}

double Formula::operator()(std::span<const double> point) const {
  return Tape(*this)(point);
}

double Tape::operator()(std::span<const double> point) const {
  return fold<double>([&](const Formula &part, double a, double b, double c) {
    if (part.operation() == Operation::variable)
      return point[part.variable_index()];
    return part.is_constant() ? part.constant_value() : compute(part.operation(), a, b, c);
  });
}

Formula Formula::substitute(std::span<const Formula> replacements) const {
  return Tape(*this).fold<Formula>(
      [&](const Formula &part, const Formula &a, const Formula &b, const Formula &c) {
        if (part.operation() == Operation::variable && part.variable_index() < replacements.size())
          return replacements[part.variable_index()];
        return part.with_operands(a, b, c);
      });
}

Formula Formula::with_operands(const Formula &a, const Formula &b, const Formula &c) const {
  std::vector replaced{a, b, c};
  replaced.resize(operands().size());
  return replaced.empty() ? *this : apply(operation(), std::move(replaced));
}

Formula operator-(const Formula &a) {
  return Formula::apply(Operation::negate, {a});
}
Formula operator+(const Formula &a, const Formula &b) {
  return Formula::apply(Operation::add, {a, b});
}
Formula operator-(const Formula &a, const Formula &b) {
  return Formula::apply(Operation::subtract, {a, b});
}
Formula operator*(const Formula &a, const Formula &b) {
  return Formula::apply(Operation::multiply, {a, b});
}
Formula operator/(const Formula &a, const Formula &b) {
  return Formula::apply(Operation::divide, {a, b});
}

Tape::Tape(std::span<const Formula> formulas) {
  using Shape = std::tuple<Operation, std::uint64_t, std::array<unsigned, 3>>;
  std::map<Shape, unsigned> step_of_shape;
  std::unordered_map<const Formula::Node *, unsigned> step_of_node;

  // An explicit stack, because long sums are deep and worker threads have small stacks.
  for (const Formula &root : formulas) {
    std::vector<const Formula *> pending{&root};
    while (!pending.empty()) {
      const Formula &part = *pending.back();
      const std::size_t n_pending = pending.size();
      Step step{part};
      for (std::size_t i = part.operands().size(); i-- > 0;) {
        const Formula &operand = part.operands()[i];
        if (const auto known = step_of_node.find(operand.node.get()); known != step_of_node.end())
          step.operands[i] = known->second;
        else
          pending.push_back(&operand);
      }
      if (pending.size() > n_pending)
        continue;
      const Shape shape{part.operation(), std::bit_cast<std::uint64_t>(part.node->value),
                        step.operands};
      const auto [entry, is_new] = step_of_shape.try_emplace(shape, steps.size());
      if (is_new)
        steps.push_back(step);
      step_of_node[part.node.get()] = entry->second;
      pending.pop_back();
    }
    results.push_back(step_of_node.at(root.node.get()));
  }
}

} // namespace rhoflow
