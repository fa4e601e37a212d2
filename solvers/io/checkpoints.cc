#include "solvers/io/checkpoints.h"

#include "solvers/io/file_writing.h"

#include <format>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

/// The longest wait for the solvers to finish a step, in seconds.
constexpr double patience = 2;

std::mutex open_checkpoints_mutex;
std::vector<Checkpoints *> open_checkpoints;

} // namespace

Checkpoints::Checkpoints(Settings any_settings)
    : settings(std::move(any_settings)), rank(Team::current().rank) {
  if (rank == 0 && !settings.resumes)
    remove_files();
  if (rank == 0)
    write_records();
  Team::current().wait_for_all();
  Journal::Entries latest;
  Journal::Entries earlier;
  if (settings.resumes) {
    latest = read("latest");
    earlier = read("previous");
    if (latest.empty())
      latest.swap(earlier);
    remarks.emplace_back(latest.empty()
                             ? "There is no checkpoint to go on from, so the run starts again."
                             : "Resuming from a checkpoint.");
  }
  journal.emplace(std::move(latest), std::move(earlier), std::min(settings.interval / 10, 0.25));
  journal->write_now = [this] { write(); };
  writer = std::jthread([this](const std::stop_token &stop) { keep_writing(stop); });
  const std::scoped_lock lock(open_checkpoints_mutex);
  open_checkpoints.push_back(this);
}

Checkpoints::~Checkpoints() {
  {
    const std::scoped_lock lock(open_checkpoints_mutex);
    std::erase(open_checkpoints, this);
  }
  writer = {};
  try {
    write();
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The run's own failure is the one to report.
  }
}

fs::path Checkpoints::parameters_in(const fs::path &run_folder) {
  return run_folder / folder_name / "checkpoint.prm";
}

fs::path Checkpoints::record_in(const fs::path &run_folder) {
  return run_folder / folder_name / "checkpoint.command";
}

fs::path Checkpoints::own_file(std::string_view ending) const {
  return parameters_in(settings.run_folder)
      .replace_filename(std::format("checkpoint-{}.{}", rank, ending));
}

Journal::Entries Checkpoints::read(std::string_view ending) {
  const fs::path path = own_file(ending);
  if (!fs::exists(path))
    return {};
  auto checkpoint = read_checkpoint(path);
  if (checkpoint && checkpoint->problem == settings.identity)
    return std::move(checkpoint->entries);
  remarks.push_back(std::format(
      "{} is passed over: {}.", path.string(),
      checkpoint ? "the output times or a data file have changed, and the meshes depend on them"
                 : "it is damaged"));
  // It must not take the place of a sound one at the next turn.
  fs::remove(path);
  return {};
}

void Checkpoints::write() {
  const std::scoped_lock lock(mutex);
  auto entries = is_discarded ? std::nullopt : journal->changed_entries();
  if (!entries)
    return;
  replace(own_file("latest"), [&] {
    write_checkpoint(own_file("part"), {settings.identity, std::move(*entries)});
    std::error_code is_first;
    fs::rename(own_file("latest"), own_file("previous"), is_first);
  });
}

void Checkpoints::write_records() const {
  const fs::path parameters = parameters_in(settings.run_folder);
  std::error_code error;
  if (fs::create_directory(parameters.parent_path(), error); error)
    throw write_error(parameters.parent_path(), error.value());
  const fs::path part = own_file("part");
  replace(record_in(settings.run_folder), [&] { write_checkpoint(part, settings.record); });
  replace(parameters, [&] {
    write_text_file(part, settings.parameters);
    sync_to_disk(part);
  });
  sync_to_disk(settings.run_folder);
}

void Checkpoints::replace(const fs::path &path, const std::function<void()> &write_part) const {
  try {
    write_part();
  } catch (const std::system_error &) {
    std::error_code ignored;
    fs::remove(own_file("part"), ignored);
    throw;
  }
  rename_durably(own_file("part"), path);
}

void Checkpoints::keep_writing(const std::stop_token &stop) {
  using Seconds = std::chrono::duration<double>;
  std::mutex own_mutex;
  std::unique_lock lock(own_mutex);
  std::condition_variable_any alarm;
  try {
    for (Seconds pause(settings.interval);
         !alarm.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });) {
      journal->collect_states(patience);
      const auto start = std::chrono::steady_clock::now();
      write();
      // Large checkpoints come less often, so that they take a twentieth of the time at most.
      pause = std::max<Seconds>(Seconds(settings.interval),
                                20 * (std::chrono::steady_clock::now() - start));
    }
  } catch (const std::exception &) {
    failure = std::current_exception();
    has_failed = true;
  }
}

void Checkpoints::require_success() {
  if (has_failed)
    std::rethrow_exception(failure);
}

void Checkpoints::remove_files() const {
  const fs::path folder = parameters_in(settings.run_folder).parent_path();
  std::error_code ignored;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, ignored))
    if (const fs::path ending = entry.path().extension();
        entry.path().filename().string().starts_with("checkpoint-") &&
        (ending == ".latest" || ending == ".previous" || ending == ".part"))
      fs::remove(entry, ignored);
  fs::remove(parameters_in(settings.run_folder), ignored);
  fs::remove(record_in(settings.run_folder), ignored);
  if (fs::is_directory(fs::symlink_status(folder, ignored)))
    fs::remove(folder, ignored);
}

void Checkpoints::discard() {
  const std::scoped_lock lock(mutex);
  is_discarded = true;
  remove_files();
}

bool Checkpoints::save_all() {
  const std::scoped_lock lock(open_checkpoints_mutex);
  // Another rank that has met bad input has discarded them.
  std::erase_if(open_checkpoints, [](const Checkpoints *open) {
    return !fs::exists(parameters_in(open->settings.run_folder));
  });
  // What is finished comes first, since a kill may follow soon.
  for (Checkpoints *open : open_checkpoints)
    open->write();
  for (Checkpoints *open : open_checkpoints) {
    open->journal->collect_states(patience);
    open->write();
  }
  return !open_checkpoints.empty();
}

} // namespace rhoflow
