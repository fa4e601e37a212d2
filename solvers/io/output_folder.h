#pragma once

#include "solvers/io/folder_lock.h"
#include "solvers/numerics/team.h"

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace rhoflow {

/// A run's folder, locked against other runs. Files are written to a hidden draft inside it and
/// moved into place by `commit`, so that a run that fails leaves earlier results as they were. All
/// ranks of the current team make it and commit it together; the leader must name every file that
/// any of them writes.
class OutputFolder {
public:
  /// Only the leader's counts.
  struct Claim {
    std::filesystem::path folder;
    /// Takes the first of `folder`, `folder`-2, `folder`-3, ... that does not exist.
    bool takes_free_name = false;
    /// Sees the folder once it is locked, and may refuse it by throwing.
    std::function<void(const std::filesystem::path &)> inspect = {};
  };

  explicit OutputFolder(const Claim &claim);
  /// A folder that is not empty is refused unless `may_replace`.
  OutputFolder(const std::filesystem::path &folder, bool may_replace);
  OutputFolder(const OutputFolder &) = delete;
  OutputFolder &operator=(const OutputFolder &) = delete;
  /// Without a commit, removes the draft and any folder that was made for it.
  ~OutputFolder();

  /// Whether `folder` holds nothing but a draft, a lock and the entry `ignored`.
  static bool is_unused(const std::filesystem::path &folder, std::string_view ignored = "");
  /// Throws an `InputError` unless it is so.
  static void require_unused(const std::filesystem::path &folder);
  /// Whether a run has been committed to `folder`, and none of its files has gone since.
  static bool is_complete(const std::filesystem::path &folder);
  /// Where a run that has not been committed has its file `name`.
  static std::filesystem::path draft_file(const std::filesystem::path &folder,
                                          const std::string &name);
  /// Waits for a commit that is under way in this process, and lets no other begin.
  static void forbid_commits();

  const std::filesystem::path &path() const { return folder; }
  /// Where to write the file `name`, which may lie in a subfolder.
  std::filesystem::path file(const std::string &name);
  /// Claims the subfolder `name`, in which another run has committed its own files. Those go when
  /// a later run replaces this one without claiming them.
  void claim_run(const std::string &name) { inner_runs.insert(name); }
  /// Copies the earlier run's files to a new subfolder, and claims its inner runs. For the leader.
  void keep_earlier_run();

  /// Replaces the files of the earlier run by the draft. Should the process die meanwhile, the next
  /// one to claim the folder does the rest.
  void commit();

  const Team &team = Team::current();
  std::vector<std::string> remarks; ///< On the files that were kept under other names.

private:
  void open(const Claim &claim);
  void finish_commit();
  void set_aside(const std::filesystem::path &path);
  void leave() noexcept;

  std::filesystem::path folder;
  std::vector<std::string> made_folders; ///< Innermost first.
  std::optional<FolderLock> lock;
  bool has_draft = false; ///< Of its own; a folder that is refused keeps that of its stopped run.
  std::set<std::string> names;
  std::set<std::string> inner_runs;
};

} // namespace rhoflow
