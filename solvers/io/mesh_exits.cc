#include "solvers/io/mesh_exits.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/name_lookup.h"
#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <set>

namespace rhoflow {
namespace {

using Boundary = MeshedDomain::Boundary;
using FacetKey = std::set<unsigned>;

FacetKey facet_key(const MeshedDomain::Vertices &facet) {
  return {facet.begin(), facet.end()};
}

void mark_listed(MeshedDomain &mesh, std::string_view list) {
  const std::vector<std::string> names(std::from_range,
                                       mesh.boundaries | std::views::transform(&Boundary::name));
  for (const std::string &name : listed_names(list, names)) {
    const auto found = names_like(name, names);
    if (found.empty())
      throw InputError(std::format(
          "the mesh has no boundary named '{}'{}", name,
          names.empty() ? ", nor any other; in format 2.2, Gmsh's Mesh.SaveAll drops the groups"
                        : ", only: " + quoted_names(names)));
    if (found.size() > 1)
      throw InputError(std::format("'{}' could be '{}' or '{}'; spell it as the mesh does", name,
                                   names[found[0]], names[found[1]]));
    Boundary &boundary = mesh.boundaries[found.front()];
    if (boundary.facets.empty())
      throw InputError(std::format("the mesh has no faces in '{}', so it cannot absorb", name));
    boundary.absorbs = true;
  }
}

/// The boundary that each absorbing facet belongs to.
std::map<FacetKey, const Boundary *> absorbing_facets(const MeshedDomain &mesh) {
  std::map<FacetKey, const Boundary *> owners;
  for (const Boundary &boundary : mesh.boundaries)
    for (std::size_t k = 0; k < boundary.facets.size() && boundary.absorbs; ++k)
      if (const Boundary *first =
              owners.emplace(facet_key(boundary.facets[k]), &boundary).first->second;
          first != &boundary)
        throw InputError(std::format("the boundaries '{}' and '{}' overlap, so what leaves there "
                                     "would count for both; list only one, or part them in Gmsh",
                                     first->name, boundary.name));
  return owners;
}

void open_absorbing_seams(MeshedDomain &mesh, Notes *notes) {
  const auto owners = absorbing_facets(mesh);
  std::size_t n_opened = 0;
  for (MeshedDomain::Seam &seam : mesh.seams)
    n_opened += std::erase_if(seam.facets, [&](const auto &twins) {
      const auto one = owners.find(facet_key(twins.first));
      const auto other = owners.find(facet_key(twins.second));
      if ((one == owners.end()) != (other == owners.end()))
        throw InputError(std::format("the mesh's $Periodic joins '{}' to a wall that does not "
                                     "absorb; let both absorb, or remove that section",
                                     (one == owners.end() ? other : one)->second->name));
      return one != owners.end();
    });
  std::erase_if(mesh.seams, [](const MeshedDomain::Seam &seam) { return seam.facets.empty(); });
  if (n_opened > 0)
    add_note(notes, "the mesh's $Periodic is left out where the walls absorb");
}

/// Results are called exit_NAME and exit_rate_NAME, with underscores for spaces. Names that need no
/// change come first, and the shorter of "a" and "rate_a".
void keep_results_apart(MeshedDomain &mesh, Notes *notes) {
  const auto spelt = [](std::string_view name) {
    std::string text = printable(name);
    std::ranges::replace(text, ' ', '_');
    return text;
  };
  std::vector<Boundary *> exits;
  for (Boundary &boundary : mesh.boundaries)
    if (boundary.absorbs)
      exits.push_back(&boundary);
  std::ranges::stable_sort(exits, {}, [&](const Boundary *exit) {
    return std::pair(spelt(exit->name).size(), spelt(exit->name) != exit->name);
  });
  std::set<std::string> taken;
  for (Boundary *exit : exits) {
    std::string name = printable(exit->name);
    for (unsigned n = 2; taken.contains(spelt(name)) || taken.contains("rate_" + spelt(name)); ++n)
      name = std::format("{} {}", printable(exit->name), n);
    taken.insert({spelt(name), "rate_" + spelt(name)});
    if (name != exit->name)
      add_note(notes, std::format("what leaves through '{}' is called exit_{}",
                                  printable(exit->name), spelt(name)));
    exit->name = name;
  }
}

} // namespace

void choose_exits(MeshedDomain &mesh, std::string_view list, Notes *notes) {
  try {
    mark_listed(mesh, list);
    open_absorbing_seams(mesh, notes);
  } catch (const InputError &error) {
    throw InputError(keys::absorbing, printable(error.what()));
  }
  keep_results_apart(mesh, notes);
}

std::vector<std::string> wall_texts(const MeshedDomain &mesh) {
  std::vector<std::string> texts;
  std::map<FacetKey, std::string_view> roles;
  for (const FacetKey &facet : std::views::keys(absorbing_facets(mesh)))
    roles[facet] = "absorbs";
  for (const MeshedDomain::Seam &seam : mesh.seams) {
    texts.push_back(std::format("periodic under a shift by ({:n:.6g})", seam.shift));
    for (const auto &[facet, image] : seam.facets)
      roles[facet_key(facet)] = roles[facet_key(image)] = "is periodic";
  }
  for (const Boundary &boundary : mesh.boundaries) {
    std::set<std::string_view> own;
    for (const MeshedDomain::Vertices &facet : boundary.facets)
      own.insert(roles.try_emplace(facet_key(facet), "reflects").first->second);
    if (!own.empty())
      texts.push_back(std::format("{} {}{}", printable(boundary.name),
                                  own.size() > 1 ? "in part " : "", joined(own, ", in part ")));
  }
  return texts;
}

} // namespace rhoflow
