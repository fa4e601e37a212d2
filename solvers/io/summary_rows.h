#pragma once

#include "solvers/io/notes.h"
#include "solvers/io/record_cursor.h"
#include "solvers/problem/common.h"

namespace rhoflow {

/// A row that may not be data: it has a label such as Total, or a bad value, or it is the last.
struct DoubtfulRow {
  std::size_t index; ///< In the columns, where a bad value is NaN.
  std::size_t line;
  std::string label = {};               ///< From `summary_label`.
  std::string fault = {};               ///< The message about its first bad value.
  std::vector<double> last_digits = {}; ///< Of its value in each column.
  bool is_prose = false;                ///< As "Source: ..." is.
  bool breaks_pattern = false;          ///< It lacks an id, or a number, that the row above has.
};

/// The cell that may call its row a total, a mean or the like. Empty if there is none.
std::string_view summary_label(const Cells &row);

/// Removes the rows that sum up others. A label alone does not decide, since it may be a name or
/// a category: the numbers must bear it out. Throws an `InputError` for a bad value in a row that
/// stays, and if label and numbers contradict each other.
void remove_summaries(Columns &columns, const std::vector<DoubtfulRow> &rows,
                      const std::string &file, Notes *notes);

} // namespace rhoflow
