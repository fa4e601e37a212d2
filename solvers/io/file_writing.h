#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

namespace rhoflow {

/// Names the file and the cause, such as a full disk. All functions here throw it.
std::system_error write_error(const std::filesystem::path &path, int error_number);

void write_text_file(const std::filesystem::path &path, std::string_view text);
/// Returns once a file's bytes, or a folder's names, would survive a power cut.
void sync_to_disk(const std::filesystem::path &path);
/// Renames a file that is on the disk, and returns once its new name is too.
void rename_durably(const std::filesystem::path &from, const std::filesystem::path &to);

} // namespace rhoflow
