#include "solvers/formula/parser.h"

#include "solvers/formula/nearest_name.h"

#include <cctype>
#include <charconv>
#include <format>
#include <limits>
#include <numbers>

namespace rhoflow {
namespace {

constexpr std::size_t max_length = 100'000;
constexpr unsigned max_nesting = 200;
constexpr unsigned max_depth = 6'000;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_name_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) || c == '_' || byte >= 0x80;
}

bool starts_character(char byte) {
  return (byte & 0xC0) != 0x80;
}

/// A function that is spelt out in operations, which bring its derivative, bounds and kinks.
struct Shorthand {
  std::string_view name;
  std::string_view meaning; ///< In a and b.
  unsigned n_arguments = 1;
};

// rint rounds halves upwards, as muParser's does.
constexpr auto shorthands = std::to_array<Shorthand>({{"relu", "max(0, a)"},
                                                      {"pow", "a^b", 2},
                                                      {"ln", "log(a)"},
                                                      {"log2", "log(a)/log(2)"},
                                                      {"log10", "log(a)/log(10)"},
                                                      {"sec", "1/cos(a)"},
                                                      {"csc", "1/sin(a)"},
                                                      {"cot", "cos(a)/sin(a)"},
                                                      {"ceil", "-floor(-a)"},
                                                      {"rint", "floor(a + 0.5)"}});

/// 1 where the formula is not zero, and else 0.
Formula truth_of(const Formula &formula) {
  const Operation operation = formula.operation();
  const bool is_comparison = operation >= Operation::less && operation <= Operation::not_equal;
  return is_comparison ? formula : Formula::apply(Operation::select, {formula, 1, 0});
}

class Parser {
public:
  Parser(std::string_view text, std::span<const std::string> variables, const Constants &constants)
      : text(text), variables(variables), constants(constants) {}

  Formula whole() {
    Formula formula = conditional();
    if (peek() == ')')
      fail("this ')' closes nothing");
    if (position < text.size())
      fail_after_operand("an operator");
    return formula;
  }

private:
  std::string_view text;
  std::span<const std::string> variables;
  const Constants &constants;
  std::size_t position = 0;
  unsigned nesting = 0;

  [[noreturn]] void fail(std::string_view cause) const {
    constexpr std::size_t context = 50;
    std::size_t begin = position - std::min(position, context);
    std::size_t end = std::min(text.size(), position + context);
    while (begin > 0 && !starts_character(text[begin]))
      --begin;
    while (end < text.size() && !starts_character(text[end]))
      ++end;
    const auto columns_from = [&](std::size_t first) {
      return std::ranges::count_if(text.substr(first, position - first), starts_character);
    };
    throw FormulaError(std::format("column {}: {}\n    {}\n    {:>{}}", columns_from(0) + 1, cause,
                                   text.substr(begin, end - begin), '^', columns_from(begin) + 1));
  }

  [[noreturn]] void fail_after_operand(std::string_view expected) {
    const bool operand_follows = is_name_character(peek()) || peek() == '(';
    const char *const advice =
        operand_follows
            ? "; a product needs '*'"
            : (peek() == ',' ? "; decimals take a point, and ';' separates formulas" : "");
    fail(std::format("expected {}{}", expected, advice));
  }

  char peek() {
    while (position < text.size() && std::isspace(static_cast<unsigned char>(text[position])))
      ++position;
    return position < text.size() ? text[position] : '\0';
  }

  bool accept(std::string_view symbol) {
    peek();
    const bool found = text.substr(position).starts_with(symbol);
    position += found ? symbol.size() : 0;
    return found;
  }

  Formula make(Operation operation, std::vector<Formula> operands) const {
    Formula formula = Formula::apply(operation, std::move(operands));
    if (formula.depth() > max_depth)
      fail(std::format("more than {} operations in a row", max_depth));
    return formula;
  }

  void enter() {
    if (++nesting > max_nesting)
      fail(std::format("nested more than {} deep", max_nesting));
  }

  Formula conditional() {
    Formula condition = disjunction();
    if (!accept("?"))
      return condition;
    enter();
    const Formula then = conditional();
    if (!accept(":"))
      fail_after_operand("':' after '?'");
    const Formula otherwise = conditional();
    --nesting;
    return make(Operation::select, {condition, then, otherwise});
  }

  Formula disjunction() {
    Formula any = conjunction();
    while (accept("||"))
      any = make(Operation::select, {any, 1, truth_of(conjunction())});
    return any;
  }

  Formula conjunction() {
    Formula all = comparison();
    while (accept("&&"))
      all = make(Operation::select, {all, truth_of(comparison()), 0});
    return all;
  }

  /// A chain such as 0 < x < 1 holds if each of its links does.
  Formula comparison() {
    struct Relation {
      std::string_view symbol;
      Operation operation;
      bool swapped;
    };
    static constexpr std::array<Relation, 6> relations{{{"<=", Operation::less_equal, false},
                                                        {">=", Operation::less_equal, true},
                                                        {"<", Operation::less, false},
                                                        {">", Operation::less, true},
                                                        {"==", Operation::equal, false},
                                                        {"!=", Operation::not_equal, false}}};
    Formula left = sum();
    std::optional<Formula> chain;
    while (true) {
      const auto *const relation =
          std::ranges::find_if(relations, [&](const Relation &r) { return accept(r.symbol); });
      if (relation == relations.end())
        return chain.value_or(left);
      const Formula right = sum();
      const Formula link = relation->swapped ? make(relation->operation, {right, left})
                                             : make(relation->operation, {left, right});
      chain = make(Operation::multiply, {chain.value_or(1), link});
      left = right;
    }
  }

  Formula sum() {
    Formula total = product();
    while (peek() == '+' || peek() == '-') {
      const auto operation = text[position++] == '+' ? Operation::add : Operation::subtract;
      total = make(operation, {total, product()});
    }
    return total;
  }

  Formula product() {
    Formula total = signed_power();
    while (peek() == '*' || peek() == '/') {
      const auto operation = text[position++] == '*' ? Operation::multiply : Operation::divide;
      total = make(operation, {total, signed_power()});
    }
    return total;
  }

  Formula signed_power() {
    enter();
    Formula value;
    if (accept("-"))
      value = -signed_power();
    else if (accept("+"))
      value = signed_power();
    else {
      value = atom();
      if (accept("^") || accept("**"))
        value = make(Operation::power, {value, signed_power()});
    }
    --nesting;
    return value;
  }

  Formula atom() {
    if (accept("(")) {
      Formula inner = conditional();
      if (!accept(")"))
        fail_after_operand("')'");
      return inner;
    }
    if (is_digit(peek()) || peek() == '.')
      return number();
    if (!is_name_character(peek()))
      fail("expected a number, a name or '('");
    const std::size_t start = position;
    while (position < text.size() && is_name_character(text[position]))
      ++position;
    const std::string_view name = text.substr(start, position - start);
    // A bracket tells a function from a variable or a constant of the same name.
    const bool is_call =
        peek() == '(' &&
        (function_named(name) || std::ranges::contains(shorthands, name, &Shorthand::name));
    if (const auto value = named_value(name); value && !is_call)
      return *value;
    return call(name, start);
  }

  Formula number() {
    double value = 0;
    const auto [end, error] =
        std::from_chars(text.data() + position, text.data() + text.size(), value);
    if (error != std::errc())
      fail("not a number within double precision");
    position = end - text.data();
    return value;
  }

  std::optional<Formula> named_value(std::string_view name) const {
    if (const auto variable = std::ranges::find(variables, name); variable != variables.end())
      return Formula::variable(variable - variables.begin());
    if (const auto constant = constants.find(name); constant != constants.end())
      return constant->second;
    if (name == "pi" || name == "Pi" || name == "_pi")
      return std::numbers::pi;
    if (name == "_e")
      return std::numbers::e;
    if (name == "inf")
      return std::numeric_limits<double>::infinity();
    return std::nullopt;
  }

  [[noreturn]] void fail_unknown(std::string_view name, std::size_t start) {
    std::vector<std::string> known(variables.begin(), variables.end());
    for (const auto &constant : constants)
      known.push_back(constant.first);
    known.emplace_back("pi");
    if (peek() == '(') {
      known = function_names();
      for (const Shorthand &shorthand : shorthands)
        known.emplace_back(shorthand.name);
    }
    position = start;
    for (const std::string_view sign : {"−", "–", "×", "·", "²", "³", "√", "≤", "≥", "π"})
      if (name.contains(sign))
        fail(std::format("'{}' is typography; formulas are typed with - * ^ sqrt <= >= pi", sign));
    fail(std::format("unknown name '{}'{}", name, suggestion(name, known)));
  }

  Formula call(std::string_view name, std::size_t start) {
    const auto operation = function_named(name);
    const auto *const shorthand = std::ranges::find(shorthands, name, &Shorthand::name);
    if (!operation && shorthand == shorthands.end())
      fail_unknown(name, start);
    if (!accept("("))
      fail(std::format("expected '(' after the function '{}'", name));
    std::vector<Formula> arguments;
    do
      arguments.push_back(conditional());
    while (accept(","));
    if (!accept(")"))
      fail_after_operand("',' or ')'");

    const unsigned n_expected = operation ? n_operands(*operation) : shorthand->n_arguments;
    const bool takes_more = name == "min" || name == "max";
    if (takes_more ? arguments.size() < n_expected : arguments.size() != n_expected) {
      position = start;
      fail(std::format("'{}' takes {} argument{}, not {}", name, n_expected,
                       n_expected == 1 ? "" : "s", arguments.size()));
    }
    if (!operation)
      return parse_formula(shorthand->meaning, std::array<std::string, 2>{"a", "b"}, {})
          .substitute(arguments);
    for (; takes_more && arguments.size() > 2; arguments.pop_back())
      arguments[1] = make(*operation, {arguments[1], arguments.back()});
    return make(*operation, std::move(arguments));
  }
};

} // namespace

Formula parse_formula(std::string_view text, std::span<const std::string> variables,
                      const Constants &constants) {
  if (text.size() > max_length)
    throw FormulaError(std::format("the formula is longer than {} characters", max_length));
  return Parser(text, variables, constants).whole();
}

bool is_name(std::string_view text) {
  return !text.empty() && !is_digit(text.front()) && std::ranges::all_of(text, is_name_character);
}

} // namespace rhoflow
