#pragma once

#include "solvers/io/text.h"

#include <algorithm>
#include <map>

namespace rhoflow::testing {

using CsvRow = std::map<std::string, std::string>;

/// The rows of a CSV file without quotes that have these cells, by their column's name.
inline std::vector<CsvRow> csv_rows(const std::filesystem::path &path, const CsvRow &wanted = {}) {
  const std::string text = read_text_file(path);
  const auto lines = split_lines(text);
  const auto names = split_list(lines[0], ',');
  std::vector<CsvRow> rows;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    CsvRow row;
    for (std::size_t k = 0; const std::string &cell : split_list(lines[i], ','))
      row[names.at(k++)] = cell;
    if (std::ranges::includes(row, wanted))
      rows.push_back(std::move(row));
  }
  return rows;
}

} // namespace rhoflow::testing
