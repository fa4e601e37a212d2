#pragma once

#include "solvers/numerics/team.h"

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace rhoflow {

/// A run's folder. Files are written to a hidden draft inside it and moved into place by
/// `commit`, so that a run that fails leaves earlier results as they were. All ranks of the current
/// team make it and commit it together; the leader must name every file that any of them writes.
class OutputFolder {
public:
  /// A folder that is not empty is refused unless `may_replace`.
  OutputFolder(const std::filesystem::path &folder, bool may_replace);
  OutputFolder(const OutputFolder &) = delete;
  OutputFolder &operator=(const OutputFolder &) = delete;
  /// Without a commit, removes the draft and any folder that was made for it.
  ~OutputFolder();

  /// `stem`, or else the first of `stem`-2, `stem`-3, ... that does not exist.
  static std::filesystem::path first_free(const std::filesystem::path &stem);
  /// Whether `folder` holds nothing, or only the draft of a run that was killed as it began.
  static bool is_unused(const std::filesystem::path &folder);
  /// A file of the last run in `folder`, finished or not.
  static std::optional<std::filesystem::path> earlier_file(const std::filesystem::path &folder,
                                                           const std::string &name);

  const std::filesystem::path &path() const { return folder; }
  /// Where to write the file `name`, which may lie in a subfolder.
  std::filesystem::path file(const std::string &name);
  /// Claims the subfolder `name`, in which another run has committed its own files. Those go when
  /// a later run replaces this one without claiming them.
  void claim_run(const std::string &name) { inner_runs.push_back(name + '/'); }

  /// Replaces the files of the earlier run by the draft. A file of the user's that is in the way
  /// is renamed; the new names are returned.
  std::vector<std::filesystem::path> commit();

  const Team &team = Team::current();

private:
  std::filesystem::path folder;
  std::vector<std::filesystem::path> made_folders; ///< Innermost first.
  std::vector<std::string> names;
  std::set<std::string> known_names;
  std::vector<std::string> inner_runs;
};

} // namespace rhoflow
