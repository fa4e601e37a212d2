#pragma once

#include "solvers/problem/common.h"

#include <filesystem>

namespace rhoflow {

/// A table with a header, as people save it: separated by commas, semicolons, tabs, bars or spaces,
/// with decimal commas, quotes, blank rows, comments or a title. Errors are `InputError`s that name
/// the file and the line.
class CsvFile {
public:
  /// The header is the first line that has `known_column` among other names.
  CsvFile(const std::filesystem::path &path, std::string_view known_column);

  /// The names in the header, without empty ones.
  std::vector<std::string> names() const;
  /// The header's spelling of a name that may be typed in another letter case.
  std::string name_of(std::string_view typed) const;
  /// The numbers in these columns. Other columns may hold anything.
  Columns read(const std::vector<std::string> &column_names) const;

private:
  std::string file;
  std::string text;
  std::size_t header_line = 0; ///< From 0.
  char separator = ',';
  std::vector<std::string> header;
};

} // namespace rhoflow
