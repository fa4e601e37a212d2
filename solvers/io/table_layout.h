#pragma once

#include "solvers/io/record_cursor.h"

#include <optional>
#include <string>

namespace rhoflow {

/// Where a table's header is, and how the cells of its rows line up with it.
struct TableLayout {
  /// The header is the line that names `known_column` among others, and best fits the rows below.
  /// The layout refers to `text`. Throws an `InputError` that names `file` if there is no header.
  static TableLayout find(std::string_view text, std::string_view known_column,
                          const std::string &file);

  /// A cursor before the first record under the header.
  RecordCursor records() const;
  /// Gives a row one cell for each column, or returns the reason why it cannot have that.
  std::optional<std::string> align(Cells &row) const;
  /// The names in a record that may be a header, such as one that is repeated further down.
  std::vector<std::string> names_in(const RecordCursor &record) const;

  std::vector<std::string> header; ///< With an empty name for the rows' own names, if it lacks one.
  std::size_t header_line = 0;     ///< From 1.
  char separator = ',';
  bool has_row_names = false;
  /// Whether tabs are repeated to line the columns up, so that two of them enclose no cell.
  bool is_padded = false;
  /// The header's cells as they stand in the file.
  Cells written_header;
  /// The first rows, on which these decisions rest.
  std::vector<Cells> sample;

private:
  std::string_view from_header;
  void fit_to_sample(bool has_quoted_starts);
};

/// Whether a record is a comment or a ruled line, whatever the columns are. A row whose id starts
/// with # is not.
bool is_remark(const RecordCursor &record);
/// Whether a record is PLUMED's header, "#! FIELDS time phi ...".
bool lists_fields(const RecordCursor &record);

} // namespace rhoflow
