#pragma once

#include "solvers/io/checkpoint_file.h"

#include <thread>

namespace rhoflow {

/// Keeps this rank's journal on the disk, in the subfolder `checkpoint` of a run's folder. A thread
/// writes it at intervals, and keeps the checkpoint before as well.
class Checkpoints {
public:
  struct Settings {
    std::filesystem::path run_folder;
    std::string parameters; ///< The text of the run's parameter file.
    std::string identity;   ///< Of the problem, with its data files.
    Checkpoint record;      ///< Whatever else the run must know to resume.
    double interval;        ///< In seconds.
    bool resumes;
  };

  static constexpr std::string_view folder_name = "checkpoint";

  /// All ranks make theirs together. From then on, the run's folder shows that it is unfinished.
  explicit Checkpoints(Settings any_settings);
  Checkpoints(const Checkpoints &) = delete;
  Checkpoints &operator=(const Checkpoints &) = delete;
  /// Unless they were discarded, tries to write a last one.
  ~Checkpoints();

  /// Removes them, and writes no more.
  void discard();
  /// Throws if the thread could not write one.
  void require_success();

  /// Writes those of all runs under way in this process, and returns whether any can resume.
  static bool save_all();
  /// The parameter file of the run whose checkpoints lie in `run_folder`.
  static std::filesystem::path parameters_in(const std::filesystem::path &run_folder);
  static std::filesystem::path record_in(const std::filesystem::path &run_folder);

  std::optional<Journal> journal;
  std::vector<std::string> remarks; ///< On what a resumed run found.

private:
  std::filesystem::path own_file(std::string_view ending) const;
  Journal::Entries read(std::string_view ending);
  void remove_files() const;
  void write_records() const;
  void replace(const std::filesystem::path &path, const std::function<void()> &write_part) const;
  void write();
  void keep_writing(const std::stop_token &stop);

  Settings settings;
  unsigned rank;
  std::mutex mutex;
  bool is_discarded = false;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  std::jthread writer;
};

} // namespace rhoflow
