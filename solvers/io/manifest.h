#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace rhoflow {

/// Tells the bytes of one file from those of another. Empty for anything but a regular file.
std::string fingerprint_of(const std::filesystem::path &path);

/// What a run wrote in its folder. Only a file that is still as it says is ever removed.
struct Manifest {
  static constexpr std::string_view file_name = ".rhoflow-files";

  /// From a file in `folder`, in this format or that of release 0.1.0. Empty if there is none.
  static Manifest read(const std::filesystem::path &folder,
                       const std::filesystem::path &name = file_name);
  std::string text() const;

  bool is_as_written(const std::filesystem::path &folder, const std::string &name) const;

  std::map<std::string, std::string> fingerprints; ///< By the name within the folder.
  std::set<std::string> inner_runs;                ///< Subfolders with manifests of their own.
};

} // namespace rhoflow
