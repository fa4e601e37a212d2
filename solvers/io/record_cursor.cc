#include "solvers/io/record_cursor.h"

#include "solvers/io/cell_numbers.h"
#include "solvers/io/text.h"

#include <algorithm>
#include <utility>

namespace rhoflow {
namespace {

bool breaks_line(char c) {
  return c == '\n' || c == '\r';
}

/// Cells that are copied from a page have no-break spaces around them.
std::string_view bare_cell(std::string_view cell) {
  constexpr std::string_view no_break_space = "\u00A0";
  cell = trimmed(cell);
  while (cell.starts_with(no_break_space))
    cell = trimmed(cell.substr(no_break_space.size()));
  while (cell.ends_with(no_break_space))
    cell = trimmed(cell.substr(0, cell.size() - no_break_space.size()));
  return cell;
}

} // namespace

std::size_t RecordCursor::after_blanks(std::string_view from, std::size_t position) const {
  while (position < from.size() &&
         (from[position] == ' ' || (from[position] == '\t' && separator != '\t')))
    ++position;
  return position;
}

std::size_t RecordCursor::closing_quote(std::string_view from, std::size_t opening,
                                        bool may_span_lines) const {
  const auto ends_cell = [&](std::size_t position) {
    position = separator == ' ' ? position : after_blanks(from, position);
    return position == from.size() || separates(from[position]) || breaks_line(from[position]);
  };
  bool spans_lines = false;
  for (std::size_t k = opening + 1; k < from.size() && (may_span_lines || !spans_lines); ++k) {
    spans_lines = spans_lines || breaks_line(from[k]);
    if (from[k] != '"' || (separator == ' ' && from[k - 1] == '\\'))
      continue;
    if (ends_cell(k + 1))
      return k;
    if (from[k + 1] != '"')
      return spans_lines ? opening : k;
    ++k;
  }
  return opening;
}

std::size_t RecordCursor::split(std::string_view from, bool may_span_lines, Cells &into) const {
  into.clear();
  for (std::size_t end = 0;; ++end) {
    const std::size_t start = after_blanks(from, end);
    const std::size_t closing =
        from.substr(start).starts_with('"') ? closing_quote(from, start, may_span_lines) : start;
    for (end = closing; end < from.size() && !separates(from[end]) && !breaks_line(from[end]);)
      ++end;
    const bool is_quoted = closing > start && after_blanks(from, closing + 1) >= end;
    if (end > start || separator != ' ')
      into.push_back(bare_cell(is_quoted ? from.substr(start + 1, closing - start - 1)
                                         : from.substr(start, end - start)));
    if (end == from.size() || breaks_line(from[end]))
      return end;
  }
}

/// Whether the line after has as many cells, with numbers in two or more of the same columns.
bool RecordCursor::are_two_rows(const Cells &first_line, std::string_view after) const {
  Cells second_line;
  split(after.substr(std::min(after.find_first_not_of("\r\n"), after.size())), false, second_line);
  std::size_t n_shared = 0;
  for (std::size_t k = 0; k < first_line.size() && first_line.size() == second_line.size(); ++k)
    n_shared += (expects_header || number_in(first_line[k])) && number_in(second_line[k]);
  return n_shared >= 2;
}

bool RecordCursor::next() {
  while (!rest.empty()) {
    line = next_line++;
    text = rest.substr(0, split(rest, true, cells));
    has_stray_quote = false;
    if (std::ranges::any_of(text, breaks_line)) {
      Cells alone;
      const std::size_t length = split(rest, false, alone);
      const bool is_comment =
          trimmed(text).starts_with('#') && !expects_header &&
          std::ranges::none_of(alone, [](auto cell) { return number_in(cell).has_value(); });
      has_stray_quote = !is_comment && are_two_rows(alone, rest.substr(length));
      if (is_comment || has_stray_quote) {
        cells = std::move(alone);
        text = rest.substr(0, length);
      } else
        next_line += split_lines(text).size() - 1;
    }
    rest.remove_prefix(text.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest.size()));
    if (!std::ranges::all_of(cells, &std::string_view::empty)) {
      expects_header = false;
      return true;
    }
  }
  return false;
}

} // namespace rhoflow
