#pragma once

#include <string_view>
#include <vector>

namespace rhoflow {

/// Without the blanks and quotes around them. Quotes within them are as in the file.
using Cells = std::vector<std::string_view>;

/// Walks through the records of a table. Quoting follows RFC 4180, with R's \" between spaces.
/// A quote that does not open a cell, or is never closed, is part of the text.
class RecordCursor {
public:
  /// A space as the separator stands for any run of spaces and tabs.
  RecordCursor(std::string_view text, char separator, std::size_t first_line)
      : rest(text), separator(separator), next_line(first_line) {}

  /// Moves to the next record that has a cell with something in it, if there is one.
  bool next();

  Cells cells;
  std::string_view text; ///< Of the record, as it is in the file.
  std::size_t line = 0;  ///< On which it starts.
  /// Whether a quote was taken as text because it would have swallowed the rows below.
  bool has_stray_quote = false;
  /// Set this before moving to a header, which need hold no numbers.
  bool expects_header = false;

private:
  /// Returns the length of the record at the start of `from`.
  std::size_t split(std::string_view from, bool may_span_lines, Cells &into) const;
  std::size_t closing_quote(std::string_view from, std::size_t opening, bool may_span_lines) const;
  bool separates(char c) const { return c == separator || (separator == ' ' && c == '\t'); }
  std::size_t after_blanks(std::string_view from, std::size_t position) const;
  bool are_two_rows(const Cells &first_line, std::string_view after) const;

  std::string_view rest;
  char separator;
  std::size_t next_line;
};

} // namespace rhoflow
