#include "solvers/io/csv_reader.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <csv.h>

#include <charconv>
#include <format>

namespace rhoflow {
namespace {

using Cells = std::vector<std::string>;

/// libcsv, fed line by line so that errors can name the line.
class RowParser {
public:
  explicit RowParser(char separator) : separator(separator) {
    csv_init(&parser, 0);
    csv_set_delim(&parser, separator);
    if (separator == ' ')
      csv_set_space_func(&parser, [](unsigned char) { return 0; });
  }
  RowParser(const RowParser &) = delete;
  RowParser &operator=(const RowParser &) = delete;
  ~RowParser() { csv_free(&parser); }

  /// Returns false if the line ends inside quotes, so that the row goes on in the next.
  bool feed(std::string_view line) {
    if (row_ended)
      cells.clear();
    const bool is_empty = row_ended && trimmed(line).empty();
    row_ended = is_empty;
    for (const std::string_view piece : {line, std::string_view("\n")})
      if (!is_empty)
        csv_parse(&parser, piece.data(), piece.size(), on_cell, on_row, this);
    return row_ended;
  }

  Cells cells;

private:
  static void on_cell(void *bytes, std::size_t size, void *self) {
    auto &row = *static_cast<RowParser *>(self);
    if (size > 0 || row.separator != ' ')
      row.cells.emplace_back(trimmed({static_cast<const char *>(bytes), size}));
  }
  static void on_row(int /*terminator*/, void *self) {
    static_cast<RowParser *>(self)->row_ended = true;
  }

  csv_parser parser{};
  char separator;
  bool row_ended = true;
};

/// Whether 1,234 or 1.234 could be a whole number with its thousands grouped.
bool looks_grouped(std::string_view cell, std::size_t mark) {
  const std::size_t first = cell.find_first_not_of("+-");
  return cell.size() == mark + 4 && mark > first && mark <= first + 3 && cell[first] != '0';
}

/// Reads numbers, and notices when a file leaves open what its points and commas mean.
class NumberReader {
public:
  std::optional<double> operator()(std::string cell, std::size_t line) {
    constexpr std::string_view typographic_minus = "−";
    if (cell.starts_with(typographic_minus))
      cell.replace(0, typographic_minus.size(), "-");
    if (const std::size_t position = cell.find_first_of(".,"); position != std::string::npos) {
      Mark &mark = cell[position] == ',' ? comma : point;
      if (mark.example.empty())
        mark.example = std::format("'{}' in line {}", cell, line);
      mark.is_decimal = mark.is_decimal || !looks_grouped(cell, position);
      cell[position] = '.';
    }
    double value = 0;
    const char *const end = cell.data() + cell.size();
    const auto parsed = std::from_chars(
        cell.data() + (cell.starts_with('+') && !cell.starts_with("+-") ? 1 : 0), end, value);
    const bool is_number = parsed.ec == std::errc() && parsed.ptr == end && std::isfinite(value);
    return is_number ? std::optional(value) : std::nullopt;
  }

  std::optional<std::string> ambiguity() const {
    if (comma.example.empty() || (comma.is_decimal && (point.example.empty() || point.is_decimal)))
      return std::nullopt;
    return std::format("{} may have a decimal mark or a thousands separator; save the numbers with "
                       "decimal points and no separators",
                       comma.is_decimal ? point.example : comma.example);
  }

private:
  struct Mark {
    std::string example;
    bool is_decimal = false;
  };
  Mark point;
  Mark comma;
};

/// A spreadsheet's #N/A, #DIV/0! or ##### is a bad value, and its row must not vanish.
bool is_comment(std::string_view line) {
  line = trimmed(line);
  const auto is_loud = [](char c) { return (c >= 'A' && c <= 'Z') || c == '/' || c == '#'; };
  return line.starts_with('#') && !(line.size() > 2 && is_loud(line[1]) && is_loud(line[2]));
}

std::size_t n_filled(const Cells &cells) {
  return cells.size() - std::ranges::count(cells, "");
}

Cells cells_of(std::string_view line, char separator) {
  RowParser row(separator);
  row.feed(line);
  return row.cells;
}

/// Whether the first row after a supposed header has a number in that column.
bool numbers_follow(std::span<const std::string_view> lines, char separator, std::size_t column) {
  for (const std::string_view line : lines)
    if (const Cells cells = cells_of(line, separator); n_filled(cells) > 0 && !is_comment(line))
      return column < cells.size() && NumberReader()(cells[column], 0);
  return false;
}

} // namespace

CsvFile::CsvFile(const std::filesystem::path &path, std::string_view known_column)
    : file(path.string()), text(read_text_file(path)) {
  constexpr std::size_t max_title_lines = 200;
  auto lines = split_lines(text);
  lines.resize(std::min(lines.size(), max_title_lines));
  Cells seen;
  for (std::size_t line = 0; line < lines.size(); ++line)
    for (const char candidate : {'\t', ';', ',', '|', ' '}) {
      // NumPy writes its header as a comment.
      const std::size_t start = is_comment(lines[line]) ? lines[line].find('#') + 1 : 0;
      const Cells cells = cells_of(lines[line].substr(start), candidate);
      if (n_filled(cells) < 2)
        continue;
      seen.append_range(cells);
      const auto match = std::ranges::find(cells, folded(known_column), folded);
      if (match == cells.end())
        continue;
      // A title may mention the column too: prefer a line that has numbers below it.
      const bool is_sure =
          numbers_follow(std::span(lines).subspan(line + 1), candidate, match - cells.begin());
      if (is_sure || header.empty() || (separator == ' ' && candidate != ' '))
        std::tie(header, header_line, separator) = std::tuple(cells, line, candidate);
      if (is_sure)
        return;
    }
  if (header.empty())
    throw InputError(std::format("{} has no header that names '{}' and other columns{}", file,
                                 known_column, suggestion(known_column, seen)));
}

std::vector<std::string> CsvFile::names() const {
  Cells named = header;
  std::erase(named, "");
  return named;
}

std::string CsvFile::name_of(std::string_view typed) const {
  const auto n_exact = std::ranges::count(header, typed);
  const auto n_alike = std::ranges::count(header, folded(typed), folded);
  if (n_exact == 1)
    return std::string(typed);
  if (n_alike == 1)
    return *std::ranges::find(header, folded(typed), folded);
  throw InputError(std::format("{}, line {}: the header has {} column '{}'{}", file,
                               header_line + 1, n_alike == 0 ? "no" : "more than one", typed,
                               n_alike == 0 ? suggestion(typed, header) : ""));
}

Columns CsvFile::read(const std::vector<std::string> &column_names) const {
  std::vector<std::size_t> positions(column_names.size());
  std::ranges::transform(column_names, positions.begin(), [&](const std::string &name) {
    return std::ranges::find(header, name_of(name)) - header.begin();
  });

  Columns columns(positions.size());
  RowParser row(separator);
  NumberReader to_number;
  const auto lines = split_lines(text);
  bool row_ended = true;
  for (std::size_t line = header_line + 2; line <= lines.size(); ++line) {
    if (row_ended && is_comment(lines[line - 1]))
      continue;
    row_ended = row.feed(lines[line - 1]);
    if (!row_ended || n_filled(row.cells) == 0)
      continue;
    while (row.cells.size() > header.size() && row.cells.back().empty())
      row.cells.pop_back();
    if (row.cells.size() > header.size())
      throw InputError(std::format("{}, line {}: {} cells, but the header has {}", file, line,
                                   row.cells.size(), header.size()));
    row.cells.resize(header.size());
    for (std::size_t k = 0; k < positions.size(); ++k) {
      const std::string &cell = row.cells[positions[k]];
      const auto value = to_number(cell, line);
      if (!value)
        throw InputError(std::format(
            "{}, line {}, column '{}': {}", file, line, header[positions[k]],
            cell.empty() ? "the value is missing" : std::format("'{:.40}' is not a number", cell)));
      columns[k].push_back(*value);
    }
  }
  if (!row_ended)
    throw InputError(std::format("{} ends inside a quoted cell", file));
  if (const auto ambiguity = to_number.ambiguity())
    throw InputError(std::format("{}: {}", file, *ambiguity));
  if (columns.front().empty())
    throw InputError(std::format("{} has no rows below its header", file));
  return columns;
}

} // namespace rhoflow
