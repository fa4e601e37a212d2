#include "solvers/particles/density_sampler.h"

namespace rhoflow {

DensitySampler::DensitySampler(const Formula &density, const Box &domain)
    : cover(cover_density(density, domain, 1e-12)), evaluator(density) {
  double total = 0;
  for (const DensityCover::Piece &piece : cover.pieces)
    cumulative_share.push_back(total += piece.ceiling * piece.volume());
  if (!(total < 1e4 * cover.mass))
    throw FormulaError("the formula has no usable upper bound, so points cannot be drawn from it");
  for (double &share : cumulative_share)
    share /= total;

  first_piece.resize(4 * cover.pieces.size());
  for (std::size_t i = 0; i < first_piece.size(); ++i)
    first_piece[i] = std::ranges::lower_bound(cumulative_share, 1.0 * i / first_piece.size()) -
                     cumulative_share.begin();
}

std::size_t DensitySampler::piece_at(double fraction) const {
  std::size_t piece = first_piece[static_cast<std::size_t>(fraction * first_piece.size())];
  while (cumulative_share[piece] < fraction)
    ++piece;
  return piece;
}

Columns DensitySampler::draw(const RandomStream &random, std::size_t n) const {
  constexpr std::size_t batch = 256;
  const std::size_t dimension = cover.hull.size();
  // A row for each coordinate, one to choose the piece, and one for the height under its ceiling.
  std::vector<double> rows((dimension + 2) * batch);
  double *const choices = &rows[dimension * batch];
  double *const heights = choices + batch;
  double *const values = choices;
  std::vector<Argument> proposals;
  for (std::size_t axis = 0; axis < dimension; ++axis)
    proposals.emplace_back(&rows[axis * batch]);

  Columns points(dimension, std::vector<double>(n));
  for (std::size_t round = 0, n_drawn = 0; n_drawn < n; ++round) {
    random.uniform(round, rows);
    for (std::size_t i = 0; i < batch; ++i) {
      const DensityCover::Piece &piece = cover.pieces[piece_at(choices[i])];
      for (std::size_t axis = 0; axis < dimension; ++axis)
        rows[axis * batch + i] = piece.box[axis].at(rows[axis * batch + i]);
      heights[i] *= piece.ceiling;
    }
    evaluator(proposals, batch, std::array{values});
    for (std::size_t i = 0; i < batch && n_drawn < n; ++i) {
      for (std::size_t axis = 0; axis < dimension; ++axis)
        points[axis][n_drawn] = rows[axis * batch + i];
      n_drawn += heights[i] < values[i];
    }
  }
  return points;
}

} // namespace rhoflow
