cimport cython
from treecli.core.kernels.criteria cimport Criterion
from treecli.core.kernels.histogram_builder cimport HistogramBuilder
from treecli.core.kernels.histogram_splitter cimport HistogramSplitter
from treecli.core.kernels.node_statistics cimport NodeSummarizer


@cython.final
cdef class SubtreeBuilder:
    cdef Criterion criterion
    cdef HistogramBuilder builder
    cdef HistogramSplitter splitter
    cdef NodeSummarizer summarizer
    cdef object nodes, check_interrupt
    cdef double[:, ::1] values
    cdef readonly double[:, ::1] bounds
    cdef double[::1] all_targets, all_weights, scratch_targets, scratch_weights
    cdef double[::1] bin_low, bin_high, slot_center, slot_squared_error
    cdef unsigned char[::1] is_mixed, branch_by_code
    cdef int[::1] row_indices, scratch_indices, free_slots, pending_nodes, node_slot
    cdef int[::1] start, middle, stop, depth, left_child, feature, low_code, cut_code, missing_to
    cdef int[::1] first_class, class_count, first_category, category_count
    cdef int[::1] classes, categories, category_branches
    cdef double[::1] weight, mean, variance, gain, low, high, class_weights
    cdef bint is_best_first, can_subtract
    cdef Py_ssize_t first_slot, slot_size, min_full_rows, min_deferred_rows, max_deferred_rows
    cdef Py_ssize_t max_depth, max_leaves, max_node_count
    cdef Py_ssize_t node_count, pending_count, free_slot_count, class_entry_count
    cdef Py_ssize_t category_entry_count
    cdef double min_split, min_gain, min_gain_per_weight, root_lower_bound, root_upper_bound

    cdef inline bint has_capacity(self) noexcept nogil
    cdef Py_ssize_t add_root(self) noexcept nogil
    cdef bint grow_node_batch(self) noexcept nogil
    cdef Py_ssize_t pop_node(self) noexcept nogil
    cdef void push_node(self, Py_ssize_t node) noexcept nogil
    cdef bint has_higher_priority(self, Py_ssize_t node, Py_ssize_t other_node) noexcept nogil
    cdef void add_children(self, Py_ssize_t node) noexcept nogil
    cdef inline Py_ssize_t get_slot_offset(self, Py_ssize_t slot) noexcept nogil
    cdef Py_ssize_t build_slot_histogram(self, double center, double squared_error) noexcept nogil
    cdef Py_ssize_t build_node_histogram(self, Py_ssize_t node) noexcept nogil
    cdef inline Py_ssize_t release_slot(self, Py_ssize_t slot) noexcept nogil
    cdef void load_node(
        self, Py_ssize_t node, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t depth
    ) noexcept nogil
    cdef void summarize_soft_labels(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef bint can_split(self, Py_ssize_t node) noexcept nogil
    cdef void search_node(self, Py_ssize_t node, Py_ssize_t slot) noexcept nogil
    cdef void bound_children(self, Py_ssize_t node) noexcept nogil
    cdef double compute_first_output(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void record_split(self, Py_ssize_t node) noexcept nogil
    cdef void partition_rows(self, Py_ssize_t node) noexcept nogil
    cdef void assign_cut_branches(self, Py_ssize_t node) noexcept nogil
    cdef void assign_mixed_bin_branches(
        self, Py_ssize_t node, Py_ssize_t selected_count
    ) noexcept nogil
    cdef void fill_cut_values(self) noexcept nogil
