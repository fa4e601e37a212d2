#include "solvers/liouville/modes.h"

namespace rhoflow {

Matrix Modes::values(const PointsView &y) const {
  return unit.values(y, skeleton) * from_skeleton.transpose();
}

std::vector<Matrix> Modes::values_and_gradient(const PointsView &y) const {
  std::vector<Matrix> tables = unit.values_and_gradient(y, skeleton);
  for (Matrix &table : tables)
    table = table * from_skeleton.transpose();
  return tables;
}

/// For a smooth unit another digit costs only two more modes. With a kink it costs far more, and
/// the errors of single units mostly average out.
Modes find_modes(const MeanFieldModel &model, const Matrix &y, double accuracy) {
  return model.unit.is_smooth ? interpolated_modes(model, y, accuracy / 16)
                              : projected_modes(model, y, accuracy * 4);
}

} // namespace rhoflow
