#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rhoflow {

/// The positions of the names that are spelt as typed or, if none is, that differ from it only in
/// letter case and spaces.
std::vector<std::size_t> names_like(std::string_view typed, std::span<const std::string> names);

/// The items of a list between commas. An item may hold commas if it is in double quotes, or is
/// one of `names`. Throws an `InputError` if the list can be read in two ways.
std::vector<std::string> listed_names(std::string_view list, std::span<const std::string> names);

/// Each in single quotes, with commas between them. A long list is cut short.
std::string quoted_names(std::span<const std::string> names);

} // namespace rhoflow
