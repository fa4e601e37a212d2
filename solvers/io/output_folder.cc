#include "solvers/io/output_folder.h"

#include "solvers/io/file_writing.h"
#include "solvers/io/manifest.h"
#include "solvers/numerics/archive.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <mutex>
#include <ranges>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft = ".rhoflow-draft";
/// The draft's manifest. Once it exists, all files of the draft are on the disk and count as
/// results.
constexpr std::string_view ready = ".rhoflow-draft/.ready";

std::mutex commit_mutex;

bool is_taken(const fs::path &path) {
  return fs::exists(fs::symlink_status(path));
}

fs::path numbered(const fs::path &stem, unsigned n) {
  return n == 1 ? stem : fs::path(std::format("{}-{}", stem.string(), n));
}

fs::path first_free(const fs::path &stem) {
  unsigned n = 1;
  while (is_taken(numbered(stem, n)))
    ++n;
  return numbered(stem, n);
}

/// Of runs that start together, only one succeeds in making each name.
fs::path make_free_folder(const fs::path &stem) {
  for (unsigned n = 1;; ++n)
    if (!is_taken(numbered(stem, n)) && fs::create_directory(numbered(stem, n)))
      return numbered(stem, n);
}

void remove_draft(const fs::path &folder) {
  // The gnuplot of a killed run may still be adding files.
  constexpr int max_attempts = 20;
  std::error_code error;
  for (int attempt = 0; attempt < max_attempts && (attempt == 0 || error); ++attempt)
    fs::remove_all(folder / draft, error);
}

void remove_if_empty(const fs::path &folder) {
  std::error_code holds_files;
  if (fs::is_directory(fs::symlink_status(folder, holds_files)))
    fs::remove(folder, holds_files);
}

/// Removes what is as `earlier` says, unless `later` has a use for its name.
void remove_outdated(const fs::path &folder, const Manifest &earlier, const Manifest &later) {
  for (const std::string &name : std::views::keys(earlier.fingerprints))
    if (!later.fingerprints.contains(name) && earlier.is_as_written(folder, name)) {
      fs::remove(folder / name);
      remove_if_empty((folder / name).parent_path());
    }
  for (const std::string &name : earlier.inner_runs)
    if (!later.inner_runs.contains(name) && fs::is_directory(fs::symlink_status(folder / name))) {
      remove_outdated(folder / name, Manifest::read(folder / name), {});
      fs::remove(folder / name / Manifest::file_name);
      remove_if_empty(folder / name);
    }
}

void sync_subfolders(const fs::path &folder, const Manifest &manifest) {
  std::set<fs::path> subfolders{folder / ""};
  for (const std::string &name : std::views::keys(manifest.fingerprints))
    subfolders.insert((folder / name).parent_path() / "");
  for (const fs::path &subfolder : subfolders)
    if (fs::exists(subfolder))
      sync_to_disk(subfolder);
}

} // namespace

OutputFolder::OutputFolder(const Claim &claim) {
  try {
    if (team.is_leader())
      open(claim);
  } catch (...) {
    if (lock)
      leave();
    throw;
  }
  std::string name = folder.string();
  unpack(team.gather(packed(name, made_folders)).front(), name, made_folders);
  folder = name;
  has_draft = true;
}

OutputFolder::OutputFolder(const fs::path &folder, bool may_replace)
    : OutputFolder({folder, false, may_replace ? nullptr : require_unused}) {}

OutputFolder::~OutputFolder() {
  // A rank that fails ends the others before they can tidy up.
  if (std::uncaught_exceptions() > 0 ? team.is_first_to_fail() : team.is_leader())
    leave();
}

void OutputFolder::open(const Claim &claim) {
  folder = claim.folder;
  try {
    const fs::path needed = claim.takes_free_name ? folder.parent_path() : folder;
    if (fs::exists(needed) && !fs::is_directory(needed))
      throw InputError(std::format("the output folder {} is a file", needed.string()));
    for (fs::path part = fs::absolute(needed); !fs::exists(part); part = part.parent_path())
      made_folders.push_back(part);
    fs::create_directories(needed);
    if (claim.takes_free_name) {
      folder = make_free_folder(folder);
      made_folders.insert(made_folders.begin(), fs::absolute(folder));
    }
    lock.emplace(folder);
    finish_commit();
    if (claim.inspect)
      claim.inspect(folder);
    remove_draft(folder);
    fs::create_directory(folder / draft);
    for (const std::string &made : made_folders)
      sync_to_disk(fs::path(made).parent_path());
  } catch (const std::system_error &error) {
    // A full disk is not a mistake in the input.
    if (error.code().value() == ENOSPC || error.code().value() == EDQUOT)
      throw write_error(folder, error.code().value());
    throw InputError(std::format("cannot write to the output folder {}: {}", folder.string(),
                                 error.code().message()));
  }
}

void OutputFolder::leave() noexcept {
  std::error_code ignored;
  if (has_draft && !fs::exists(folder / ready, ignored))
    remove_draft(folder);
  fs::remove(folder / FolderLock::file_name, ignored);
  lock.reset();
  for (const std::string &made : made_folders)
    remove_if_empty(made);
}

bool OutputFolder::is_unused(const fs::path &folder, std::string_view ignored) {
  return !fs::is_directory(folder) ||
         std::all_of(fs::directory_iterator(folder), {}, [&](const fs::path &entry) {
           return std::ranges::contains(std::array{draft, FolderLock::file_name, ignored},
                                        entry.filename().string());
         });
}

void OutputFolder::require_unused(const fs::path &folder) {
  if (!is_unused(folder))
    throw InputError(std::format(
        "the output folder {} is not empty; name another, or add --overwrite or --resume",
        folder.string()));
}

bool OutputFolder::is_complete(const fs::path &folder) {
  const Manifest manifest = Manifest::read(folder);
  return !manifest.fingerprints.empty() &&
         std::ranges::all_of(std::views::keys(manifest.fingerprints),
                             [&](const std::string &name) { return fs::exists(folder / name); }) &&
         std::ranges::all_of(manifest.inner_runs, [&](const std::string &name) {
           return !fs::is_symlink(folder / name) && is_complete(folder / name);
         });
}

fs::path OutputFolder::draft_file(const fs::path &folder, const std::string &name) {
  return folder / draft / name;
}

void OutputFolder::forbid_commits() {
  commit_mutex.lock();
}

fs::path OutputFolder::file(const std::string &name) {
  names.insert(name);
  fs::path path = draft_file(folder, name);
  std::error_code error;
  if (fs::create_directories(path.parent_path(), error); error)
    throw write_error(path, error.value());
  return path;
}

void OutputFolder::keep_earlier_run() {
  const Manifest earlier = Manifest::read(folder);
  inner_runs.insert_range(earlier.inner_runs);
  if (earlier.fingerprints.empty())
    return;
  const fs::path copy = make_free_folder(folder / "earlier");
  for (const std::string &name : std::views::keys(earlier.fingerprints))
    if (fs::is_regular_file(folder / name)) {
      fs::create_directories((copy / name).parent_path());
      fs::copy_file(folder / name, copy / name);
      sync_to_disk(copy / name);
    }
  sync_subfolders(copy, earlier);
  remarks.push_back(std::format("The earlier results are kept in {}", copy.string()));
}

void OutputFolder::commit() {
  team.wait_for_all();
  if (!team.is_leader())
    return;
  Manifest manifest{{}, inner_runs};
  for (const std::string &name : names)
    if (const fs::path path = draft_file(folder, name); fs::exists(path)) {
      sync_to_disk(path);
      manifest.fingerprints[name] = fingerprint_of(path);
    }
  sync_subfolders(folder / draft, manifest);
  const fs::path part = draft_file(folder, ".ready.part");
  write_text_file(part, manifest.text());
  sync_to_disk(part);
  const std::scoped_lock uninterrupted(commit_mutex);
  rename_durably(part, folder / ready);
  finish_commit();
}

/// Each step may be repeated.
void OutputFolder::finish_commit() {
  if (!fs::exists(folder / ready))
    return;
  const Manifest earlier = Manifest::read(folder);
  const Manifest later = Manifest::read(folder, ready);
  remove_outdated(folder, earlier, later);
  for (const std::string &name : std::views::keys(later.fingerprints)) {
    const fs::path place = folder / name;
    if (!fs::exists(draft_file(folder, name)))
      continue;
    if (!fs::is_directory(place.parent_path()))
      set_aside(place.parent_path());
    else if (!earlier.is_as_written(folder, name) && !later.is_as_written(folder, name))
      set_aside(place);
    fs::create_directories(place.parent_path());
    fs::rename(draft_file(folder, name), place);
  }
  sync_subfolders(folder, later);
  rename_durably(folder / ready, folder / Manifest::file_name);
}

void OutputFolder::set_aside(const fs::path &path) {
  if (!is_taken(path))
    return;
  const fs::path kept = first_free(path.string() + ".kept");
  fs::rename(path, kept);
  remarks.push_back(std::format("{} was not as rhoflow wrote it, and is kept as {}", path.string(),
                                kept.string()));
}

} // namespace rhoflow
