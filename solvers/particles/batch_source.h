#pragma once

#include "solvers/particles/density_sampler.h"
#include "solvers/problem/mean_field.h"

namespace rhoflow {

/// Weighted examples that a network trains on.
struct Batch {
  Columns inputs;
  std::vector<double> targets;
  std::vector<double> weights;

  std::size_t size() const { return targets.size(); }
};

/// Random stand-ins for the law of the inputs. Each network gets its own, so that what one misses
/// shows in the scatter between networks.
class BatchSource {
public:
  explicit BatchSource(const MeanFieldProblem &problem);

  /// Independent draws, with replacement.
  Batch independent(const RandomStream &random, std::size_t size) const;
  /// About `size` examples spread as evenly as possible: all of a small data set, strata of a large
  /// one, or Gauss points on random panels.
  Batch spread(const RandomStream &random, std::size_t size) const;
  /// Whether `spread` of this size is the whole data set.
  bool is_exact(std::size_t size) const { return data && data->targets.size() <= size; }

private:
  Batch rows(const std::vector<std::size_t> &chosen) const;
  Batch with_targets(Columns inputs, std::vector<double> weights) const;

  const DataSet *data;
  std::vector<std::size_t> row_order; ///< By the first input.
  std::optional<DensitySampler> sampler;
  std::optional<Evaluator> target;
  std::optional<Evaluator> density;
};

} // namespace rhoflow
