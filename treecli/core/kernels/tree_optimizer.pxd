cimport cython
from treecli.core.kernels.histogram_builder cimport HistogramBuilder
from treecli.core.kernels.subtree_builder cimport SubtreeBuilder


@cython.final
cdef class TreeOptimizer:
    cdef SubtreeBuilder builder
    cdef HistogramBuilder histograms
    cdef double[:, ::1] labels, sums, outputs, slopes, bounds
    cdef signed char[::1] directions
    cdef double[::1] weights, real_weights, class_costs, left_losses, right_losses, row_losses
    cdef double[::1] weight, real_weight, real_count, constant, leaf_cost, cost, penalty
    cdef double[::1] real_targets, min_target, max_target, costs_by_size
    cdef int[::1] classes, row_indices, scratch_indices, order
    cdef int[::1] feature, left_child, start, stop, depth, leaf_count, first_size
    cdef unsigned char[:, ::1] branches
    cdef unsigned char[::1] is_nominal, is_reassignable, is_required
    cdef Py_ssize_t output_size, real_row_count, max_depth, node_count, order_count
    cdef Py_ssize_t best_feature, best_code, first_forced_feature
    cdef double root_lower_bound, root_upper_bound, min_leaf, leaf_penalty, small_leaf_penalty
    cdef double prior_events, prior_weight
    cdef bint is_poisson, is_constrained, has_labels, has_leaf_sums, is_best_flipped, merges_pure_nodes

    cdef inline Py_ssize_t get_code(self, Py_ssize_t row, Py_ssize_t feature) noexcept nogil
    cdef inline Py_ssize_t count_codes(self, Py_ssize_t feature) noexcept nogil
    cdef void list_nodes(self) noexcept nogil
    cdef void partition_rows(self, Py_ssize_t node) noexcept nogil
    cdef void route_rows(self) noexcept nogil
    cdef void raise_child(self, Py_ssize_t node, Py_ssize_t child) noexcept nogil
    cdef void graft_nodes(self, Py_ssize_t leaf) noexcept nogil
    cdef void sum_leaf_rows(self, Py_ssize_t node) noexcept nogil
    cdef void sum_nodes(self) noexcept nogil
    cdef void set_outputs(self, Py_ssize_t node) noexcept nogil
    cdef void bound_children(self, Py_ssize_t node) noexcept nogil
    cdef inline bint is_forced(self, Py_ssize_t node) noexcept nogil
    cdef void compute_leaf_cost(self, Py_ssize_t node) noexcept nogil
    cdef bint prune_nodes(self) noexcept nogil
    cdef void select_best_subtree(self, Py_ssize_t max_leaves) noexcept nogil
    cdef inline double compute_row_loss(self, Py_ssize_t row, Py_ssize_t node) noexcept nogil
    cdef double compute_loss_differences(self, Py_ssize_t node) noexcept nogil
    cdef void optimize_split(self, Py_ssize_t node) noexcept nogil
    cdef double find_best_reassignment(self, Py_ssize_t node) noexcept nogil
