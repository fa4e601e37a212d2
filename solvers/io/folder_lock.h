#pragma once

#include <filesystem>

namespace rhoflow {

/// Keeps other runs out of a folder. The system lifts it when the process ends, however it does.
class FolderLock {
public:
  static constexpr std::string_view file_name = ".rhoflow-lock";

  /// Throws an `InputError` if another run has the folder.
  explicit FolderLock(const std::filesystem::path &folder);
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock();

  static bool is_held(const std::filesystem::path &folder);

private:
  int descriptor = -1;
};

} // namespace rhoflow
