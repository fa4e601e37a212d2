#include "solvers/io/examples_reader.h"

#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <boost/iostreams/filter/bzip2.hpp>
#include <boost/iostreams/filter/gzip.hpp>
#include <boost/iostreams/filter/lzma.hpp>
#include <boost/iostreams/filtering_stream.hpp>

#include <format>
#include <fstream>
#include <map>

namespace rhoflow {
namespace {

using Entry = ExamplesBuilder::Entry;
using Rows = std::vector<std::vector<Entry>>;

constexpr std::uint32_t max_index = 10'000'000;

std::vector<Examples::Tile> tiles_of(const Rows &rows) {
  std::map<std::size_t, Examples::Tile> by_column;
  for (std::size_t row = 0; row < rows.size(); ++row)
    for (auto entry = rows[row].begin(); entry != rows[row].end();) {
      const std::size_t first = entry->column / Examples::tile_columns * Examples::tile_columns;
      Examples::Tile &tile = by_column[first];
      tile.runs.push_back({static_cast<std::uint16_t>(row), 0});
      for (; entry != rows[row].end() && entry->column < first + Examples::tile_columns; ++entry) {
        ++tile.runs.back().n_entries;
        tile.columns.push_back(entry->column - first);
        tile.values.push_back(entry->value);
      }
    }
  std::vector<Examples::Tile> tiles;
  tiles.reserve(by_column.size());
  // Copies, which have no spare capacity.
  for (const auto &[first, tile] : by_column)
    tiles.push_back({first, tile.runs, tile.columns, tile.values});
  return tiles;
}

/// Removes the first word from `text`.
std::string_view next_word(std::string_view &text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const char *const first = std::ranges::find_if_not(text, is_blank);
  const char *const last = std::find_if(first, text.end(), is_blank);
  text = {last, text.end()};
  return {first, last};
}

/// For a message; the file may be anything but text.
std::string shown(std::string_view word) {
  std::string start(word.substr(0, 40));
  std::ranges::replace_if(start, [](char c) { return c < ' ' || c > '~'; }, '?');
  return start;
}

/// Returns whether the row has a query id, which groups the rows of a ranking task.
bool read_row(std::string_view line, std::vector<Entry> &entries, ExamplesBuilder &builder) {
  line = line.substr(0, line.find('#'));
  const std::string_view first = next_word(line);
  if (first.empty())
    return false;
  const auto target = parsed<double>(first);
  if (!target)
    throw InputError(
        std::format("expected the target, a finite number, found '{}'; LIBSVM lines "
                    "are 'target index:value ...', and a CSV file needs a Target column",
                    shown(first)));
  entries.clear();
  bool has_query = false;
  for (std::string_view word; !(word = next_word(line)).empty();) {
    const std::size_t colon = word.find(':');
    if (word.starts_with("qid:")) {
      has_query = true;
      continue;
    }
    const auto index = parsed<std::uint64_t>(word.substr(0, colon));
    const auto value = parsed<double>(word.substr(colon + 1));
    if (colon == std::string_view::npos || !index || !value)
      throw InputError(
          std::format("expected index:value with a finite value, found '{}'", shown(word)));
    if (*index > max_index)
      throw InputError(std::format("the index {} is above the limit of {}", *index, max_index));
    entries.push_back({static_cast<std::uint32_t>(*index), *value});
  }
  if (!std::ranges::is_sorted(entries, {}, &Entry::column))
    std::ranges::sort(entries, {}, &Entry::column);
  if (const auto twice = std::ranges::adjacent_find(entries, {}, &Entry::column);
      twice != entries.end())
    throw InputError(std::format("the index {} occurs twice", twice->column));
  builder.add_row(*target, entries);
  return has_query;
}

} // namespace

void ExamplesBuilder::add_row(double target, std::span<const Entry> entries) {
  examples.targets.push_back(target);
  std::vector<Entry> &row = open_rows.emplace_back(entries.begin(), entries.end());
  std::erase_if(row, [](const Entry &entry) { return entry.value == 0; });
  if (open_rows.size() == Examples::block_rows)
    close_block();
}

void ExamplesBuilder::close_block() {
  std::size_t n_columns = 0;
  std::size_t n_entries = 0;
  for (const std::vector<Entry> &row : open_rows) {
    n_columns = std::max<std::size_t>(n_columns, row.empty() ? 0 : row.back().column + 1);
    n_entries += row.size();
  }
  examples.n_columns = std::max(examples.n_columns, n_columns);
  examples.n_entries += n_entries;
  Examples::Block &block = examples.blocks.emplace_back(Examples::Block{open_rows.size()});
  if (2 * n_entries < block.n_rows * n_columns)
    block.tiles = tiles_of(open_rows);
  else {
    block.n_dense_columns = n_columns;
    block.dense.resize(block.n_rows * n_columns);
    for (std::size_t row = 0; row < block.n_rows; ++row)
      for (const Entry &entry : open_rows[row])
        block.dense[row * n_columns + entry.column] = entry.value;
  }
  open_rows.clear();
}

Examples ExamplesBuilder::finish() {
  if (!open_rows.empty())
    close_block();
  return std::move(examples);
}

Examples read_libsvm(const std::filesystem::path &path, Notes *notes) {
  namespace io = boost::iostreams;
  constexpr std::streamsize buffer_size = 1 << 16;
  std::ifstream file = open_input(path);
  io::filtering_istream text;
  const std::string ending = folded(path.extension().string());
  if (ending == ".bz2")
    text.push(io::bzip2_decompressor(), buffer_size);
  else if (ending == ".gz")
    text.push(io::gzip_decompressor(), buffer_size);
  else if (ending == ".xz")
    text.push(io::lzma_decompressor(), buffer_size);
  text.push(file, buffer_size);

  ExamplesBuilder builder;
  std::vector<Entry> entries;
  std::size_t number = 1;
  bool has_queries = false;
  for (std::string piece; std::getline(text, piece);)
    try {
      piece += '\n';
      for (const std::string_view line : split_lines(without_byte_order_mark(piece))) {
        has_queries |= read_row(line, entries, builder);
        ++number;
      }
    } catch (const InputError &error) {
      throw InputError(std::format("{}, line {}: {}", path.string(), number, error.what()));
    }
  if (text.bad())
    throw InputError(
        std::format("{}, line {}: the file is damaged, cut short, or not compressed as "
                    "its name says",
                    path.string(), number));
  Examples examples = builder.finish();
  if (examples.n_rows() == 0)
    throw InputError(std::format("{} has no rows", path.string()));
  if (has_queries)
    add_note(notes, std::format("{}: the query ids, qid, are left out", path.string()));
  return examples;
}

Examples examples_from_columns(const std::vector<std::vector<double>> &columns) {
  ExamplesBuilder builder;
  std::vector<Entry> entries(columns.size() - 1);
  for (std::size_t row = 0; row < columns[0].size(); ++row) {
    for (std::uint32_t k = 0; k < entries.size(); ++k)
      entries[k] = {k + 1, columns[k][row]};
    builder.add_row(columns.back()[row], entries);
  }
  return builder.finish();
}

} // namespace rhoflow
