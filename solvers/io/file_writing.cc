#include "solvers/io/file_writing.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

namespace rhoflow {

std::system_error write_error(const std::filesystem::path &path, int error_number) {
  return {error_number, std::generic_category(), "cannot write " + path.string()};
}

void write_text_file(const std::filesystem::path &path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file)
    throw write_error(path, errno);
}

void sync_to_disk(const std::filesystem::path &path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  close(descriptor);
  // Some file systems cannot sync a folder, and a folder may be writable but not readable.
  if (error != 0 && error != EINVAL && error != EACCES)
    throw write_error(path, error);
}

void rename_durably(const std::filesystem::path &from, const std::filesystem::path &to) {
  if (std::rename(from.c_str(), to.c_str()) != 0)
    throw write_error(to, errno);
  sync_to_disk(to.parent_path());
}

} // namespace rhoflow
