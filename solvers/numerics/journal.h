#pragma once

#include "solvers/numerics/team.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>

namespace rhoflow {

/// What one rank needs to resume: the results of finished pieces of work, and the states of those
/// under way. A run is deterministic, so it resumes by starting again and skipping what is here.
class Journal {
public:
  struct Entry {
    double step; ///< How far the work had come; infinite once it is finished.
    std::string bytes;
  };
  using EntryPointer = std::shared_ptr<const Entry>;
  using Entries = std::map<std::string, EntryPointer>;

  /// Work that finishes within `grace` seconds from now is not worth keeping.
  Journal(Entries latest, Entries earlier, double grace);

  /// The furthest entry that every rank of `team` has, if any.
  EntryPointer find(const std::string &key, const Team &team);
  void keep(const std::string &key, Entry entry);
  bool keeps_results() const { return std::chrono::steady_clock::now() >= end_of_grace; }

  /// Asks all work under way for its state, and waits for that at most `patience` seconds.
  void collect_states(double patience);
  /// The entries, if they have changed since the last call.
  std::optional<Entries> changed_entries();
  /// Called when ranks have kept one state together, so that their files hold it too.
  std::function<void()> write_now = [] {};

  /// Numbers pieces of work that are started one after another and have no better name.
  unsigned next_number() { return ++n_numbered; }

  /// Sets the keys of one run in a study apart, and drops them when that run has ended.
  class Chapter {
  public:
    Chapter(Journal *journal, const std::string &name);
    Chapter(const Chapter &) = delete;
    Chapter &operator=(const Chapter &) = delete;
    ~Chapter();

  private:
    Journal *journal;
  };

private:
  friend class Bookmark;

  std::mutex mutex;
  std::condition_variable answered;
  Entries entries;
  Entries earlier; ///< From the checkpoint before, in case another rank has not written the last.
  bool has_changed = false;
  std::chrono::steady_clock::time_point end_of_grace;
  std::string chapter;
  unsigned n_numbered = 0;

  std::atomic<unsigned> n_requests = 0;
  unsigned n_under_way = 0;
  unsigned n_owing = 0; ///< An answer to the last request.
};

} // namespace rhoflow
