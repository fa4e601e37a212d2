#include "solvers/io/text_table.h"

#include <boost/algorithm/string/replace.hpp>

#include <charconv>
#include <format>

namespace rhoflow {
namespace {

bool is_plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

std::string latex_cell(const std::string &text) {
  if (const std::size_t e = text.find('e'); is_plain_number(text) && !text.contains('n'))
    return e == std::string::npos ? '$' + text + '$'
                                  : std::format("${} \\cdot 10^{{{}}}$", text.substr(0, e),
                                                std::stoi(text.substr(e + 1)));
  std::string result;
  for (const char c : text)
    if (std::string_view("#$%&_{}").contains(c))
      result += {'\\', c};
    else if (std::string_view("\\^~<>|\"`").contains(c))
      result += std::format("\\texttt{{\\symbol{{{}}}}}", static_cast<int>(c));
    else if (c == '[' || c == '*' || (c == '-' && result.ends_with('-')))
      result += {'{', c, '}'}; // Or it would join the \\ that ends a row, or make a dash.
    else
      result += c;
  return result;
}

} // namespace

std::string aligned(const TextTable &table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto &row : table)
    for (std::size_t k = 0; k < row.size(); ++k)
      widths[k] = std::max(widths[k], row[k].size());
  std::string text;
  for (const auto &row : table) {
    std::string line;
    for (std::size_t k = 0; k < row.size(); ++k)
      line += std::format("{:<{}}", row[k], widths[k] + 2);
    text +=
        std::format("{}{}", text.empty() ? "" : "\n", line.erase(line.find_last_not_of(' ') + 1));
  }
  return text;
}

std::string latex_tabular(const TextTable &table) {
  std::string text =
      std::format("\\begin{{tabular}}{{{}}}\n\\hline\n", std::string(table.front().size(), 'r'));
  for (const auto &row : table) {
    for (std::size_t k = 0; k < row.size(); ++k)
      text += (k == 0 ? "" : " & ") + latex_cell(row[k]);
    text += &row == &table.front() || &row == &table.back() ? " \\\\\n\\hline\n" : " \\\\\n";
  }
  return text + "\\end{tabular}\n";
}

std::string csv_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0 && !is_plain_number(text))
    text.insert(0, 1, '\'');
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos)
    return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

} // namespace rhoflow
