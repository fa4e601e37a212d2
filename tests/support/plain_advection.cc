#include "tests/support/plain_advection.h"

#include <deal.II/dofs/dof_handler.h>
#include <deal.II/fe/fe_dgq.h>
#include <deal.II/fe/mapping_q1.h>
#include <deal.II/grid/grid_generator.h>
#include <deal.II/grid/grid_tools.h>
#include <deal.II/lac/affine_constraints.h>
#include <deal.II/lac/la_parallel_vector.h>
// Debian's deal.II has one lane, and its loops over the filled lanes do not tell the compiler so.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#include <deal.II/matrix_free/fe_evaluation.h>
#pragma GCC diagnostic pop
#include <deal.II/matrix_free/matrix_free.h>

namespace rhoflow::testing {
namespace {

using Values = dealii::LinearAlgebra::distributed::Vector<double>;
using Number = dealii::VectorizedArray<double, 1>;
using Range = std::pair<unsigned, unsigned>;

/// Quadrature points that differ only in c share their field, which is worked out once for all.
class SharedPlaces {
public:
  template <int dim>
  unsigned number(const dealii::Point<dim, Number> &point) {
    std::array<long, 2> key{};
    for (int axis = 0; axis + 1 < dim; ++axis)
      key[axis] = std::lround(point[axis][0] * 1e9);
    const auto [entry, is_new] = numbers.try_emplace(key, numbers.size());
    for (int axis = 0; is_new && axis + 1 < dim; ++axis)
      coordinates.push_back(point[axis][0]);
    return entry->second;
  }

  Matrix points() const {
    return as_vector(coordinates).reshaped(Eigen::AutoSize, numbers.size()).transpose();
  }

private:
  std::map<std::array<long, 2>, unsigned> numbers;
  std::vector<double> coordinates;
};

template <int dim, int degree>
class Advection : public PlainAdvection {
  using Data = dealii::MatrixFree<dim, double, Number>;
  using Cell = dealii::FEEvaluation<dim, degree, degree + 1, 1, double, Number>;
  using Face = dealii::FEFaceEvaluation<dim, degree, degree + 1, 1, double, Number>;

  struct Place {
    unsigned y;
    double c;
  };

public:
  Advection(const DgSpace &space, const Modes &modes) : space(space), modes(modes), dofs(mesh) {
    make_mesh();
    const dealii::QGauss<1> gauss(space.n_nodes);
    dofs.distribute_dofs(dealii::FE_DGQArbitraryNodes<dim>(gauss));
    typename Data::AdditionalData settings;
    settings.tasks_parallel_scheme = Data::AdditionalData::none;
    settings.mapping_update_flags =
        dealii::update_gradients | dealii::update_JxW_values | dealii::update_quadrature_points;
    settings.mapping_update_flags_inner_faces = dealii::update_JxW_values |
                                                dealii::update_normal_vectors |
                                                dealii::update_quadrature_points;
    data.reinit(dealii::MappingQ1<dim>(), dofs, dealii::AffineConstraints<double>(), gauss,
                settings);
    for (Values *vector : {&next, &total, &weak_rate})
      data.initialize_dof_vector(*vector);
    tabulate();
  }

  void set_density(std::span<const double> density) override {
    for (std::size_t i = 0; i < nodes.size(); ++i)
      next[i] = total[i] = density[nodes[i].tuned_index];
  }

  Vector stage(const Vector &residual, double step) override {
    for (int k = 0; k < dim; ++k)
      field[k] = -(tables[k] * residual);
    data.loop(&Advection::on_cells, &Advection::on_faces, &Advection::on_walls, this, weak_rate,
              next, true, Data::DataAccessOnFaces::values, Data::DataAccessOnFaces::values);
    Vector signed_mass = Vector::Zero(tables[0].rows());
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      total.local_element(i) += step * weak_rate.local_element(i) * nodes[i].inverse_mass;
      next.local_element(i) = total.local_element(i);
      signed_mass[nodes[i].y] += nodes[i].moment * next.local_element(i);
    }
    return tables[0].transpose() * signed_mass - modes.target;
  }

  std::vector<double> density() const override {
    std::vector<double> density(space.size());
    for (std::size_t i = 0; i < nodes.size(); ++i)
      density[nodes[i].tuned_index] = next[i];
    return density;
  }

private:
  void make_mesh() {
    std::vector<std::vector<double>> widths(dim);
    dealii::Point<dim> lower;
    dealii::Point<dim> upper;
    for (int axis = 0; axis < dim; ++axis) {
      for (Index i = 0; i < space.mesh.n_cells(axis); ++i)
        widths[axis].push_back(space.mesh.cell(axis, i).width());
      lower[axis] = space.mesh.edges[axis].front();
      upper[axis] = space.mesh.edges[axis].back();
    }
    dealii::GridGenerator::subdivided_hyper_rectangle(mesh, widths, lower, upper, true);
    std::vector<
        dealii::GridTools::PeriodicFacePair<typename dealii::Triangulation<dim>::cell_iterator>>
        pairs;
    for (int axis = 0; axis < dim; ++axis)
      if (space.mesh.periodic[axis])
        dealii::GridTools::collect_periodic_faces(mesh, 2 * axis, 2 * axis + 1, axis, pairs);
    mesh.add_periodicity(pairs);
  }

  void tabulate() {
    SharedPlaces places;
    nodes.resize(dofs.n_dofs());
    Cell cell(data);
    std::vector<dealii::types::global_dof_index> indices(cell.n_q_points);
    for (unsigned i = 0; i < data.n_cell_batches(); ++i) {
      cell.reinit(i);
      const auto iterator = data.get_cell_iterator(i, 0);
      iterator->get_dof_indices(indices);
      for (unsigned q = 0; q < cell.n_q_points; ++q) {
        const Place place{places.number(cell.quadrature_point(q)),
                          cell.quadrature_point(q)[dim - 1][0]};
        cell_places.push_back(place);
        // deal.II numbers the cells of a box, and the nodes of a cell, with the first axis fastest.
        const Index tuned = space.index(iterator->index() % space.n_columns(), q % space.n_y_nodes,
                                        iterator->index() / space.n_columns(), q / space.n_y_nodes);
        nodes[indices[q]] = {1 / cell.JxW(q)[0], cell.JxW(q)[0] * place.c, place.y,
                             static_cast<unsigned>(tuned)};
      }
    }
    Face face(data, true);
    for (unsigned i = 0; i < data.n_inner_face_batches(); ++i) {
      face.reinit(i);
      for (unsigned q = 0; q < face.n_q_points; ++q)
        face_places.push_back(
            {places.number(face.quadrature_point(q)), face.quadrature_point(q)[dim - 1][0]});
    }
    tables = modes.values_and_gradient(places.points());
  }

  dealii::Tensor<1, dim, Number> velocity(const Place &place) const {
    dealii::Tensor<1, dim, Number> v;
    for (int axis = 0; axis + 1 < dim; ++axis)
      v[axis] = place.c * field[1 + axis][place.y];
    v[dim - 1] = field[0][place.y];
    return v;
  }

  void on_cells(const Data &, Values &result, const Values &density, const Range &range) const {
    Cell cell(data);
    for (unsigned i = range.first; i < range.second; ++i) {
      cell.reinit(i);
      cell.gather_evaluate(density, dealii::EvaluationFlags::values);
      for (unsigned q = 0; q < cell.n_q_points; ++q)
        cell.submit_gradient(velocity(cell_places[i * cell.n_q_points + q]) * cell.get_value(q), q);
      cell.integrate_scatter(dealii::EvaluationFlags::gradients, result);
    }
  }

  void on_faces(const Data &, Values &result, const Values &density, const Range &range) const {
    Face inside(data, true);
    Face outside(data, false);
    for (unsigned i = range.first; i < range.second; ++i) {
      for (Face *side : {&inside, &outside}) {
        side->reinit(i);
        side->gather_evaluate(density, dealii::EvaluationFlags::values);
      }
      for (unsigned q = 0; q < inside.n_q_points; ++q) {
        const Number outward =
            velocity(face_places[i * inside.n_q_points + q]) * inside.get_normal_vector(q);
        const Number flux = outward * (outward[0] > 0 ? inside : outside).get_value(q);
        inside.submit_value(-flux, q);
        outside.submit_value(flux, q);
      }
      for (Face *side : {&inside, &outside})
        side->integrate_scatter(dealii::EvaluationFlags::values, result);
    }
  }

  /// No mass crosses a wall.
  void on_walls(const Data &, Values &, const Values &, const Range &) const {}

  struct Node {
    double inverse_mass;
    double moment;
    unsigned y;
    unsigned tuned_index;
  };

  const DgSpace &space;
  const Modes &modes;
  dealii::Triangulation<dim> mesh;
  dealii::DoFHandler<dim> dofs;
  Data data;
  Values next, total, weak_rate;
  std::vector<Node> nodes;
  std::vector<Place> cell_places, face_places;
  std::vector<Matrix> tables;
  std::array<Vector, dim> field;
};

} // namespace

std::unique_ptr<PlainAdvection> plain_advection(const DgSpace &space, const Modes &modes) {
  if (space.dimension() == 3)
    return std::make_unique<Advection<3, -1>>(space, modes);
  if (space.n_nodes == 5)
    return std::make_unique<Advection<2, 4>>(space, modes);
  return std::make_unique<Advection<2, -1>>(space, modes);
}

} // namespace rhoflow::testing
