#pragma once

#include "solvers/io/file_writing.h"

#include <charconv>
#include <cmath>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rhoflow {

/// The file's bytes, up to a limit of 1 GB. Throws an `InputError` that names the file.
std::string read_file(const std::filesystem::path &path);
/// Opens it for reading, or throws likewise.
std::ifstream open_input(const std::filesystem::path &path);
std::string_view without_byte_order_mark(std::string_view text);
/// The file's text, without a byte-order mark. Throws an `InputError` that names the file.
std::string read_text_file(const std::filesystem::path &path);

/// Lines that end in LF, CR LF or CR.
std::vector<std::string_view> split_lines(std::string_view text);
/// Removes the first of those from `text`.
std::string_view take_line(std::string_view &text);
std::string_view trimmed(std::string_view text);
/// In lower case with single spaces, for comparing names that people type.
std::string folded(std::string_view text);
/// The trimmed items between the separators that are outside all brackets. One separator at the
/// end is ignored.
std::vector<std::string> split_list(std::string_view text, char separator);
/// Valid UTF-8 without control characters, as XML and terminals need it.
std::string printable(std::string_view text);

/// The finite number that is the whole of `text`, in C's notation.
template <class Number>
std::optional<Number> parsed(std::string_view text) {
  Number number{};
  const char *const end = text.data() + text.size();
  const auto result = std::from_chars(
      text.data() + (text.starts_with('+') && !text.starts_with("+-") ? 1 : 0), end, number);
  const bool is_good = result.ec == std::errc() && result.ptr == end && std::isfinite(number);
  return is_good ? std::optional(number) : std::nullopt;
}

} // namespace rhoflow
