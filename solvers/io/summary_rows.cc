#include "solvers/io/summary_rows.h"

#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <set>

namespace rhoflow {
namespace {

enum class Statistic { sum, mean, median, least, greatest, count, deviation, variance };

struct SummaryWord {
  Statistic statistic;
  bool is_certain; ///< That it is hardly ever anything else.
};

/// The labels of spreadsheets, pandas and R, in the commonest languages.
std::optional<SummaryWord> summary_word(std::string_view label) {
  using enum Statistic;
  static const auto words = [] {
    std::map<std::string, SummaryWord, std::less<>> all;
    const auto add = [&](SummaryWord meaning, std::string_view spellings) {
      for (const std::string &spelling : split_list(spellings, ','))
        all.emplace(spelling, meaning);
    };
    add({sum, true}, "total, totals, grand total, subtotal, sum, sums, summe, gesamt, "
                     "gesamtergebnis, somme, totale, totaal, suma, summa, soma, razem, Итого, "
                     "Всего, 合計, 合计, 总计, 합계");
    add({sum, false}, "all, overall, result, ergebnis, Σ");
    add({mean, true}, "mean, means, average, averages, avg, mittelwert, durchschnitt, moyenne, "
                      "promedio, gemiddelde, Среднее, 平均, 平均值, 평균");
    add({mean, false}, "media, média");
    add({median, true}, "median");
    add({least, false}, "min, minimum");
    add({greatest, false}, "max, maximum");
    add({count, false}, "count, n");
    add({deviation, false}, "sd, std, stdev, stddev, std dev, standard deviation");
    add({variance, false}, "var, variance");
    return all;
  }();
  std::string text = folded(label);
  std::ranges::replace_if(
      text, [](char c) { return c == ':' || c == '.' || c == '#' || c == '('; }, ' ');
  text = folded(text);
  if (const auto whole = words.find(text); whole != words.end())
    return whole->second;
  // As in "Total sales" and "East Total".
  for (const std::string &part : {text.substr(0, text.find(' ')), text.substr(text.rfind(' ') + 1)})
    if (const auto found = words.find(part); found != words.end() && found->second.is_certain)
      return SummaryWord{found->second.statistic, false};
  return std::nullopt;
}

/// Of the values of one column, as they come.
class RunningStatistics {
public:
  void add(double value) {
    sum += value;
    const double change = value - mean;
    mean += change / ++count;
    squares += change * (value - mean);
    range.include(value);
  }

  /// Whether `value`, rounded to `last_digit`, is that statistic. A median is only known to lie
  /// within a standard deviation of the mean.
  bool explains(Statistic statistic, double value, double last_digit) const {
    const auto is = [&](double exact, double slack = 0) {
      return std::abs(value - exact) <= slack + last_digit / 2 + round_off * size();
    };
    // A spreadsheet adds up digits that it does not save.
    const double hidden = last_digit < 1 ? last_digit / 2 : 0;
    switch (statistic) {
    case Statistic::sum:
      return is(sum, hidden * std::sqrt(count));
    case Statistic::mean:
      return is(mean, hidden);
    case Statistic::median:
      return is(mean, std::sqrt(squares / count));
    case Statistic::least:
      return is(range.lower);
    case Statistic::greatest:
      return is(range.upper);
    case Statistic::count:
      return value == count;
    case Statistic::deviation:
      return is(std::sqrt(squares / count)) || is(std::sqrt(squares / (count - 1)));
    default:
      return is(squares / count) || is(squares / (count - 1));
    }
  }

  double size() const { return std::max(std::abs(range.lower), std::abs(range.upper)); }

  double count = 0;
  double sum = 0;

private:
  /// Of a sum of up to a million numbers, relative to the largest.
  static constexpr double round_off = 1e-9;

  double mean = 0;
  double squares = 0;
  Interval range = Interval::empty();
};

/// Goes down a table, and decides on each doubtful row from the data above it.
class SummaryJudge {
public:
  SummaryJudge(const Columns &columns, const std::string &file, Notes *notes)
      : columns(columns), file(file), notes(notes), whole(columns.size()), group(columns.size()) {}

  void keep(std::size_t index) {
    if (std::exchange(follows_summary, false))
      group.assign(columns.size(), {});
    for (std::size_t k = 0; k < columns.size(); ++k) {
      whole[k].add(columns[k][index]);
      group[k].add(columns[k][index]);
    }
  }

  /// `is_closing` says that only doubtful rows follow.
  bool is_data(const DoubtfulRow &row, bool is_closing) {
    const auto word = categories.contains(row.label) ? std::nullopt : summary_word(row.label);
    const bool is_summary = word ? bears_out(*word, row, is_closing && n_above() > 1)
                                 : is_closing && (row.is_prose || is_plain_total(row));
    if (is_closing && follows_summary && !is_summary && row.fault.empty())
      throw InputError(std::format("{}, line {}: this row follows a summary, and may be one too; "
                                   "remove it or, if it is data, move it up",
                                   file, row.line));
    follows_summary = follows_summary || is_summary;
    if (is_summary)
      return false;
    if (!row.fault.empty())
      throw InputError(row.fault);
    if (word && categories.insert(row.label).second && word->is_certain)
      add_note(notes, std::format("{}, line {}: the row '{}' is read as data, since it does not "
                                  "sum up the others",
                                  file, row.line, printable(row.label)));
    return true;
  }

private:
  using Statistics = std::vector<RunningStatistics>;

  double n_above() const { return whole.front().count; }

  /// How many of the row's values are that statistic of the rows above.
  std::size_t n_explained(const DoubtfulRow &row, Statistic statistic) const {
    const auto by = [&](const Statistics &above) {
      std::size_t n = 0;
      for (std::size_t k = 0; k < columns.size() && above[k].count >= 2; ++k)
        n += above[k].explains(statistic, columns[k][row.index], row.last_digits[k]);
      return n;
    };
    return std::max(by(whole), by(group));
  }

  /// Some reports put the total first.
  bool heads_its_terms(const DoubtfulRow &row) const {
    for (std::size_t k = 0; k < columns.size(); ++k) {
      RunningStatistics below;
      for (const double value : columns[k] | std::views::drop(1))
        below.add(value);
      if (!below.explains(Statistic::sum, columns[k].front(), row.last_digits[k]))
        return false;
    }
    return true;
  }

  bool bears_out(const SummaryWord &word, const DoubtfulRow &row, bool is_closing) const {
    const bool is_additive = word.statistic == Statistic::sum || word.statistic == Statistic::mean;
    if ((word.is_certain && !row.fault.empty()) || (is_closing && follows_summary))
      return true;
    if (row.index == 0)
      return word.statistic == Statistic::sum && columns.front().size() > 2 && heads_its_terms(row);
    const std::size_t n = n_explained(row, word.statistic);
    const bool is_all_explained =
        n > 0 && std::cmp_equal(n, std::ranges::count_if(columns, [&](const auto &column) {
                                  return !std::isnan(column[row.index]);
                                }));
    if (!is_closing || (!word.is_certain && (is_all_explained || n == 0 || !is_additive)))
      return (is_closing || is_additive) && is_all_explained;
    // The total of a pivot table may be a mean.
    if (!word.is_certain || (n == 0 && n_explained(row, Statistic::mean) == 0))
      throw InputError(std::format("{}, line {}: the row '{}' looks like a summary, but its "
                                   "numbers do not match the rows above; remove it or, if it is "
                                   "data, rename it",
                                   file, row.line, printable(row.label)));
    return true;
  }

  /// Whether a closing row holds the sums of the others, without a label that says so.
  bool is_plain_total(const DoubtfulRow &row) const {
    constexpr double least_terms = 3;
    if (n_above() < least_terms)
      return false;
    bool stands_out = false;
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const double value = columns[k][row.index];
      if (!std::isnan(value) && !whole[k].explains(Statistic::sum, value, row.last_digits[k]))
        return false;
      stands_out = stands_out || std::abs(value) > whole[k].size();
    }
    if (stands_out && row.fault.empty() && !row.breaks_pattern)
      throw InputError(std::format("{}, line {}: this last row is the sum of those above; remove "
                                   "it or, if it is data, move it up",
                                   file, row.line));
    return stands_out;
  }

  const Columns &columns;
  const std::string &file;
  Notes *notes;
  Statistics whole;
  Statistics group; ///< Since the last subtotal.
  bool follows_summary = false;
  std::set<std::string> categories; ///< Labels that rows of data have had.
};

} // namespace

std::string_view summary_label(const Cells &row) {
  constexpr std::size_t max_length = 40;
  const auto label = std::ranges::find_if(row, [](std::string_view cell) {
    const auto is_letter = [](unsigned char c) { return c > '9' && c != 'e' && c != 'E'; };
    return cell.size() <= max_length && std::ranges::any_of(cell, is_letter) && summary_word(cell);
  });
  return label == row.end() ? std::string_view() : *label;
}

void remove_summaries(Columns &columns, const std::vector<DoubtfulRow> &rows,
                      const std::string &file, Notes *notes) {
  const std::size_t n_rows = columns.front().size();
  SummaryJudge judge(columns, file, notes);
  std::vector<bool> is_kept(n_rows, true);
  std::vector<std::size_t> lines;
  auto doubtful = rows.begin();
  for (std::size_t index = 0; index < n_rows; ++index) {
    if (doubtful != rows.end() && doubtful->index == index) {
      is_kept[index] =
          judge.is_data(*doubtful, std::cmp_equal(rows.end() - doubtful, n_rows - index));
      if (!is_kept[index])
        lines.push_back(doubtful->line);
      ++doubtful;
    }
    if (is_kept[index])
      judge.keep(index);
  }
  if (lines.empty())
    return;
  add_note(notes, std::format("{}, {}: left out as a total, another summary or a footnote", file,
                              lines_text(lines)));
  for (std::vector<double> &column : columns) {
    std::size_t n_kept = 0;
    for (std::size_t index = 0; index < n_rows; ++index)
      if (is_kept[index])
        column[n_kept++] = column[index];
    column.resize(n_kept);
  }
}

} // namespace rhoflow
