#include "solvers/particles/path_run.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"

#include <atomic>
#include <utility>

namespace rhoflow {
namespace {

constexpr std::size_t max_block_size = 512;
constexpr std::size_t shown_per_batch = 64;

/// What the run collects for one output time.
struct Output {
  PathTally tally;
  /// For each batch, a few paths' coordinates and then their weights.
  std::vector<Columns> shown = std::vector<Columns>(PathTally::n_batches);

  Frame frame() const {
    Columns points(shown[0].size());
    for (const Columns &batch : shown)
      for (std::size_t k = 0; k < batch.size(); ++k)
        points[k].insert(points[k].end(), batch[k].begin(), batch[k].end());
    Field survival{"survival", {std::move(points.back())}};
    points.pop_back();
    return {tally.time, PointCloud{std::move(points)}, {std::move(survival)}};
  }
};

/// One batch's part of all outputs.
struct BatchState {
  std::span<Output> outputs;
  std::size_t batch = 0;
  std::size_t n_blocks_done = 0;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(n_blocks_done);
    for (Output &output : outputs)
      archive(output.tally.sums_of(batch), output.shown[batch]);
  }
};

/// Paths that fit in the cache, on both levels.
class Block {
public:
  Block(const PathRun &run, const Langevin &langevin, std::size_t batch, const RandomStream &random,
        std::array<Columns, 2> start)
      : run(run), batch(batch), random(random), n_noises(langevin.noisy_axes.size()),
        levels{Paths(langevin, std::move(start[fine])), Paths(langevin, std::move(start[coarse]))},
        mass{1.0 * size(), 1.0 * size()} {}

  void follow(std::vector<Output> &outputs, bool is_shown) {
    auto output = outputs.begin();
    for (const Leg &leg : run.legs) {
      // What a wall takes by a jump counts in no exit rate.
      meet_walls(leg.stage.span.at(1e-9));
      take_steps(leg, output->tally);
      if (!leg.output_time)
        continue;
      meet_walls(leg.stage.span.upper);
      for (const Level level : {fine, coarse}) {
        if (leg.share_of_average == 0)
          output->tally.add_state(batch, level, levels[level], leg.stage.span.upper);
        output->tally.add_exits(batch, level, levels[level], lifetime[level]);
      }
      if (is_shown)
        output->shown[batch] = living_sample();
      ++output;
    }
  }

private:
  std::size_t size() const { return levels[fine].size(); }

  void meet_walls(double time) {
    for (const Level level : {fine, coarse}) {
      levels[level].meet_walls(time);
      count_exits(level, 0, nullptr, 0);
    }
  }

  void take_steps(const Leg &leg, PathTally &tally) {
    const std::size_t n_steps = leg.stage.n_steps * run.refinement;
    const double length = leg.stage.span.width() / n_steps;
    const double fine_length = length / PathRun::level_ratio;
    // A time average looks once in each of the pilot's steps, at a random moment.
    std::vector<double> moments(leg.share_of_average > 0 ? leg.stage.n_steps : 0);
    random.uniform(~counter, moments);
    const double share = leg.share_of_average / leg.stage.n_steps;

    for (std::size_t k = 0; k < n_steps && size() > 0; ++k) {
      const double time = leg.stage.span.lower + k * length;
      const double look =
          moments.empty() ? -1 : moments[k / run.refinement] * run.refinement - k % run.refinement;
      draw_normals();
      for (std::size_t part = 0; part < PathRun::level_ratio; ++part) {
        levels[fine].step(time + part * fine_length, fine_length,
                          normals.data() + part * n_noises * size());
        if (std::floor(look * PathRun::level_ratio) == part)
          tally.add_state(batch, fine, levels[fine], time + look * length, share);
      }
      levels[coarse].step(time, length, summed_normals.data());
      if (std::floor(look) == 0)
        tally.add_state(batch, coarse, levels[coarse], time + look * length, share);
      if (levels[fine].absorbed.empty())
        continue;
      for (const Level level : {fine, coarse})
        count_exits(level, length, leg.output_time ? &tally : nullptr, n_steps - 1 - k);
      if (counter % 8 == 0)
        drop_absorbed();
    }
  }

  void draw_normals() {
    const std::size_t n = n_noises * size();
    normals.resize(PathRun::level_ratio * n);
    summed_normals.resize(n);
    random.normal(counter++, normals);
    simd::dispatch([n, from = normals.data(), to = summed_normals.data()](auto) {
      for (std::size_t i = 0; i < n; ++i) {
        double sum = 0;
        for (std::size_t part = 0; part < PathRun::level_ratio; ++part)
          sum += from[part * n + i];
        to[i] = sum / std::sqrt(PathRun::level_ratio);
      }
    });
  }

  void count_exits(Level level, double length, PathTally *tally, std::size_t n_steps_left) {
    const std::vector<double> &absorbed = levels[level].absorbed;
    counted[level].resize(absorbed.size());
    double lost = 0;
    for (std::size_t exit = 0; exit < absorbed.size(); ++exit) {
      const double taken = absorbed[exit] - std::exchange(counted[level][exit], absorbed[exit]);
      lost += taken;
      if (tally)
        tally->add_recent_exit(batch, level, exit, n_steps_left, taken);
    }
    lifetime[level] += length * (mass[level] - lost / 2);
    mass[level] -= lost;
  }

  void drop_absorbed() {
    constexpr double negligible = 1e-9;
    std::vector<std::size_t> living;
    living.reserve(size());
    for (std::size_t i = 0; i < size(); ++i)
      if (levels[fine].weight[i] + levels[coarse].weight[i] > negligible)
        living.push_back(i);
    if (living.size() < size())
      for (Paths &paths : levels)
        paths.keep(living);
  }

  Columns living_sample() const {
    const Paths &paths = levels[fine];
    Columns sample(paths.position.size() + 1);
    for (std::size_t i = 0; i < size() && sample[0].size() < shown_per_batch; ++i)
      if (paths.weight[i] > 0.01) {
        for (std::size_t axis = 0; axis < paths.position.size(); ++axis)
          sample[axis].push_back(paths.position[axis][i]);
        sample.back().push_back(paths.weight[i]);
      }
    return sample;
  }

  const PathRun &run;
  std::size_t batch;
  RandomStream random;
  std::uint64_t counter = 0;
  std::size_t n_noises;
  std::array<Paths, 2> levels;
  std::array<double, 2> mass;
  std::array<double, 2> lifetime{}; ///< The integral of the mass over time.
  std::array<std::vector<double>, 2> counted;
  std::vector<double> normals;
  std::vector<double> summed_normals;
};

} // namespace

std::vector<Estimate> PathRun::follow(const PathMeasures &measures, Observer &observer) const {
  std::vector<Output> outputs;
  for (const auto &[stage, time, share] : legs)
    if (time) {
      outputs.push_back({PathTally(measures, *time, stage.spread)});
      const std::size_t n_steps = stage.n_steps * refinement;
      if (std::isfinite(*time))
        outputs.back().tally.set_recent_steps(n_steps, stage.span.width() / n_steps);
    }

  const std::size_t n_blocks = n_chunks(paths_per_batch, max_block_size);
  std::atomic<std::size_t> n_done = 0;
  const double n_own = n_blocks * n_chunks(PathTally::n_batches, Team::current().size);
  std::array<BatchState, PathTally::n_batches> states;
  for (std::size_t batch = 0; batch < states.size(); ++batch)
    states[batch] = {outputs, batch};
  const auto follow_batch = [&](std::size_t batch, Bookmark &bookmark) {
    bookmark.resume(states[batch]);
    for (std::size_t &block = states[batch].n_blocks_done; block < n_blocks;) {
      const RandomStream own{random.seed, random.stream, block * PathTally::n_batches + batch};
      const std::size_t size = (paths_per_batch + block) / n_blocks;
      Block(*this, measures.langevin, batch, own, start(own, size)).follow(outputs, block == 0);
      ++block;
      bookmark.offer(states[batch]);
      observer.progress("Following paths", ++n_done / n_own);
    }
  };
  deal_out(observer.journal(), "paths " + std::to_string(random.stream),
           std::span<BatchState>(states), follow_batch);

  std::vector<Estimate> estimates;
  for (const Output &output : outputs) {
    for (const Estimate &estimate : output.tally.estimates(paths_per_batch))
      if (std::isfinite(estimate.value + estimate.error))
        estimates.push_back(estimate);
    if (!observer.wants_frames())
      continue;
    if (const Frame frame = output.frame(); !frame.fields[0].components[0].empty())
      observer.frame("particles", frame);
  }
  return estimates;
}

} // namespace rhoflow
