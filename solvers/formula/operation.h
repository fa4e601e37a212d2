#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rhoflow {

// Ordered by the number of operands.
enum class Operation {
  constant,
  variable,

  negate,
  abs,
  sign,
  floor,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  erfc,
  softplus,
  sigmoid,

  add,
  subtract,
  multiply,
  divide,
  power,
  min,
  max,
  mod,
  atan2,
  less,
  less_equal,
  equal,
  not_equal,

  select
};

constexpr unsigned n_operands(Operation operation) {
  if (operation <= Operation::variable)
    return 0;
  if (operation < Operation::add)
    return 1;
  return operation < Operation::select ? 2 : 3;
}

/// The function's name or the operator's symbol, as typed.
std::string_view spelling(Operation operation);
std::optional<Operation> function_named(std::string_view name);
std::vector<std::string> function_names();

/// Calls `use(f)`, where f(a, b, c) is what `operation` means for numbers.
/// Scalar and vectorised evaluation both come from here, so each f is free of branches.
template <class Use>
decltype(auto) with_meaning(Operation operation, Use &&use) {
  // Vector libraries leave their fast path where exp underflows.
  const auto quick_exp = [](double a) {
    constexpr double underflow = -700;
    return std::exp(a < underflow ? underflow : a) * (a < underflow ? 0.0 : 1.0);
  };
#define RHOFLOW_MEANING(name, value)                                                               \
  case Operation::name:                                                                            \
    return use([&]([[maybe_unused]] double a, [[maybe_unused]] double b,                           \
                   [[maybe_unused]] double c) -> double { return (value); })
  switch (operation) {
    RHOFLOW_MEANING(negate, -a);
    RHOFLOW_MEANING(abs, std::abs(a));
    RHOFLOW_MEANING(sign, a > 0 ? 1.0 : (a < 0 ? -1.0 : a));
    RHOFLOW_MEANING(floor, std::floor(a));
    RHOFLOW_MEANING(sqrt, std::sqrt(a));
    RHOFLOW_MEANING(exp, quick_exp(a));
    RHOFLOW_MEANING(log, std::log(a));
    RHOFLOW_MEANING(sin, std::sin(a));
    RHOFLOW_MEANING(cos, std::cos(a));
    RHOFLOW_MEANING(tan, std::tan(a));
    RHOFLOW_MEANING(asin, std::asin(a));
    RHOFLOW_MEANING(acos, std::acos(a));
    RHOFLOW_MEANING(atan, std::atan(a));
    RHOFLOW_MEANING(sinh, std::sinh(a));
    RHOFLOW_MEANING(cosh, std::cosh(a));
    RHOFLOW_MEANING(tanh, std::tanh(a));
    RHOFLOW_MEANING(asinh, std::asinh(a));
    RHOFLOW_MEANING(acosh, std::acosh(a));
    RHOFLOW_MEANING(atanh, std::atanh(a));
    RHOFLOW_MEANING(erf, std::erf(a));
    RHOFLOW_MEANING(erfc, std::erfc(a));
    RHOFLOW_MEANING(softplus, (a > 0 ? a : 0.0) + std::log1p(quick_exp(-std::abs(a))));
    RHOFLOW_MEANING(sigmoid, 1 / (1 + quick_exp(a < -700 ? 700 : -a)));
    RHOFLOW_MEANING(add, a + b);
    RHOFLOW_MEANING(subtract, a - b);
    RHOFLOW_MEANING(multiply, a * b);
    RHOFLOW_MEANING(divide, a / b);
    RHOFLOW_MEANING(power, std::pow(a, b));
    RHOFLOW_MEANING(min, std::isnan(b) || b < a ? b : a);
    RHOFLOW_MEANING(max, std::isnan(b) || b > a ? b : a);
    RHOFLOW_MEANING(mod, a - b * std::floor(a / b));
    RHOFLOW_MEANING(atan2, std::atan2(a, b));
    RHOFLOW_MEANING(less, a < b ? 1.0 : 0.0);
    RHOFLOW_MEANING(less_equal, a <= b ? 1.0 : 0.0);
    RHOFLOW_MEANING(equal, a == b ? 1.0 : 0.0);
    RHOFLOW_MEANING(not_equal, a != b ? 1.0 : 0.0);
    RHOFLOW_MEANING(select, a != 0 ? b : c);
  default:
    return use([](double a, double, double) { return a; });
  }
#undef RHOFLOW_MEANING
}

inline double compute(Operation operation, double a, double b = 0, double c = 0) {
  return with_meaning(operation, [&](const auto &meaning) { return meaning(a, b, c); });
}

} // namespace rhoflow
