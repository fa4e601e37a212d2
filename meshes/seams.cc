#include "meshes/seams.h"

#include "meshes/imported_mesh.h"
#include "solvers/analysis/identities.h"

#include <format>
#include <ranges>
#include <set>

namespace rhoflow {
namespace {

using Seam = MeshedDomain::Seam;
using Twins = std::map<unsigned, unsigned>;

/// Converters round coordinates to six digits. This is relative to the domain's diameter.
constexpr double coordinate_rounding = 1e-5;

double diameter_of(const MeshedDomain &domain) {
  double diameter = 0;
  for (const Interval &side : box_around(domain))
    diameter = std::hypot(diameter, side.width());
  return diameter;
}

class SeamFinder {
public:
  explicit SeamFinder(MeshedDomain &domain)
      : domain(domain), dim(domain.vertices[0].size()),
        tolerance(coordinate_rounding * diameter_of(domain)), finder(tolerance) {
    for (const MeshedDomain::Vertices &facet : outer_facets(domain)) {
      outer.emplace(std::set(std::from_range, facet), facet);
      outer_vertices.insert_range(facet);
    }
    for (const std::size_t vertex : outer_vertices)
      finder.add(vertex, Vec(domain.vertices[vertex]));
  }

  /// Returns false if the link lies inside the domain.
  bool add(const PeriodicLink &link, const std::vector<PeriodicLink> &all) {
    const auto is_outer = [&](std::size_t vertex) { return outer_vertices.contains(vertex); };
    const auto listed = std::views::keys(link.twins);
    const std::set nodes(std::from_range, link.nodes);
    // A converter may have numbered the entities anew, and left the links as they were.
    const bool knows_nodes =
        !nodes.empty() && std::ranges::includes(nodes, std::set(std::from_range, listed));
    if (!std::ranges::all_of(listed, is_outer) ||
        !std::ranges::all_of(std::views::values(link.twins), is_outer) ||
        (knows_nodes && !std::ranges::all_of(nodes, is_outer)))
      return false;
    const auto shift = shift_of(link);
    Twins twins(link.twins.begin(), link.twins.end());
    if (shift && !(knows_nodes && complete(twins, nodes, *shift)))
      add_rim(twins, link, all, *shift);

    std::vector<std::pair<MeshedDomain::Vertices, MeshedDomain::Vertices>> facets;
    std::set<std::size_t> paired;
    bool all_match = true;
    for (const auto &facet : std::views::values(outer))
      if (std::ranges::all_of(facet, [&](unsigned v) { return twins.contains(v); })) {
        const MeshedDomain::Vertices original(
            std::from_range, facet | std::views::transform([&](unsigned v) { return twins[v]; }));
        all_match = all_match && outer.contains(std::set(std::from_range, original));
        facets.emplace_back(original, facet);
        paired.insert_range(facet);
      }
    if (facets.empty() && knows_nodes && twins.size() == nodes.size())
      return false; // It runs through the domain, from wall to wall.
    if (!shift && !(twins.empty() && link.affine_map.empty()))
      throw refusal(link, "by a rotation or a reflection; only walls that are translates of each "
                          "other can be periodic");
    if (facets.empty() || !all_match ||
        !std::ranges::all_of(listed, [&](auto v) { return paired.contains(v); }))
      throw refusal(link, "although their nodes and faces do not match");
    for (auto &[original, copy] : facets)
      add_facets(link, std::move(original), std::move(copy), *shift);
    return true;
  }

  /// A corner may be several shifts away from the vertex that decides its place.
  void align_twins() {
    for (unsigned sweep = 0; sweep < dim; ++sweep)
      for (const Seam &seam : domain.seams)
        for (const auto &[facet, image] : seam.facets)
          for (std::size_t i = 0; i < facet.size(); ++i) {
            move_onto(domain.vertices[image[i]], domain.vertices[facet[i]], seam);
            for (std::size_t j = 0; j < i; ++j) {
              const auto middle = domain.midpoints.find(std::minmax(facet[i], facet[j]));
              const auto twin = domain.midpoints.find(std::minmax(image[i], image[j]));
              if (middle != domain.midpoints.end() && twin != domain.midpoints.end())
                move_onto(twin->second, middle->second, seam);
            }
          }
  }

private:
  Vec step(std::size_t from, std::size_t to) const {
    return Vec(domain.vertices[to]) - Vec(domain.vertices[from]);
  }
  bool is_near(const Vec &a, const Vec &b) const { return norm(a - b) <= tolerance; }

  MeshError refusal(const PeriodicLink &link, std::string_view cause) const {
    return MeshError(std::format("$Periodic pairs the {} {} and {} {}. To solve with plain walls, "
                                 "remove that section",
                                 dim == 2 ? "curves" : "surfaces", link.entity, link.master,
                                 cause));
  }

  /// Gives all of `nodes` their twins, if all have one.
  bool complete(Twins &twins, const std::set<std::size_t> &nodes, const Vec &shift) const {
    Twins found;
    for (const std::size_t node : nodes)
      if (const auto master = finder.find(Vec(domain.vertices[node]) - shift))
        found.emplace(node, *master);
      else
        return false;
    twins.merge(found);
    return true;
  }

  /// Early versions of Gmsh list the nodes at a wall's rim only under its points and curves.
  void add_rim(Twins &twins, const PeriodicLink &link, const std::vector<PeriodicLink> &all,
               const Vec &shift) const {
    Twins rim;
    for (const PeriodicLink &lower : all)
      for (const auto &[node, master] : lower.twins)
        if (lower.dim < link.dim && is_near(step(master, node), shift))
          rim.emplace(node, master);
    if (!twins.empty() &&
        std::ranges::none_of(std::views::keys(rim), [&](unsigned v) { return twins.contains(v); }))
      twins.merge(rim);
  }

  /// From the master to the copy, if that is a translation. The median has the least round-off.
  std::optional<Vec> shift_of(const PeriodicLink &link) const {
    std::vector<Vec> steps;
    steps.reserve(link.twins.size());
    for (const auto &[node, master] : link.twins)
      steps.push_back(step(master, node));
    // Where the nodes say nothing, the map moves the origin and the ends of the axes. It is not
    // scaled with the mesh.
    if (const auto &map = link.affine_map; steps.empty() && map.size() == 16)
      for (const Vec &x : {Vec(), Vec::unit(0), Vec::unit(1), Vec::unit(2)}) {
        Vec image;
        for (unsigned d = 0; d < 3; ++d)
          image[d] =
              dot(Vec(std::span(map).subspan(4 * d, 3)), diameter_of(domain) * x) + map[4 * d + 3];
        steps.push_back(image - diameter_of(domain) * x);
      }
    Vec shift;
    for (unsigned d = 0; d < dim && !steps.empty(); ++d) {
      const auto middle = steps.begin() + std::ssize(steps) / 2;
      std::ranges::nth_element(steps, middle, {}, [&](const Vec &one) { return one[d]; });
      shift[d] = (*middle)[d];
    }
    const auto is_shift = [&](const Vec &one) { return is_near(one, shift); };
    if (is_near(shift, {}) || !std::ranges::all_of(steps, is_shift))
      return std::nullopt;
    for (double &component : shift)
      component = std::abs(component) < twin_tolerance * norm(shift) ? 0 : component;
    return shift;
  }

  void add_facets(const PeriodicLink &link, MeshedDomain::Vertices facet,
                  MeshedDomain::Vertices image, Vec shift) {
    // All shifts point into one half-space, so that no chain of twins is a loop.
    if (*std::ranges::find_if(shift, [&](double x) { return std::abs(x) > tolerance / 2; }) < 0) {
      std::swap(facet, image);
      shift = -1 * shift;
    }
    const std::set own(std::from_range, facet);
    const std::set other(std::from_range, image);
    if (partners.contains(own) && partners.at(own) == other)
      return;
    if (!partners.emplace(own, other).second || !partners.emplace(other, own).second)
      throw refusal(link, "although one of them is paired with a third wall too");
    auto seam = std::ranges::find_if(
        domain.seams, [&](const Seam &one) { return is_near(Vec(one.shift), shift); });
    if (seam == domain.seams.end())
      seam = domain.seams.insert(seam, {Point(shift.begin(), shift.begin() + dim), {}});
    seam->facets.emplace_back(std::move(facet), std::move(image));
  }

  void move_onto(Point &image, const Point &original, const Seam &seam) const {
    const Vec exact = Vec(original) + Vec(seam.shift);
    if (norm(exact - Vec(image)) > 2 * dim * tolerance)
      throw MeshError(
          std::format("$Periodic pairs walls that differ in shape at ({:n:.6g})", image));
    std::copy_n(exact.begin(), dim, image.begin());
  }

  MeshedDomain &domain;
  unsigned dim;
  double tolerance;
  PointFinder finder; ///< Of the outer vertices.
  std::map<std::set<unsigned>, MeshedDomain::Vertices> outer;
  std::set<std::size_t> outer_vertices;
  std::map<std::set<unsigned>, std::set<unsigned>> partners;
};

} // namespace

std::size_t add_seams(MeshedDomain &domain, const std::vector<PeriodicLink> &links) {
  if (links.empty())
    return 0;
  SeamFinder finder(domain);
  std::size_t n_ignored = 0;
  for (const PeriodicLink &link : links)
    if (std::cmp_equal(link.dim + 1, domain.vertices[0].size()))
      n_ignored += !finder.add(link, links);
  finder.align_twins();
  return n_ignored;
}

bool wraps_along(const MeshedDomain &domain, unsigned axis) {
  const double width = box_around(domain)[axis].width();
  return std::ranges::any_of(domain.seams, [&](const Seam &seam) {
    return norm(Vec(seam.shift) - width * Vec::unit(axis)) <= twin_tolerance * width;
  });
}

bool agrees_across_seams(const MeshedDomain &domain, const Formula &formula, double scale) {
  constexpr double round_off = 1e-11;
  const Box whole = box_around(domain);
  return std::ranges::all_of(domain.seams, [&](const Seam &seam) {
    Box box(whole.size(), Interval::empty());
    std::vector<Formula> here, there;
    for (unsigned d = 0; d < box.size(); ++d) {
      for (const unsigned vertex : seam.facets | std::views::keys | std::views::join)
        box[d].include(domain.vertices[vertex][d]);
      const bool is_flat = box[d].width() <= twin_tolerance * whole[d].width();
      here.push_back(is_flat ? Formula(box[d].centre()) : Formula::variable(d));
      there.push_back(here.back() + seam.shift[d]);
      box[d] = is_flat ? whole[d] : box[d];
    }
    return differ(formula.substitute(here), formula.substitute(there), box, round_off,
                  round_off * scale) == Truth::no;
  });
}

} // namespace rhoflow
