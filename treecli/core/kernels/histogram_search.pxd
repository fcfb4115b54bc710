cimport cython
from treecli.core.kernels.criteria cimport Criterion
from treecli.core.kernels.histogram_builder cimport HistogramBuilder


@cython.final
cdef class HistogramSearch:
    cdef Criterion criterion
    cdef bint is_multiway, is_subset, is_purest, has_missing, missing_go_to_left
    cdef Py_ssize_t bin_count, cut
    cdef double max_empty_weight, max_bound
    cdef double[::1] bin_weight, bin_squares, bin_bound, sort_keys, coefficients
    cdef double[:, ::1] bin_stats
    cdef int[::1] sorted_bins, branch, bin_indices

    cdef bint load_bins(
        self,
        HistogramBuilder builder,
        Py_ssize_t offset,
        Py_ssize_t bin_count,
        bint has_missing_bin,
    ) noexcept nogil
    cdef void search_cuts(self) noexcept nogil
    cdef inline bint can_exceed_min_gain(self, double left_weight) noexcept nogil
    cdef double compute_gain_bounds(
        self, bint is_regression, double gain_lower_bound
    ) noexcept nogil
    cdef double compute_proxy_bound(
        self, Py_ssize_t position, double left_weight, bint is_regression
    ) noexcept nogil
    cdef void search_categories(self) noexcept nogil
    cdef double compute_multiway_gain(self) noexcept nogil
    cdef double compute_bin_proxy(self, Py_ssize_t position) noexcept nogil
    cdef inline double move_bin_left(self, Py_ssize_t position, double sign) noexcept nogil
    cdef double count_bin_rows(self, Py_ssize_t position) noexcept nogil
    cdef void try_multiway_split(self) noexcept nogil
    cdef void try_one_vs_rest_splits(self) noexcept nogil
    cdef void split_purest_bin(self) noexcept nogil
    cdef void try_all_subsets(self) noexcept nogil
    cdef void try_heuristic_subsets(self) noexcept nogil
    cdef void try_midpoint_split(self) noexcept nogil
    cdef void set_class_projection(self, Py_ssize_t statistic_index) noexcept nogil
    cdef bint try_prefixes(self) noexcept nogil
    cdef void sort_bins(self) noexcept nogil
