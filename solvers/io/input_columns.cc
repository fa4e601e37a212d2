#include "solvers/io/input_columns.h"

#include "solvers/io/name_lookup.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <set>

namespace rhoflow {
namespace {

using Content = CsvFile::Content;

/// The columns beside the target, with what they hold.
std::vector<std::pair<std::string, Content>> candidate_columns(const CsvFile &table,
                                                               const std::string &target) {
  const auto names = table.names();
  const auto contents = table.contents();
  std::vector<std::pair<std::string, Content>> columns;
  for (std::size_t k = 0; k < names.size(); ++k)
    if (names[k] != target)
      columns.emplace_back(names[k], contents[k]);
  return columns;
}

} // namespace

std::vector<std::string> feature_columns(const CsvFile &table, const std::string &target) {
  std::vector<std::string> features;
  for (const auto &[name, content] : candidate_columns(table, target)) {
    if (content == Content::category)
      throw InputError(std::format("{}: the column {} holds categories, but inputs are numbers; "
                                   "code it as columns of 0 and 1, or remove it",
                                   table.file, quoted_names({&name, 1})));
    if (content == Content::numbers)
      features.push_back(name);
  }
  if (features.empty())
    throw InputError(std::format("{} has no column of numbers to learn from, beside the target "
                                 "and an index; its columns are {}",
                                 table.file, quoted_names(table.names())));
  return features;
}

std::vector<std::string> columns_for_inputs(const CsvFile &table, const std::string &target,
                                            const std::vector<std::string> &inputs, Notes *notes) {
  std::vector<std::string> others = table.names();
  std::erase(others, target);
  std::vector<std::string> namesakes(inputs.size());
  for (std::size_t k = 0; k < inputs.size(); ++k)
    if (const auto found = names_like(inputs[k], others); !found.empty())
      namesakes[k] = found.size() == 1 ? others[found.front()] : table.name_of(inputs[k]);
  // R's row numbers have a name that an input may have too.
  if (std::ranges::contains(namesakes, "X") && others.size() > inputs.size() &&
      others.front() == "X" && candidate_columns(table, target).front().second == Content::index)
    throw InputError(keys::input_columns,
                     std::format("in {}, the column 'X' counts the rows, and may not be meant as "
                                 "an input; name one column for each input",
                                 table.file));
  if (!std::ranges::contains(namesakes, "") &&
      std::set(namesakes.begin(), namesakes.end()).size() == inputs.size())
    return namesakes;

  std::vector<std::string> in_order;
  for (const auto &[name, content] : candidate_columns(table, target))
    if (content == Content::numbers || others.size() <= inputs.size())
      in_order.push_back(name);
  if (in_order.size() != inputs.size())
    return in_order;
  for (std::size_t k = 0; k < inputs.size(); ++k)
    if (!namesakes[k].empty() && namesakes[k] != in_order[k])
      throw InputError(keys::input_columns,
                       std::format("in {}, the input {} would be the column {} by its name, but "
                                   "{} by its place; name one column for each input",
                                   table.file, inputs[k], quoted_names({&namesakes[k], 1}),
                                   quoted_names({&in_order[k], 1})));
  add_note(notes, std::format("{}: the inputs are taken in order, from {}", table.file,
                              quoted_names(in_order)));
  return in_order;
}

} // namespace rhoflow
