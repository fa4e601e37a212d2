#include "solvers/io/text.h"

#include "solvers/problem/input_error.h"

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

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const auto length =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    lines.push_back(text.substr(0, length));
    text.remove_prefix(length);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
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
    if (text[i] == separator && depth <= 0) {
      items.emplace_back(trimmed(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (const auto last = trimmed(text.substr(start)); !last.empty())
    items.emplace_back(last);
  return items;
}

} // namespace rhoflow
