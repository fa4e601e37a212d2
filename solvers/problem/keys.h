#pragma once

#include <deque>
#include <string_view>

namespace rhoflow {

/// The kinds of problem, as flags.
enum Kinds : unsigned { mean_field = 1, fokker_planck = 2, sampling = 4, all_kinds = 7 };

/// One key of a parameter file. The reference, the readers and the error messages all use this.
struct Key {
  std::string_view path; ///< "Section/Key", or "Key" at the top level.
  unsigned kinds;        ///< The problems that take it.
  std::string_view default_value;
  std::string_view description;
};

namespace keys {

/// Every key, in the order of declaration.
inline std::deque<Key> &all() {
  static std::deque<Key> declared;
  return declared;
}

inline const Key &declare(Key key) {
  return all().emplace_back(key);
}

constexpr unsigned solved = mean_field | fokker_planck;

inline const Key &problem = declare(
    {"Problem", all_kinds, "", "The equation to solve: mean-field, fokker-planck or sampling."});
inline const Key &output_times =
    declare({"Output times", all_kinds, "",
             "Increasing times, or ranges start:step:end. inf is the stationary state."});
inline const Key &tolerance =
    declare({"Tolerance", all_kinds, "",
             "Bound on each result's error, times max(1, |value|); relative for eigenvalues and "
             "exit times. Where a quantity's own scale is outside 0.01 to 100, that scale replaces "
             "the 1. Left empty: 1e-4 for mean-field, else 1e-6."});
inline const Key &constants =
    declare({"Constants", all_kinds, "",
             "Named numbers such as a = 1, b = 2*pi*a, usable in any formula or number."});

inline const Key &variables =
    declare({"Domain/Variables", all_kinds, "",
             "One to three names. For mean-field, two or three: the unit's parameters, then the "
             "output weight. For sampling, any number."});
inline const Key &lower_corner =
    declare({"Domain/Lower corner", all_kinds, "",
             "The lower wall of each variable; left out or -inf for none. In one dimension it may "
             "use t. mean-field has corners only on periodic variables."});
inline const Key &upper_corner =
    declare({"Domain/Upper corner", all_kinds, "", "The upper wall of each variable, likewise."});
inline const Key &periodic =
    declare({"Domain/Periodic", all_kinds, "", "The names of the periodic variables."});
inline const Key &absorbing =
    declare({"Domain/Absorbing", fokker_planck, "",
             "Walls that absorb, such as x upper, or physical names in the mesh file. The other "
             "walls reflect."});
inline const Key &mesh_file =
    declare({"Domain/Mesh file", fokker_planck, "", "A Gmsh mesh, in place of the corners."});

inline const Key &initial_formula =
    declare({"Initial density/Formula", all_kinds, "",
             "The density at time 0. It is normalised to mass 1, and may jump."});
inline const Key &initial_point = declare({"Initial density/Point", fokker_planck | sampling, "",
                                           "A point that holds all the mass at time 0."});

inline const Key &potential = declare({"Dynamics/Potential", fokker_planck | sampling, "0",
                                       "The potential f. It may have kinks, and may use t."});
inline const Key &force = declare({"Dynamics/Force", fokker_planck, "",
                                   "One formula for each variable, added to -grad f. May use t."});
inline const Key &temperature = declare({"Dynamics/Temperature", fokker_planck | sampling, "",
                                         "Sigma, for the diffusion D = sigma I. sampling draws "
                                         "from exp(-f/sigma), and takes 1 if this is left empty."});
inline const Key &diffusion =
    declare({"Dynamics/Diffusion", fokker_planck, "",
             "In place of a temperature, the tensor D as formulas: its diagonal, or all its "
             "entries by rows. It may be degenerate, jump, or use t."});
inline const Key &period =
    declare({"Dynamics/Period", fokker_planck, "",
             "The period of the dependence on t. Time inf is then the average over a cycle."});

inline const Key &unit =
    declare({"Network/Unit", mean_field, "",
             "The unit phi, a continuous formula in the inputs and all variables but the last."});
inline const Key &inputs =
    declare({"Network/Inputs", mean_field, "", "The names of the network's inputs."});
inline const Key &target =
    declare({"Network/Target", mean_field, "", "The function to learn, as a formula."});
inline const Key &input_lower_corner =
    declare({"Network/Input lower corner", mean_field, "",
             "The least value of each input. With an input density it may be left out, or -inf."});
inline const Key &input_upper_corner = declare(
    {"Network/Input upper corner", mean_field, "", "The greatest value of each input, likewise."});
inline const Key &input_density =
    declare({"Network/Input density", mean_field, "",
             "The law of the inputs, normalised to mass 1. Left empty: uniform."});
inline const Key &data_file =
    declare({"Network/Data file", mean_field, "",
             "A CSV file with a header, in place of the target and the law of the inputs."});
inline const Key &target_column =
    declare({"Network/Target column", mean_field, "", "The data file's column to learn."});
inline const Key &input_columns =
    declare({"Network/Input columns", mean_field, "",
             "The data file's column for each input. Left empty: the columns with the inputs' "
             "names, or else the other columns of numbers, in order."});
inline const Key &standardize =
    declare({"Network/Standardize", mean_field, "false",
             "Whether to give each column mean 0 and variance 1. Probes and results are then in "
             "those units."});

inline const Key &weight_decay = declare(
    {"Network/Weight decay", mean_field, "0",
     "Lambda: adds lambda |z|^2 / 2 to each unit's energy, leaving out periodic variables."});
inline const Key &training_temperature =
    declare({"Network/Temperature", mean_field, "0",
             "Sigma: each unit gets white noise of its own, of intensity 2 sigma."});

inline const Key &learning_rate =
    declare({"Network/Learning rate", mean_field, "",
             "With a batch size: solve Dean's equation for stochastic gradient descent, on the "
             "path that the seed picks."});
inline const Key &batch_size = declare(
    {"Network/Batch size", mean_field, "", "The inputs drawn, with replacement, for each step."});
inline const Key &replicas =
    declare({"Network/Replicas", mean_field, "1",
             "The number of paths of Dean's equation. More than one give their mean and spread."});

inline const Key &averages =
    declare({"Observables/Averages", all_kinds, "",
             "name: formula; ... Each formula is integrated against the density."});
inline const Key &probes =
    declare({"Observables/Probes", solved, "",
             "Points, separated by semicolons: of the domain for fokker-planck, and network inputs "
             "for mean-field."});
inline const Key &eigenvalues = declare({"Observables/Eigenvalues", fokker_planck, "0",
                                         "How many of the slowest non-zero decay rates to find."});

inline const Key &sources =
    declare({"Fluctuations/Sources", mean_field, "",
             "Whose variances to find: initialization, sgd, or both. Left empty: none."});
inline const Key &width_law = declare({"Fluctuations/Width law", mean_field, "fixed",
                                       "Whether the number of units is fixed, or poisson."});
inline const Key &variance_tolerance =
    declare({"Fluctuations/Tolerance", mean_field, "0.01",
             "Relative to the largest variance of that kind at that time, or to 1% of its peak "
             "over the run if that is more."});
inline const Key &variance_method = declare(
    {"Fluctuations/Method", mean_field, "adjoint",
     "adjoint, or direct to integrate the covariance on the product space of a coarse mesh."});
inline const Key &pictured_width =
    declare({"Fluctuations/Pictured width", mean_field, "100",
             "The width for which the band of two standard deviations is drawn."});

inline const Key &particle_count =
    declare({"Particles/Count", all_kinds, "",
             "The number of paths or networks in the cross-check; 0 turns it off. Left empty: as "
             "many as a few seconds' work allows. For sampling, the number of chains."});
inline const Key &width = declare(
    {"Particles/Width", mean_field, "", "The units in each network. Left empty: chosen likewise."});
inline const Key &training =
    declare({"Particles/Training", mean_field, "sde",
             "With a learning rate: sde, for networks that share the noise of Dean's equation, or "
             "sgd, for true steps on random batches."});
inline const Key &seed =
    declare({"Particles/Seed", all_kinds, "1",
             "The same seed gives the same numbers, for any number of threads."});
inline const Key &method =
    declare({"Particles/Method", sampling, "mala",
             "ula, mala or metropolis. To compare several samplers, this key and the next three "
             "take lists, which are read entry by entry."});
inline const Key &step_size = declare({"Particles/Step size", sampling, "",
                                       "Epsilon in x - epsilon grad f + sqrt(2 sigma epsilon) xi. "
                                       "Left empty: tuned during the burn-in, except for ula."});
inline const Key &steps =
    declare({"Particles/Steps", sampling, "",
             "The length of each chain. Left empty: as long as a few seconds' work allows."});
inline const Key &burn_in = declare({"Particles/Burn in", sampling, "",
                                     "How many of those steps to discard. Left empty: a fifth."});
inline const Key &saved_samples =
    declare({"Particles/Saved samples", sampling, "0",
             "At most this many evenly spaced samples are written to samples.csv."});

inline const Key &training_file =
    declare({"Regression/Training file", sampling, "",
             "In place of a potential, data for a Bayesian ReLU network: LIBSVM (plain, .bz2, .gz "
             "or .xz), or CSV with a Target column."});
inline const Key &test_file =
    declare({"Regression/Test file", sampling, "", "Data in the same format, for the test loss."});
inline const Key &regression_target = declare({"Regression/Target column", sampling, "",
                                               "For CSV files, the column to predict. All other "
                                               "columns of numbers, but an index, are inputs."});
inline const Key &hidden_layers =
    declare({"Regression/Hidden layers", sampling, "10, 10, 10",
             "The widths of the ReLU layers; none for a linear model."});
inline const Key &prior_precision =
    declare({"Regression/Prior precision", sampling, "1",
             "Lambda in f = (sum of squared errors + lambda |weights and biases|^2) / 2."});
inline const Key &standardize_regression =
    declare({"Regression/Standardize", sampling, "true",
             "Whether the network sees inputs and targets with mean 0 and variance 1 on the "
             "training set. Losses are in the data's own units either way."});

inline const Key &scheme =
    declare({"Discretization/Scheme", solved, "auto",
             "auto; dg or characteristics for mean-field; conforming, interface control or jko for "
             "fokker-planck."});
inline const Key &degree =
    declare({"Discretization/Degree", solved, "",
             "The polynomial degree of the elements. Left empty: chosen from the tolerance."});
inline const Key &cells =
    declare({"Discretization/Cells", solved, "",
             "The number of cells along each variable, or one number for all. Left empty: chosen "
             "from the tolerance."});
inline const Key &time_step = declare({"Discretization/Time step", solved, "",
                                       "The longest time step. Left empty: chosen likewise."});
inline const Key &control_penalty = declare(
    {"Discretization/Control penalty", fokker_planck, "",
     "For interface control, the weight delta of the fluxes. Left empty: chosen likewise."});

} // namespace keys
} // namespace rhoflow
