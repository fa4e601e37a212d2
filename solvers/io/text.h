#pragma once

#include "solvers/io/file_writing.h"

#include <filesystem>
#include <iosfwd>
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
std::string_view trimmed(std::string_view text);
/// In lower case with single spaces, for comparing names that people type.
std::string folded(std::string_view text);
/// The trimmed items between the separators that are outside all brackets. One separator at the
/// end is ignored.
std::vector<std::string> split_list(std::string_view text, char separator);

} // namespace rhoflow
