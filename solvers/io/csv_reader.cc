#include "solvers/io/csv_reader.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/io/cell_numbers.h"
#include "solvers/io/name_lookup.h"
#include "solvers/io/summary_rows.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <map>
#include <set>

namespace rhoflow {
namespace {

/// What pandas, and R's readr, call a column that had no name when they read it.
bool is_made_up(std::string_view name) {
  const std::string text = folded(name);
  return text.starts_with("unnamed: ") || text == "...1" || text == "__index_level_0__";
}

bool names_an_index(std::string_view name) {
  return std::ranges::contains(
      std::array{"id", "index", "level_0", "row", "rowid", "rowname", "rownames", "row.names"},
      folded(name));
}

bool names_remarks(std::string_view name) {
  const std::string text = folded(name);
  return std::ranges::any_of(std::array{"comment", "description", "note", "remark"},
                             [&](const char *start) { return text.starts_with(start); });
}

/// In contrast to a number in a form that is not read, such as 12%, $5 or (3), and to NaN.
bool is_word(std::string_view cell) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (std::ranges::contains(std::array{"na", "n/a", "#n/a", "nan", "-nan", "inf", "-inf", "null"},
                            folded(cell)))
    return false;
  if (cell.starts_with('(') || cell.starts_with('['))
    cell.remove_prefix(1);
  return std::ranges::none_of(cell, is_digit) || cell.front() == '#' ||
         std::isalpha(static_cast<unsigned char>(cell.front())) != 0;
}

bool is_row_of_words(const Cells &cells) {
  return std::ranges::none_of(cells, [](auto cell) { return number_in(cell).has_value(); });
}

/// Collects the numbers in some columns, and the lines that it leaves out.
class ColumnReader {
public:
  ColumnReader(const TableLayout &layout, const std::string &file, std::vector<std::size_t> wanted)
      : layout(layout), file(file), positions(std::move(wanted)), columns(positions.size()),
        starts_with_numbers(std::ranges::any_of(
            layout.sample, [](const Cells &row) { return number_in(row.front()).has_value(); })) {
    // A decimal comma in any column makes 1.250 doubtful in all.
    for (RecordCursor record = layout.records();
         record.line <= layout.header_line + layout.sample.size() && record.next();)
      for (const std::string_view cell : record.cells)
        if (DecimalMarks alone; cell.contains(',') && number_in(cell) && !is_remark(record)) {
          alone.see(cell, record.line);
          if (!alone.ambiguity())
            marks.see(cell, record.line);
        }
  }

  void add(const RecordCursor &record) {
    if (lists_fields(record) && layout.names_in(record) != layout.names_in(layout.records()))
      throw refusal(record, "the FIELDS change here; split the file");
    if (trimmed(record.text).starts_with('#') && is_row_of_words(record.cells))
      if (const auto names = layout.names_in(record), first = layout.names_in(layout.records());
          names != first && std::ranges::is_permutation(names, first))
        throw refusal(record, "the columns change their order here; split the file");
    if (is_remark(record) || is_commented_out(record))
      return leave_out(record, "a comment",
                       !lists_fields(record) && !is_row_of_words(record.cells));
    if (record.cells == layout.written_header)
      return leave_out(record, "a repeated header");
    row = record.cells;
    const auto misfit = layout.align(row);
    const auto is_unit = [&](std::size_t k) { return k >= row.size() || is_word(row[k]); };
    const auto is_filled = [&](std::size_t k) { return k < row.size() && !row[k].empty(); };
    if (n_rows() == 0 && is_row_of_words(row) && std::ranges::all_of(positions, is_unit) &&
        std::ranges::any_of(positions, is_filled))
      return leave_out(record, "a row of units or other words");
    if (record.has_stray_quote)
      remarkable_lines["a quote that opens a cell is taken as text"].push_back(record.line);
    add_row(record, misfit);
  }

  Columns finish(Notes *notes) {
    if (n_rows() > 0 && (doubtful.empty() || doubtful.back().index + 1 < n_rows()))
      doubtful.push_back(doubt_about(last_row, last_line, n_rows() - 1));
    for (const auto &[remark, lines] : remarkable_lines)
      add_note(notes, std::format("{}, {}: {}", file, lines_text(lines), remark));
    remove_summaries(columns, doubtful, file, notes);
    if (const auto ambiguity = marks.ambiguity())
      throw InputError(std::format("{}: {}", file, *ambiguity));
    if (n_rows() == 0)
      throw InputError(std::format("{} has no rows below its header", file));
    return std::move(columns);
  }

private:
  std::size_t n_rows() const { return columns.front().size(); }

  InputError refusal(const RecordCursor &record, std::string_view cause) const {
    return InputError(std::format("{}, line {}: {}", file, record.line, cause));
  }

  void leave_out(const RecordCursor &record, std::string_view what, bool needs_note = true) {
    if (needs_note)
      remarkable_lines[std::format("left out as {}", what)].push_back(record.line);
  }

  /// A # before a line that is not shaped like a row, or before a number in a column of numbers,
  /// makes a comment. Otherwise it is part of an id, or of a spreadsheet's #N/A.
  bool is_commented_out(const RecordCursor &record) const {
    if (!trimmed(record.text).starts_with('#'))
      return false;
    Cells cells = record.cells;
    if (layout.align(cells))
      return true;
    const auto is_bad = [&](std::size_t k) { return k > 0 && !number_in(cells[k]); };
    if (layout.separator == ' ' && std::ranges::any_of(positions, is_bad))
      return true;
    const std::string_view unmarked =
        cells[0].substr(std::min(cells[0].find_first_not_of('#'), cells[0].size()));
    if (!starts_with_numbers || !number_in(unmarked))
      return false;
    // Programs that separate numbers by spaces write no such ids.
    const bool may_be_id = layout.separator == ' '
                               ? folded(layout.header[0]) == "id"
                               : !layout.header[0].empty() && !is_made_up(layout.header[0]);
    if (may_be_id && parsed<unsigned long long>(unmarked) && !std::ranges::contains(positions, 0U))
      throw refusal(record, std::format("'{}' may be an id or a row that is commented out, since "
                                        "other ids are numbers; remove the #, or put a space "
                                        "after it",
                                        cells[0]));
    return true;
  }

  void add_row(const RecordCursor &record, const std::optional<std::string> &misfit) {
    std::string fault = misfit ? refusal(record, *misfit).what() : "";
    row.resize(layout.header.size());
    for (std::size_t k = 0; k < positions.size(); ++k) {
      const std::string_view cell = row[positions[k]];
      const auto value = misfit ? std::nullopt : number_in(cell);
      columns[k].push_back(value.value_or(std::nan("")));
      if (value)
        marks.see(cell, record.line);
      else if (fault.empty())
        fault = bad_value(record, positions[k]);
    }
    // A total may stand above the footnotes.
    if (!fault.empty() && n_rows() > 1 &&
        (doubtful.empty() || doubtful.back().index + 2 < n_rows()))
      doubtful.push_back(doubt_about(last_row, last_line, n_rows() - 2));
    std::swap(row_before, last_row);
    std::swap(last_row, row);
    last_line = record.line;
    const std::string_view label = summary_label(record.cells);
    if (fault.empty() && label.empty())
      return;
    DoubtfulRow &doubt = doubtful.emplace_back(doubt_about(last_row, last_line, n_rows() - 1));
    doubt.label = label;
    doubt.fault = std::move(fault);
    const std::string_view start = record.cells.front();
    doubt.is_prose = n_rows() > 1 && is_row_of_words(record.cells) &&
                     start.find_first_of(" :") != std::string_view::npos && !start.empty() &&
                     (is_word(start) || start.starts_with('('));
    // Only a few rows at the end of a table can be footnotes.
    constexpr std::size_t max_footnotes = 100;
    if (label.empty() && ++n_bad_rows > max_footnotes)
      throw InputError(std::ranges::find_if(doubtful, [](const DoubtfulRow &one) {
                         return one.label.empty() && !one.fault.empty();
                       })->fault);
  }

  std::string bad_value(const RecordCursor &record, std::size_t position) const {
    const std::string_view cell = row[position];
    std::string cause = std::format("'{:.40}' is not a number", printable(cell));
    if (cell.empty())
      cause = "the value is missing";
    else if (cell.starts_with('"') && std::ranges::count(cell, '"') == 1)
      cause = "the line ends inside a quoted cell";
    return std::format("{}, line {}, column '{}': {}", file, record.line,
                       printable(layout.header[position]), cause);
  }

  DoubtfulRow doubt_about(const Cells &cells, std::size_t line, std::size_t index) const {
    DoubtfulRow doubt{index, line};
    for (const std::size_t position : positions)
      doubt.last_digits.push_back(last_digit_of(cells[position]));
    doubt.breaks_pattern = !row_before.empty() && !number_in(cells[0]) && !row_before[0].empty() &&
                           (cells[0].empty() || number_in(row_before[0]));
    return doubt;
  }

  const TableLayout &layout;
  const std::string &file;
  std::vector<std::size_t> positions;
  Columns columns;
  bool starts_with_numbers;
  DecimalMarks marks;
  Cells row, last_row, row_before;
  std::size_t last_line = 0;
  std::size_t n_bad_rows = 0;
  std::vector<DoubtfulRow> doubtful;
  std::map<std::string, std::vector<std::size_t>> remarkable_lines;
};

/// Visits the aligned rows that hold a number, for as long as that returns true.
void visit_plain_rows(const TableLayout &layout, const auto &visit) {
  Cells row;
  for (RecordCursor record = layout.records(); record.next();) {
    row = record.cells;
    if (!is_remark(record) && !is_row_of_words(row) && !layout.align(row) && !visit(row))
      return;
  }
}

} // namespace

CsvFile::CsvFile(const std::filesystem::path &path, std::string_view known_column)
    : file(path.string()), text(read_text_file(path)),
      layout(TableLayout::find(text, known_column, file)) {}

std::vector<std::string> CsvFile::names() const {
  std::vector<std::string> named = layout.header;
  std::erase(named, "");
  return named;
}

std::vector<CsvFile::Content> CsvFile::contents() const {
  struct Survey {
    bool has_numbers = false;
    bool has_fractions = false;
    std::size_t n_filled = 0;
    std::set<std::string_view> values; ///< In the first rows.
  };
  constexpr std::size_t n_compared_rows = 1000;
  std::vector<Survey> surveys(layout.header.size());
  std::size_t n_rows = 0;
  // R calls its row numbers X when it has read them back.
  bool starts_with_row_numbers = layout.header.size() > 2 && layout.header.front() == "X";
  visit_plain_rows(layout, [&](const Cells &row) {
    const bool is_compared = ++n_rows <= n_compared_rows;
    starts_with_row_numbers &= parsed<std::size_t>(row.front()) == n_rows;
    for (auto &&[cell, survey] : std::views::zip(row, surveys)) {
      if (cell.empty() || (survey.has_numbers && !is_compared))
        continue;
      const auto value = number_in(cell);
      survey.has_numbers = survey.has_numbers || value || !is_word(cell);
      survey.has_fractions = survey.has_fractions || (value && *value != std::floor(*value));
      survey.n_filled += is_compared;
      if (is_compared)
        survey.values.insert(cell);
    }
    return is_compared || !std::ranges::all_of(surveys, &Survey::has_numbers);
  });

  std::vector<Content> all;
  for (const auto &[name, survey] : std::views::zip(layout.header, surveys)) {
    if (name.empty())
      continue;
    const bool never_repeats = survey.values.size() == survey.n_filled;
    const bool is_constant =
        survey.values.size() == 1 && survey.n_filled == std::min(n_rows, n_compared_rows);
    if (is_made_up(name) || (starts_with_row_numbers && all.empty()) ||
        (names_an_index(name) && never_repeats && !survey.has_fractions))
      all.push_back(Content::index);
    else if (survey.has_numbers || n_rows == 0)
      all.push_back(Content::numbers);
    else
      all.push_back(never_repeats || is_constant || names_remarks(name) ? Content::remarks
                                                                        : Content::category);
  }
  return all;
}

std::size_t CsvFile::position_of(std::string_view typed) const {
  const auto positions = names_like(typed, layout.header);
  if (positions.size() != 1)
    throw InputError(
        std::format("{}, line {}: the header has {} column '{}'{}", file, layout.header_line,
                    positions.empty() ? "no" : "more than one", printable(typed),
                    positions.empty() ? printable(suggestion(typed, layout.header)) : ""));
  return positions.front();
}

std::string CsvFile::name_of(std::string_view typed) const {
  return layout.header[position_of(typed)];
}

Columns CsvFile::read(const std::vector<std::string> &column_names, Notes *notes) const {
  std::vector<std::size_t> positions(column_names.size());
  std::ranges::transform(column_names, positions.begin(),
                         [&](const std::string &name) { return position_of(name); });

  std::vector<std::size_t> title;
  std::string_view above = text;
  for (std::size_t line = 1; line < layout.header_line; ++line)
    if (const auto words = trimmed(take_line(above)); !words.empty() && !words.starts_with('#'))
      title.push_back(line);
  if (!title.empty())
    add_note(notes, std::format("{}, {}: left out as a title", file, lines_text(title)));
  std::vector<std::string> unused;
  for (std::size_t k = 0; k < layout.header.size(); ++k) {
    const auto is_filled = [&](const Cells &row) { return k < row.size() && !row[k].empty(); };
    if (!layout.header[k].empty() && !std::ranges::contains(positions, k))
      unused.push_back(layout.header[k]);
    else if (layout.header[k].empty() && std::ranges::any_of(layout.sample, is_filled))
      add_note(notes, std::format("{}: column {} has no name, and is left out", file, k + 1));
  }
  if (!unused.empty())
    add_note(notes,
             std::format("{}: the column{} {} {} left out", file, unused.size() == 1 ? "" : "s",
                         quoted_names(unused), unused.size() == 1 ? "is" : "are"));

  ColumnReader reader(layout, file, std::move(positions));
  for (RecordCursor record = layout.records(); record.next();)
    reader.add(record);
  return reader.finish(notes);
}

} // namespace rhoflow
