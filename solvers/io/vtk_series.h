#pragma once

#include "solvers/io/output_folder.h"
#include "solvers/problem/frame.h"

namespace rhoflow {

/// Whether a frame is one rank's part of a whole. It then has the field `rank`.
bool is_piece(const Frame &frame);

/// Frames over time, in double precision: `name`.pvd lists one VTK file for each, under `name`/.
class VtkSeries {
public:
  explicit VtkSeries(std::string name) : name(std::move(name)) {}

  /// ParaView has no infinite time, so a stationary state is placed at twice the time before it.
  /// Each file holds its true time in the field `time`. All ranks add each frame: they write its
  /// pieces, or else the leader writes it whole.
  void add(const Frame &frame, OutputFolder &folder);
  void finish(OutputFolder &folder) const;

private:
  std::string name;
  std::vector<std::pair<double, std::string>> files;
};

} // namespace rhoflow
