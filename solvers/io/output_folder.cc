#include "solvers/io/output_folder.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft = ".rhoflow-draft";
/// Lists the files that rhoflow wrote, which are the only ones it ever removes.
constexpr std::string_view manifest = ".rhoflow-files";

bool is_taken(const fs::path &path) {
  return fs::exists(fs::symlink_status(path));
}

bool lies_inside(const fs::path &file, const fs::path &folder) {
  const fs::path relative = fs::relative(file.parent_path(), folder);
  return !relative.empty() && *relative.begin() != "..";
}

void remove_run(const fs::path &folder, const std::vector<std::string> &kept_runs) {
  if (!fs::exists(folder / manifest))
    return;
  const std::string listing = read_text_file(folder / manifest);
  std::error_code holds_other_files;
  for (const std::string_view name : split_lines(listing)) {
    const fs::path old = folder / name;
    if (!lies_inside(old, folder))
      continue;
    if (fs::is_regular_file(old))
      fs::remove(old);
    else if (name.ends_with('/') && std::ranges::count(kept_runs, name) == 0 &&
             !fs::equivalent(old, folder, holds_other_files)) {
      remove_run(old, {});
      fs::remove(old / manifest);
    } else
      continue;
    if (!fs::is_symlink(old.parent_path()))
      fs::remove(old.parent_path(), holds_other_files);
  }
}

} // namespace

OutputFolder::OutputFolder(const fs::path &folder, bool may_replace) : folder(folder) {
  try {
    if (fs::exists(folder) && !fs::is_directory(folder))
      throw InputError(std::format("the output folder {} is a file", folder.string()));
    if (fs::exists(folder) && !fs::is_empty(folder) && !may_replace)
      throw InputError(std::format("the output folder {} is not empty; name another, or add "
                                   "--overwrite or --resume",
                                   folder.string()));
    for (fs::path part = fs::absolute(folder); !fs::exists(part); part = part.parent_path())
      made_folders.push_back(part);
    team.wait_for_all();
    if (team.is_leader()) {
      fs::remove_all(folder / draft);
      fs::create_directories(folder / draft);
    }
    team.wait_for_all();
  } catch (const fs::filesystem_error &error) {
    throw InputError(std::format("cannot write to the output folder {}: {}", folder.string(),
                                 error.code().message()));
  }
}

OutputFolder::~OutputFolder() {
  if (std::uncaught_exceptions() > 0 ? !team.is_first_to_fail() : !team.is_leader())
    return;
  std::error_code ignored;
  fs::remove_all(folder / draft, ignored);
  for (const fs::path &made : made_folders)
    fs::remove(made, ignored); // Fails, as it should, once the folder holds anything.
}

fs::path OutputFolder::first_free(const fs::path &stem) {
  fs::path candidate = stem;
  for (unsigned n = 2; is_taken(candidate); ++n)
    candidate = std::format("{}-{}", stem.string(), n);
  return candidate;
}

bool OutputFolder::is_unused(const fs::path &folder) {
  return !fs::is_directory(folder) ||
         std::all_of(fs::directory_iterator(folder), {},
                     [](const fs::path &entry) { return entry.filename() == draft; });
}

std::optional<fs::path> OutputFolder::earlier_file(const fs::path &folder,
                                                   const std::string &name) {
  for (const fs::path &candidate : {folder / draft / name, folder / name})
    if (fs::exists(candidate))
      return candidate;
  return std::nullopt;
}

fs::path OutputFolder::file(const std::string &name) {
  if (known_names.insert(name).second)
    names.push_back(name);
  fs::path path = folder / draft / name;
  fs::create_directories(path.parent_path());
  return path;
}

std::vector<fs::path> OutputFolder::commit() {
  team.wait_for_all();
  if (!team.is_leader())
    return {};
  write_text_file(folder / draft / manifest,
                  std::format("{}\n{}\n", joined(names, "\n"), joined(inner_runs, "\n")));
  remove_run(folder, inner_runs);
  std::vector<fs::path> renamed;
  for (const std::string &name : names)
    if (is_taken(folder / name)) {
      renamed.push_back(first_free(folder / (name + ".kept")));
      fs::rename(folder / name, renamed.back());
    }
  fs::rename(folder / draft / manifest, folder / manifest);
  for (const std::string &name : names) {
    fs::create_directories((folder / name).parent_path());
    fs::rename(folder / draft / name, folder / name);
  }
  return renamed;
}

} // namespace rhoflow
