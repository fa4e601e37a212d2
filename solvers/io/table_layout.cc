#include "solvers/io/table_layout.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/io/cell_numbers.h"
#include "solvers/io/name_lookup.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

namespace rhoflow {
namespace {

constexpr std::size_t max_title_lines = 200;
/// Rows that are looked at to judge a supposed header, and to learn the habits of a table.
constexpr std::size_t n_trial_rows = 4;
constexpr std::size_t n_sample_rows = 1000;

bool holds_number(std::string_view cell) {
  return number_in(cell).has_value();
}

std::size_t n_filled(const auto &cells) {
  return cells.size() - std::ranges::count(cells, "");
}

/// NumPy, GROMACS and PLUMED write their headers as comments.
Cells header_cells(const RecordCursor &record, char separator) {
  std::string_view text = trimmed(record.text);
  if (!text.starts_with('#'))
    return record.cells;
  text.remove_prefix(lists_fields(record) ? text.find("FIELDS") + std::size("FIELDS") - 1
                                          : std::min(text.find_first_not_of('#'), text.size()));
  RecordCursor uncommented(trimmed(text), separator, 0);
  uncommented.expects_header = true;
  return uncommented.next() ? uncommented.cells : Cells();
}

/// How well a supposed header fits. A title or a comment may mention the column too.
struct HeaderFit {
  /// 2 if the next row has a number in the column, 1 if a later one has, as under a row of units.
  int has_numbers = 0;
  bool has_width = false;
  bool is_no_sentence = false;
  bool is_declared = false; ///< It is PLUMED's header, or is no comment.
  bool has_visible_separator = false;

  auto operator<=>(const HeaderFit &) const = default;
};

HeaderFit fit_of(const TableLayout &layout, std::size_t column, bool is_declared) {
  const auto joins_words = [](const std::string &name) {
    return std::ranges::contains(std::array{"against", "and", "are", "as", "for", "in", "is", "of",
                                            "the", "versus", "vs", "vs."},
                                 folded(name));
  };
  HeaderFit fit{.is_no_sentence = std::ranges::none_of(layout.header, joins_words),
                .is_declared = is_declared,
                .has_visible_separator = layout.separator != ' '};
  for (std::size_t k = 0; k < layout.sample.size() && fit.has_numbers == 0; ++k) {
    Cells row = layout.sample[k];
    const bool is_full = row.size() >= layout.header.size() || layout.is_padded;
    const bool is_aligned = !layout.align(row);
    if (column < row.size() && holds_number(row[column])) {
      fit.has_numbers = k == 0 ? 2 : 1;
      fit.has_width = is_aligned && is_full;
    }
  }
  return fit;
}

} // namespace

bool lists_fields(const RecordCursor &record) {
  const std::string_view text = trimmed(record.text);
  return text.starts_with("#!") && trimmed(text.substr(2)).starts_with("FIELDS");
}

bool is_remark(const RecordCursor &record) {
  const std::string_view text = trimmed(record.text);
  if (!text.starts_with('#'))
    return text.find_first_not_of("-=_+:|` \t,;") == std::string_view::npos &&
           (text.contains("---") || text.contains("===") || text.contains("```"));
  const std::size_t after_marks = text.find_first_not_of('#');
  const bool is_spaced =
      after_marks < text.size() &&
      (text[after_marks] == ' ' || text.starts_with("#\t") || text[after_marks] == '!');
  const auto is_marked = [](std::string_view cell) { return cell.starts_with('#'); };
  const bool has_errors = std::ranges::count_if(record.cells, is_marked) > 1; // As in #N/A,#N/A.
  return is_spaced || (!has_errors && std::ranges::none_of(record.cells, holds_number));
}

RecordCursor TableLayout::records() const {
  RecordCursor cursor(from_header, separator, header_line);
  cursor.expects_header = true;
  cursor.next();
  return cursor;
}

std::vector<std::string> TableLayout::names_in(const RecordCursor &record) const {
  std::vector<std::string> names;
  for (const std::string_view cell : header_cells(record, separator))
    names.push_back(boost::replace_all_copy(std::string(cell), "\"\"", "\""));
  return names;
}

void TableLayout::fit_to_sample(bool has_quoted_starts) {
  const auto mostly = [&](const auto &holds) {
    return 2 * std::ranges::count_if(sample, holds) > std::ssize(sample);
  };
  const auto has_gap = [](const Cells &cells) {
    return std::ranges::adjacent_find(cells, [](auto before, auto after) {
             return before.empty() && !after.empty();
           }) != cells.end();
  };
  // An empty first name is that of an index, and no padding.
  const bool has_index = header.front().empty();
  const std::size_t n_names = n_filled(header);
  const bool header_has_gap =
      has_gap({std::from_range, written_header | std::views::drop_while(&std::string_view::empty)});
  const auto overflows = [&](const Cells &row) {
    return has_gap(row) && n_filled(row | std::views::drop(header.size())) > 0;
  };
  if (separator == '\t' && (header_has_gap || std::ranges::any_of(sample, overflows)))
    for (std::size_t n_unnamed = 0; n_unnamed <= (has_index ? 1 : 0) && !is_padded; ++n_unnamed)
      if (mostly([&](const Cells &row) { return n_filled(row) == n_names + n_unnamed; })) {
        is_padded = true;
        std::erase(header, "");
        header.insert(header.begin(), n_unnamed, "");
      }

  // R writes no name over the names of the rows. A decimal comma would also add a cell.
  std::set<std::string_view> starts;
  bool may_have_decimal_commas = separator == ',' && !has_quoted_starts;
  for (const Cells &row : sample) {
    const auto start = number_in(row.front());
    if (row.size() == header.size() + 1 && !row.front().empty() &&
        (has_quoted_starts || !start || parsed<long long>(row.front())))
      starts.insert(row.front());
    if (!start || std::ranges::any_of(row, [](auto cell) { return cell.contains('.'); }))
      may_have_decimal_commas = false;
  }
  has_row_names = !trimmed(from_header).starts_with('#') && !is_padded &&
                  !may_have_decimal_commas && starts.size() == sample.size() &&
                  mostly([](const Cells &row) { return !row.back().empty(); });
  if (has_row_names)
    header.insert(header.begin(), "");
}

std::optional<std::string> TableLayout::align(Cells &row) const {
  const std::size_t width = header.size();
  if (is_padded) {
    // A row that is padded like the header shows which of its values are missing.
    Cells under_names(width - n_filled(header), row.front());
    for (std::size_t k = 0; k < row.size() && row.size() == written_header.size(); ++k)
      if (!written_header[k].empty())
        under_names.push_back(row[k]);
    std::erase(row, "");
    if (row.size() < width && under_names.size() == width && n_filled(under_names) == row.size())
      row = under_names;
  }
  while (row.size() > width && row.back().empty())
    row.pop_back();
  // Where no separator marks an empty cell, only a closing column of words can be seen to be empty.
  const auto lacks_only_words = [&](const Cells &full) {
    return full.size() == width && !holds_number(full[row.size()]) &&
           std::ranges::equal(row, full | std::views::take(row.size()), {}, holds_number,
                              holds_number);
  };
  const bool may_be_short = !is_padded && !has_row_names;
  if (row.size() > width ||
      (row.size() < width &&
       !(may_be_short && (separator != ' ' || std::ranges::any_of(sample, lacks_only_words)))))
    return std::format("{} cell{}, but the header has {}{}", row.size(), row.size() == 1 ? "" : "s",
                       width - has_row_names,
                       has_row_names ? ", and the other rows a name before those" : "");
  row.resize(width);
  return std::nullopt;
}

TableLayout TableLayout::find(std::string_view text, std::string_view known_column,
                              const std::string &file) {
  const auto take_sample = [](TableLayout &layout, std::size_t n_rows) {
    bool has_quoted_starts = true;
    for (RecordCursor record = layout.records(); layout.sample.size() < n_rows && record.next();)
      if (!is_remark(record) && record.cells != layout.written_header) {
        layout.sample.push_back(record.cells);
        has_quoted_starts = has_quoted_starts && trimmed(record.text).starts_with('"');
      }
    layout.fit_to_sample(has_quoted_starts);
  };
  std::optional<std::pair<HeaderFit, TableLayout>> best;
  std::vector<std::string> seen;
  for (std::size_t line = 1; line <= max_title_lines && !text.empty(); ++line) {
    const std::string_view here = take_line(text);
    const bool is_comment = trimmed(here).starts_with('#');
    if (trimmed(here).empty())
      continue;
    if (best && best->first.has_numbers == 2 && best->first.has_width && !is_comment)
      break;
    for (const char separator : {'\t', ';', ',', '|', ' '}) {
      TableLayout layout;
      layout.from_header = {here.begin(), text.end()};
      layout.header_line = line;
      layout.separator = separator;
      const RecordCursor record = layout.records();
      layout.written_header = header_cells(record, separator);
      layout.header = layout.names_in(record);
      if (record.line != line || n_filled(layout.header) < 2 ||
          (trimmed(here).starts_with("#!") && !lists_fields(record)))
        continue;
      seen.append_range(layout.header);
      if (names_like(known_column, layout.header).empty())
        continue;
      TableLayout trial = layout;
      take_sample(trial, n_trial_rows);
      const auto columns = names_like(known_column, trial.header);
      const HeaderFit fit =
          fit_of(trial, columns.empty() ? 0 : columns.front(), !is_comment || lists_fields(record));
      // Of lines that fit equally well, the header is the one nearest to the rows.
      if (!best || (line == best->second.header_line
                        ? fit > best->first
                        : fit >= best->first && (layout.header != best->second.header ||
                                                 best->first.has_numbers == 0)))
        best = {fit, layout};
    }
  }
  if (!best)
    throw InputError(std::format("{} has no header that names '{}' and other columns{}", file,
                                 known_column, printable(suggestion(known_column, seen))));
  take_sample(best->second, n_sample_rows);
  return best->second;
}

} // namespace rhoflow
