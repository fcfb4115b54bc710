cimport cython


@cython.final
cdef class Criterion:
    cdef double[::1] node_weight, node_variance, x_log_x, rows_per_weight
    cdef double[:, ::1] node_value
    cdef bint uses_moments, is_entropy, is_poisson, learns_missing, c45_rules, has_class_weights
    cdef Py_ssize_t class_count, statistic_count
    cdef double min_leaf, min_class_weight, gain_scale
    cdef double weight, tolerance, first_class_fraction, second_class_fraction, scored_weight
    cdef double missing_weight, min_branch_rows, min_branch_weight
    cdef double[::1] total_stats, scored_stats, missing_stats, left_stats, present_rows_per_weight
    cdef int[::1] present_classes
    cdef double gain, min_gain, left_weight
    cdef bint is_constrained, is_missing_left
    cdef int direction
    cdef double bound_scale, center, lower_bound, upper_bound

    cdef void init_node(self, Py_ssize_t node) noexcept nogil
    cdef void clear_missing(self) noexcept nogil
    cdef bint init_feature(self) noexcept nogil
    cdef void set_min_branch_rows(self, double row_count) noexcept nogil
    cdef double count_scored_rows(self) noexcept nogil
    cdef double count_left_rows(self, double left_weight) noexcept nogil
    cdef bint is_valid_split(self, double left_weight) noexcept nogil
    cdef bint is_monotone_split(self, double left_weight) noexcept nogil
    cdef double compute_x_log_x(self, double x) noexcept nogil
    cdef double compute_term(self, double statistic) noexcept nogil
    cdef double compute_proxy(self, double term_sum, double weight) noexcept nogil
    cdef double compute_poisson_proxy(self, double residual_sum, double weight) noexcept nogil
    cdef double compute_parent_proxy(self) noexcept nogil
    cdef void reset_left(self, bint includes_missing) noexcept nogil
    cdef double compute_gain(self, double left_weight, double parent_proxy) noexcept nogil
    cdef bint try_split(self, double left_weight, double parent_proxy) noexcept nogil
    cdef void accept_split(self, double gain, double left_weight) noexcept nogil
