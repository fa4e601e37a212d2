#pragma once

#include "solvers/numerics/archive.h"
#include "solvers/numerics/journal.h"

namespace rhoflow {

/// One resumable piece of work, done by the ranks of `team` together. The journal may be null.
/// The key must say all that tells this piece from the others of the run. If what is kept under a
/// key changes its form or its meaning, the key must change too.
class Bookmark {
public:
  Bookmark(Journal *journal, const std::string &key, const Team &team = Team::alone());
  Bookmark(const Bookmark &) = delete;
  Bookmark &operator=(const Bookmark &) = delete;
  ~Bookmark();

  /// Whether the work was finished before. If so, its result is read.
  template <class... Values>
  bool recall(Values &...result) {
    if (!found || std::isfinite(found->step))
      return false;
    unpack(found->bytes, result...);
    return true;
  }

  /// Reads the state that was last offered and kept, if there is one.
  template <class... Values>
  void resume(Values &...state) {
    if (found && std::isfinite(found->step)) {
      unpack(found->bytes, state...);
      step = found->step;
    }
    found.reset();
  }

  /// To be called after each step, with all that later steps depend on.
  template <class... Values>
  void offer(const Values &...state) {
    ++step;
    if (is_asked())
      answer(packed(state...));
  }

  template <class... Values>
  void finish(const Values &...result) {
    if (journal && journal->keeps_results())
      journal->keep(key, {HUGE_VAL, packed(result...)});
  }

private:
  bool is_asked() const;
  void answer(std::string state);
  void settle_debt();

  Journal *journal;
  std::string key;
  const Team &team;
  Journal::EntryPointer found;
  double step = 0;
  unsigned n_requests_seen = 0;
};

/// Gives every rank the items that were the other ranks' turns.
template <class Item>
void exchange_turns(std::span<Item> items) {
  const Team &team = Team::current();
  if (team.is_alone())
    return;
  std::vector<std::string> own;
  for (std::size_t i = team.rank; i < items.size(); i += team.size)
    own.push_back(packed(items[i]));
  for (std::size_t rank = 0; std::string &bytes : team.gather(packed(own))) {
    unpack(std::move(bytes), own);
    for (std::size_t k = 0; k < own.size() && rank != team.rank; ++k)
      unpack(std::move(own[k]), items[rank + k * team.size]);
    ++rank;
  }
}

/// Deals independent tasks out to the ranks and their threads, and gives all ranks all results.
/// `task(i, bookmark)` fills `results[i]`, unless the journal has it.
template <class Result, class Task>
void deal_out(Journal *journal, const std::string &name, std::span<Result> results,
              const Task &task) {
  for_own_turns(results.size(), [&](std::size_t i) {
    Bookmark bookmark(journal, name + ", " + std::to_string(i));
    if (bookmark.recall(results[i]))
      return;
    task(i, bookmark);
    bookmark.finish(results[i]);
  });
  exchange_turns(results);
}

} // namespace rhoflow
