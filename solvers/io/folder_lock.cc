// A lock on an open file description holds between threads too, and over NFS.

#include "solvers/io/folder_lock.h"

#include "solvers/io/file_writing.h"
#include "solvers/problem/input_error.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <format>

namespace rhoflow {
namespace {

struct flock whole_file_lock() {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

bool is_named(int descriptor, const std::filesystem::path &path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

} // namespace

FolderLock::FolderLock(const std::filesystem::path &folder) {
  const std::filesystem::path path = folder / file_name;
  // The last holder removes the file as it leaves, perhaps just after it was opened here.
  do {
    close(descriptor);
    descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
      throw write_error(path, errno);
    // Any other error means that the file system has no locks, which is no reason to refuse.
    if (struct flock lock = whole_file_lock();
        fcntl(descriptor, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES)) {
      close(descriptor);
      throw InputError(std::format(
          "the output folder {} is in use by another run; name another, or wait for that to end",
          folder.string()));
    }
  } while (!is_named(descriptor, path));
}

FolderLock::~FolderLock() {
  close(descriptor);
}

bool FolderLock::is_held(const std::filesystem::path &folder) {
  const int descriptor = open((folder / file_name).c_str(), O_RDONLY | O_CLOEXEC);
  struct flock lock = whole_file_lock();
  const bool is_locked = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(descriptor);
  return is_locked;
}

} // namespace rhoflow
