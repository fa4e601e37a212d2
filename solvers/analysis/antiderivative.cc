#include "solvers/analysis/antiderivative.h"

#include "solvers/analysis/switches.h"

#include <map>
#include <numbers>
#include <set>

// Risch and Norman's heuristic: write the field as polynomials in its other subformulas, the atoms,
// guess the terms of the integral, and solve a linear system for their coefficients.
namespace rhoflow {
namespace {

/// The exponent of each atom that occurs.
using Monomial = std::map<unsigned, double>;
using Polynomial = std::map<Monomial, double>;

/// Larger expansions are given up.
constexpr std::size_t max_terms = 400;
struct BeyondAlgebra {};

Formula applied(Operation operation, const Formula &a) {
  return Formula::apply(operation, {a});
}

Formula power_of(const Formula &base, double exponent) {
  return Formula::apply(Operation::power, {base, exponent});
}

/// Adds a multiple of `other`. Terms that cancel to round-off vanish.
template <class Terms>
void add_multiple(Terms &sum, double factor, const Terms &other) {
  for (const auto &[key, coefficient] : other) {
    double &own = sum[key];
    own += factor * coefficient;
    if (std::abs(own) <= 1e-14 * std::abs(factor * coefficient))
      sum.erase(key);
  }
}

class Algebra {
public:
  explicit Algebra(std::span<const double> centre) : centre(centre) {}

  Polynomial expand(const Formula &formula) {
    return Tape(formula).fold<Polynomial>(
        [&](const Formula &part, const Polynomial &a, const Polynomial &b, const Polynomial &c) {
          return expanded(part, a, b, c);
        });
  }

  Formula formula_of(const Monomial &monomial) const {
    Formula product = 1;
    for (const auto &[index, exponent] : monomial)
      product = product * power_of(atoms[index], exponent);
    return product;
  }

  std::vector<Formula> atoms;

private:
  std::span<const double> centre;
  /// Atoms are the same if their operation and their expanded operands are.
  std::map<std::tuple<Operation, Polynomial, Polynomial, unsigned>, unsigned> indices;

  static Polynomial constant(double value) {
    return value == 0 ? Polynomial() : Polynomial{{Monomial(), value}};
  }

  static Polynomial sum(Polynomial a, double factor, const Polynomial &b) {
    add_multiple(a, factor, b);
    return a;
  }

  Polynomial atom(const Formula &formula, Operation kind, const Polynomial &a,
                  const Polynomial &b = {}, unsigned variable = 0, double exponent = 1) {
    const auto [entry, is_new] = indices.try_emplace({kind, a, b, variable}, atoms.size());
    if (is_new)
      atoms.push_back(formula);
    return {{{{entry->second, exponent}}, 1}};
  }

  Polynomial product(const Polynomial &a, const Polynomial &b) const {
    Polynomial result;
    for (const auto &[left, x] : a)
      for (const auto &[right, y] : b) {
        Monomial both = left;
        add_multiple(both, 1, right);
        // A sign's square is 1, but on its switch.
        for (auto &[index, exponent] : both)
          if (atoms[index].operation() == Operation::sign)
            exponent = std::abs(std::fmod(exponent, 2));
        std::erase_if(both, [](const auto &factor) { return factor.second == 0; });
        add_multiple(result, x, Polynomial{{both, y}});
        if (result.size() > max_terms)
          throw BeyondAlgebra();
      }
    return result;
  }

  Polynomial sign_of(const Formula &formula, const Polynomial &a) {
    if (a.empty())
      return a;
    // Multiples of a function share one atom.
    const double lead = a.rbegin()->second;
    Polynomial monic = a;
    for (auto &term : monic)
      term.second /= lead;
    return sum(
        {}, lead > 0 ? 1 : -1,
        atom(applied(Operation::sign, lead > 0 ? formula : -formula), Operation::sign, monic));
  }

  Polynomial raised(const Formula &base, const Polynomial &a, double exponent) {
    constexpr double highest_expanded = 16;
    const bool is_whole = exponent == std::floor(exponent);
    if (is_whole && exponent >= 0 && exponent <= highest_expanded) {
      Polynomial result = constant(1);
      for (int k = 0; k < exponent; ++k)
        result = product(result, a);
      return result;
    }
    if (a.size() == 1 && (is_whole || (a.begin()->second == 1 && a.begin()->first.size() == 1 &&
                                       a.begin()->first.begin()->second == 1))) {
      Monomial powers;
      add_multiple(powers, exponent, a.begin()->first);
      return product(constant(std::pow(a.begin()->second, exponent)), {{powers, 1}});
    }
    return atom(base, Operation::power, a, {}, 0, exponent);
  }

  Polynomial expanded(const Formula &part, const Polynomial &a, const Polynomial &b,
                      const Polynomial &c) {
    using enum Operation;
    const auto operands = part.operands();
    const auto is_less = [&] {
      return sum(Algebra::constant(0.5), 0.5, sign_of(operands[1] - operands[0], sum(b, -1, a)));
    };
    switch (part.operation()) {
    case constant:
      return Algebra::constant(part.constant_value());
    case variable: {
      const unsigned index = part.variable_index();
      return sum(atom(part - centre[index], variable, {}, {}, index), 1,
                 Algebra::constant(centre[index]));
    }
    case negate:
      return sum({}, -1, a);
    case add:
      return sum(a, 1, b);
    case subtract:
      return sum(a, -1, b);
    case multiply:
      return product(a, b);
    case divide:
      return product(a, raised(operands[1], b, -1));
    case sqrt:
      return raised(operands[0], a, 0.5);
    case sign:
      return sign_of(operands[0], a);
    case abs:
      return product(a, sign_of(operands[0], a));
    case less:
    case less_equal:
      return is_less();
    case min:
      return sum(b, 1, product(is_less(), sum(a, -1, b)));
    case max:
      return sum(a, 1, product(is_less(), sum(b, -1, a)));
    case select:
      if (const Operation test = operands[0].operation(); test == less || test == less_equal)
        return sum(c, 1, product(a, sum(b, -1, c)));
      // The slope of a root is guarded at its tip only.
      if (operands[1].operation() == divide && operands[1].operands()[1].operation() == sqrt &&
          c.empty())
        return b;
      throw BeyondAlgebra();
    case power:
      if (operands[1].is_constant())
        return raised(operands[0], a, operands[1].constant_value());
      [[fallthrough]];
    default:
      return atom(part, part.operation(), a, operands.size() > 1 ? b : Polynomial());
    }
  }
};

/// A term that the integral may have. Its gradient is `outer` times that of `inner`, which spares
/// the algebra identities such as that between tanh and the slope of log cosh.
struct Primitive {
  Formula value;
  Formula outer;
  Formula inner;
};

/// The integral of atom^exponent by the atom itself, and by its operand.
std::vector<Primitive> primitives_of(const Formula &atom, double exponent) {
  using enum Operation;
  const Formula term = power_of(atom, exponent);
  std::vector<Primitive> found;
  if (atom.operation() != sign)
    found.push_back({exponent == -1 ? applied(log, applied(abs, atom))
                                    : power_of(atom, exponent + 1) / (exponent + 1),
                     term, atom});
  if (atom.operands().size() != 1 || exponent != 1)
    return found;
  const Formula &u = atom.operands()[0];
  const auto add_one = [&](const Formula &value) { found.push_back({value, term, u}); };
  switch (atom.operation()) {
  case sign:
    add_one(applied(abs, u));
    break;
  case exp:
    add_one(atom);
    break;
  case sin:
    add_one(-applied(cos, u));
    break;
  case cos:
    add_one(applied(sin, u));
    break;
  case sinh:
    add_one(applied(cosh, u));
    break;
  case cosh:
    add_one(applied(sinh, u));
    break;
  case tanh:
    add_one(applied(softplus, 2 * u) - u);
    break;
  case sigmoid:
    add_one(applied(softplus, u));
    break;
  case atan:
    add_one(u * atom - applied(log, 1 + u * u) / 2);
    break;
  case log:
    add_one(u * atom - u);
    break;
  case erf:
    add_one(u * atom + std::numbers::inv_sqrtpi * applied(exp, -(u * u)));
    break;
  default:
    break;
  }
  return found;
}

/// Sparse Gaussian elimination on the gradients of the guessed terms. Earlier ones are preferred.
class Integration {
public:
  Integration(std::span<const Formula> field, std::span<const double> centre)
      : field(field), algebra(centre) {}

  std::optional<Formula> run() {
    Row target{components([&](unsigned d) { return field[d]; }), {}};
    // Powers as they were typed do not cancel far from the centre, as their expansions would.
    for (const Tape::Step &step : Tape(field).steps)
      if (const auto operands = step.formula.operands();
          step.formula.operation() == Operation::power && operands[1].is_constant() &&
          operands[1].constant_value() > 0)
        for (const double exponent : {operands[1].constant_value(), 1.0})
          guess(primitives_of(operands[0], exponent).front(), 1);
    for (const auto &[key, coefficient] : Gradient(target.gradient))
      guess_for(key.first, key.second);
    reduce(target);
    if (!target.gradient.empty())
      return std::nullopt;
    Formula integral;
    for (const auto &[index, coefficient] : target.weights)
      integral = integral - coefficient * terms[index];
    return integral;
  }

private:
  using Gradient = std::map<std::pair<unsigned, Monomial>, double>;
  struct Row {
    Gradient gradient;
    std::map<unsigned, double> weights; ///< Of the terms that it has taken in.
  };

  std::span<const Formula> field;
  Algebra algebra;
  std::vector<Formula> terms;
  std::vector<Row> rows; ///< None has the last monomial of an earlier one.

  template <class Component>
  Gradient components(const Component &component) {
    Gradient gradient;
    for (unsigned d = 0; d < field.size(); ++d)
      for (const auto &[monomial, coefficient] : algebra.expand(component(d)))
        gradient[{d, monomial}] = coefficient;
    if (gradient.size() > max_terms)
      throw BeyondAlgebra();
    return gradient;
  }

  void reduce(Row &row) const {
    for (const Row &earlier : rows) {
      const auto &[pivot, value] = *earlier.gradient.rbegin();
      if (const auto found = row.gradient.find(pivot); found != row.gradient.end()) {
        const double factor = -found->second / value;
        add_multiple(row.gradient, factor, earlier.gradient);
        add_multiple(row.weights, factor, earlier.weights);
      }
    }
  }

  void guess(const Primitive &primitive, const Formula &factor) {
    const Formula term = factor * primitive.value;
    if (std::ranges::any_of(switching_functions(term), &Switch::may_jump))
      return;
    Row row{components([&](unsigned d) {
              return factor * primitive.outer * primitive.inner.derivative(d) +
                     factor.derivative(d) * primitive.value;
            }),
            {{terms.size(), 1}}};
    reduce(row);
    if (row.gradient.empty())
      return;
    terms.push_back(term);
    rows.push_back(std::move(row));
  }

  /// Terms whose derivative by a variable may hold this monomial.
  void guess_for(unsigned variable, const Monomial &monomial) {
    Monomial fixed = monomial;
    std::erase_if(fixed, [&](const auto &factor) {
      return algebra.atoms[factor.first].depends_on(variable);
    });
    if (fixed.size() == monomial.size())
      guess({Formula::variable(variable), 1, Formula::variable(variable)},
            algebra.formula_of(fixed));
    for (const auto &[index, exponent] : monomial) {
      Monomial rest = monomial;
      rest.erase(index);
      if (!fixed.contains(index))
        for (const Primitive &primitive : primitives_of(algebra.atoms[index], exponent))
          for (const Monomial &factor : std::set{Monomial(), fixed, rest})
            guess(primitive, algebra.formula_of(factor));
    }
  }
};

/// Whether a branch that is not taken may be undefined, so that it must not be evaluated.
bool guards_a_branch(const Tape &tape) {
  using enum Operation;
  const auto has = [&](std::initializer_list<Operation> operations) {
    return std::ranges::any_of(tape.steps, [&](const Tape::Step &step) {
      const auto operands = step.formula.operands();
      const bool is_total =
          operands.size() == 2 && operands[1].is_constant() &&
          (step.formula.operation() == divide ||
           (operands[1].constant_value() > 0 && std::fmod(operands[1].constant_value(), 1) == 0));
      return !is_total && std::ranges::contains(operations, step.formula.operation());
    });
  };
  return has({select}) && has({sqrt, log, divide, power, asin, acos, acosh, atanh});
}

} // namespace

std::optional<Formula> antiderivative(std::span<const Formula> field,
                                      std::span<const double> centre) {
  const Tape tape(field);
  if (tape.steps.size() > max_terms || guards_a_branch(tape))
    return std::nullopt;
  try {
    return Integration(field, centre).run();
  } catch (const BeyondAlgebra &) {
    return std::nullopt;
  }
}

} // namespace rhoflow
