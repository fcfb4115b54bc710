cimport cython
from treecli.core.kernels.criteria cimport Criterion
from treecli.core.kernels.cuts cimport CutSearch
from treecli.core.kernels.histogram_builder cimport HistogramBuilder
from treecli.core.kernels.histogram_search cimport HistogramSearch
from treecli.core.kernels.node_sorter cimport NodeSorter


@cython.final
cdef class HistogramSplitter:
    cdef Criterion criterion
    cdef CutSearch cut_search
    cdef HistogramBuilder builder
    cdef HistogramSearch histogram_search
    cdef NodeSorter sorter
    cdef int[::1] categories, category_branches, original_codes, first_sub_bin, features
    cdef int[::1] deferred_positions
    cdef unsigned char[::1] is_candidate, is_nominal
    cdef long long[::1] first_bin
    cdef signed char[::1] directions
    cdef double[::1] saved_left_stats, deferred_bounds, bin_low, bin_high, sub_bin_scale
    cdef bint uses_random_cuts, is_renumbered, has_missing, can_approximate, is_approximate
    cdef Py_ssize_t max_features, full_offset, missing_code, base_code, shift, candidate_count
    cdef Py_ssize_t feature, cut_code, previous_code, missing_to, category_count
    cdef double min_corrected_gain_fraction, gain, gain_lower_bound, cut_value
    cdef unsigned long long random_state

    cdef void init_node(self, Py_ssize_t full_offset, double min_gain) noexcept nogil
    cdef void find_split(self) noexcept nogil
    cdef inline Py_ssize_t draw_random_integer(self, Py_ssize_t limit) noexcept nogil
    cdef inline double get_pruning_bound(self) noexcept nogil
    cdef double search_feature(self, Py_ssize_t feature, bint can_defer) noexcept nogil
    cdef bint can_skip_gather(self, Py_ssize_t feature) noexcept nogil
    cdef void gather_codes(self, Py_ssize_t feature) noexcept nogil
    cdef Py_ssize_t choose_bins(self, Py_ssize_t feature) noexcept nogil
    cdef inline Py_ssize_t get_first_code(self, Py_ssize_t position) noexcept nogil
    cdef void record_cut(
        self, Py_ssize_t feature, Py_ssize_t cut_code, double cut_value, bint missing_go_to_left
    ) noexcept nogil
    cdef void record_sorted_cut(
        self, Py_ssize_t feature, Py_ssize_t cut, bint missing_go_to_left
    ) noexcept nogil
    cdef void sort_node_rows(self, Py_ssize_t feature) noexcept nogil
    cdef void search_sorted_rows(self, Py_ssize_t feature) noexcept nogil
    cdef void search_candidate_bins(self, Py_ssize_t feature, Py_ssize_t offset) noexcept nogil
    cdef Py_ssize_t select_candidate_rows(
        self, Py_ssize_t feature, Py_ssize_t row_count
    ) noexcept nogil
    cdef Py_ssize_t subdivide_bins(
        self,
        Py_ssize_t feature,
        Py_ssize_t offset,
        Py_ssize_t selected_count,
        Py_ssize_t sub_bin_count,
    ) noexcept nogil
    cdef void scan_candidate_bins(
        self, Py_ssize_t feature, Py_ssize_t selected_count
    ) noexcept nogil
    cdef void search_categories(self, Py_ssize_t feature) noexcept nogil
    cdef double compute_corrected_gain_fraction(self) noexcept nogil
    cdef double compute_noise_variance(self) noexcept nogil
