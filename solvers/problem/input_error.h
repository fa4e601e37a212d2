#pragma once

#include "solvers/formula/formula.h"
#include "solvers/problem/keys.h"

namespace rhoflow {

/// The user's mistake. Given a key, the program adds the file and the line where it was set.
class InputError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
  InputError(const Key &key, const std::string &cause) : std::runtime_error(cause), key(&key) {}

  const Key *key = nullptr;
};

/// Returns `action()`, and lays any `FormulaError` at the door of `key`.
template <class Action>
auto blaming(const Key &key, const Action &action) {
  try {
    return action();
  } catch (const FormulaError &error) {
    throw InputError(key, error.what());
  }
}

} // namespace rhoflow
