#pragma once

#include "solvers/io/checkpoint_file.h"
#include "solvers/io/output_folder.h"
#include "solvers/io/parameter_file.h"

namespace rhoflow {

struct RunOptions {
  std::optional<std::filesystem::path> folder; ///< By default a free name under output/.
  bool overwrite = false;
  bool resume = false;
  double checkpoint_interval = 10; ///< In seconds.
  bool is_inner = false;           ///< The folder belongs to a sweep.
};

/// The sizes and times of the data files that a problem reads.
std::string data_stamp(const ParameterFile &file);

/// What a folder remembers of the command that worked in it, both while that is under way and
/// after.
struct RunRecord {
  static constexpr std::string_view file_name = ".rhoflow-outcome";

  static std::optional<RunRecord> read(const std::filesystem::path &path);
  Checkpoint stored() const;

  std::string command;       ///< "run", "converge", or "sweep" with its lists.
  std::string identity = {}; ///< Of all else that decides the results.
  bool may_overwrite = false;
  std::string outcome = {}; ///< Packed. Empty unless the command has come to its end.
};

/// What a command does about the earlier contents of its folder.
struct Resumption {
  bool resumes = false;
  bool may_overwrite = false;
  bool keeps_earlier = false;     ///< Finished results are there, which it must not destroy.
  std::string known_outcome = {}; ///< If this very command has finished there already.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(resumes, may_overwrite, keeps_earlier, known_outcome);
  }
};

/// Chooses the folder of a command: with `resume`, that of its own stopped run. Claiming it sets
/// `resumption`, or throws an `InputError` if it holds something else. The arguments must last till
/// then.
OutputFolder::Claim choose_folder(const ParameterFile &file, const RunRecord &record,
                                  const RunOptions &options, Resumption &resumption);

} // namespace rhoflow
