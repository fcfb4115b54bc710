cimport cython


@cython.final
cdef class AxisHistograms:
    cdef int[:, ::1] order, cell_indices
    cdef long long[::1] weights, first_cell, axis_slots, prefix_majority_weights, class_totals
    cdef long long[::1] synced_stop, synced_node_version, synced_left_version
    cdef long long[:, ::1] histograms
    cdef unsigned char[::1] is_nominal, has_missing
    cdef Py_ssize_t class_count, row_count, axis, prefix_stop, start, stop
    cdef long long node_version, left_version

    cdef void init_node(self, Py_ssize_t row_count) noexcept nogil
    cdef void reset_left(
        self, Py_ssize_t axis, Py_ssize_t prefix_stop, Py_ssize_t start
    ) noexcept nogil
    cdef bint can_use_histogram(self, Py_ssize_t axis) noexcept nogil
    cdef long long find_max_correct_weight(self, Py_ssize_t axis, Py_ssize_t side) noexcept nogil
    cdef void sync_histograms(self, Py_ssize_t axis) noexcept nogil
    cdef void update_left_histogram(
        self, Py_ssize_t axis, Py_ssize_t start, Py_ssize_t stop, long long sign
    ) noexcept nogil
    cdef long long scan_cuts(
        self, Py_ssize_t first_cell, Py_ssize_t stop_cell, Py_ssize_t side
    ) noexcept nogil
    cdef long long scan_categories(
        self, Py_ssize_t first_cell, Py_ssize_t stop_cell, Py_ssize_t side, bint has_missing
    ) noexcept nogil
