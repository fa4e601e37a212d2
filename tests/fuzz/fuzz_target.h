#pragma once

#include <filesystem>
#include <string>

namespace rhoflow::testing {

/// Each fuzzer defines this. An `InputError` or a `FormulaError` is a proper refusal; any other
/// exception, and a failed `require`, is a fault.
void try_input(const std::string &bytes);

/// The path of a temporary file with this name and content.
std::filesystem::path saved_as(const std::string &name, const std::string &bytes);

void require(bool condition, const char *expectation);

} // namespace rhoflow::testing
