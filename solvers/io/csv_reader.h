#pragma once

#include "solvers/io/notes.h"
#include "solvers/io/table_layout.h"
#include "solvers/problem/common.h"

#include <filesystem>

namespace rhoflow {

/// A table with a header, as people save it: separated by commas, semicolons, tabs, bars or spaces,
/// with decimal commas, quotes, blank rows, comments, a title or totals. Errors are `InputError`s
/// that name the file and the line.
class CsvFile {
public:
  enum class Content {
    numbers,  ///< Or what may be meant as numbers, such as 12%.
    index,    ///< The rows' numbers or ids.
    remarks,  ///< Words that tell the rows apart in no way that could be learnt, or nothing.
    category, ///< Words, some of which recur.
  };

  /// The header is a line that has `known_column` among other names.
  CsvFile(const std::filesystem::path &path, std::string_view known_column);
  CsvFile(const CsvFile &) = delete;
  CsvFile &operator=(const CsvFile &) = delete;

  /// The names in the header, without empty ones.
  std::vector<std::string> names() const;
  /// What the column of each of those holds.
  std::vector<Content> contents() const;
  /// The header's spelling of a name that may be typed in another letter case.
  std::string name_of(std::string_view typed) const;
  /// The numbers in these columns. Other columns may hold anything.
  Columns read(const std::vector<std::string> &column_names, Notes *notes = nullptr) const;

  const std::string file;

private:
  std::size_t position_of(std::string_view typed) const;

  std::string text;
  TableLayout layout; ///< Refers to `text`.
};

} // namespace rhoflow
