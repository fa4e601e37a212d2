#include "solvers/io/text.h"

#include "solvers/problem/input_error.h"

#include <boost/locale/encoding_utf.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <format>
#include <fstream>

namespace rhoflow {

std::ifstream open_input(const std::filesystem::path &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    throw InputError(
        std::format("cannot read {}: {}", path.string(), std::strerror(file ? EISDIR : errno)));
  return file;
}

std::string read_file(const std::filesystem::path &path) {
  constexpr std::size_t max_size = 1'000'000'000;
  std::ifstream file = open_input(path);
  // A pipe has no size until it has been read.
  const std::size_t size = std::filesystem::is_regular_file(path) ? file_size(path) : 0;
  std::string bytes;
  bytes.reserve(size > max_size ? 0 : size);
  for (std::array<char, 1 << 14> piece; file; bytes.append(piece.data(), file.gcount())) {
    if (std::max(size, bytes.size()) > max_size)
      throw InputError(std::format("{} is larger than the limit of 1 GB", path.string()));
    file.read(piece.data(), piece.size());
  }
  if (file.bad())
    throw InputError(std::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  return bytes;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string read_text_file(const std::filesystem::path &path) {
  std::string text = read_file(path);
  if (text.contains('\0'))
    throw InputError(std::format("{} is not UTF-8 text; save it as that", path.string()));
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  return text;
}

std::string_view take_line(std::string_view &text) {
  const std::string_view line(
      text.begin(), std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty())
    lines.push_back(take_line(text));
  return lines;
}

std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_blank(text.front()))
    text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back()))
    text.remove_suffix(1);
  return text;
}

std::string printable(std::string_view text) {
  std::string valid = boost::locale::conv::utf_to_utf<char>(text.data(), text.data() + text.size());
  std::ranges::replace_if(valid, [](unsigned char c) { return c < ' ' || c == '\x7F'; }, ' ');
  return valid;
}

std::string folded(std::string_view text) {
  std::string result;
  for (const unsigned char c : trimmed(text))
    if (!std::isspace(c))
      result += static_cast<char>(std::tolower(c));
    else if (!result.ends_with(' '))
      result += ' ';
  return result;
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> items;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    depth += (text[i] == '(') - (text[i] == ')');
    if (text.substr(i).starts_with("||"))
      ++i; // This is a formula's "or".
    else if (text[i] == separator && depth <= 0) {
      items.emplace_back(trimmed(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (const auto last = trimmed(text.substr(start)); !last.empty())
    items.emplace_back(last);
  return items;
}

} // namespace rhoflow
