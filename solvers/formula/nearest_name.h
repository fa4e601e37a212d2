#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rhoflow {

/// "; did you mean 'NAME'?" for the candidate nearest to `typed`, or nothing if none is near.
std::string suggestion(std::string_view typed, std::span<const std::string> candidates);

} // namespace rhoflow
