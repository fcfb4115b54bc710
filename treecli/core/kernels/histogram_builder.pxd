cimport cython


@cython.final
cdef class HistogramBuilder:
    cdef unsigned char[:, ::1] codes_by_feature, codes_by_row
    cdef int[:, ::1] wide_codes, wide_codes_by_row
    cdef int[::1] wide_index, row_indices, labels, codes
    cdef long long[::1] first_bin, first_cell
    cdef double[::1] weights, targets, cells
    cdef double[:, ::1] soft_labels
    cdef bint is_regression, has_soft_labels
    cdef double center
    cdef Py_ssize_t start, row_count, stride, min_code, max_code, checksum

    cdef void gather_codes(self, Py_ssize_t feature) noexcept nogil
    cdef void find_code_range(self) noexcept nogil
    cdef inline void add_weight(
        self, Py_ssize_t cell, double weight, double residual, bint is_regression, Py_ssize_t stride
    ) noexcept nogil
    cdef inline void add_row(
        self, Py_ssize_t cell, Py_ssize_t position, bint is_regression, Py_ssize_t stride
    ) noexcept nogil
    cdef inline void clear_cells(self, Py_ssize_t offset, Py_ssize_t cell_count) noexcept nogil
    cdef inline void add_rows(
        self,
        Py_ssize_t offset,
        Py_ssize_t feature,
        Py_ssize_t base_code,
        Py_ssize_t shift,
        bint is_regression,
        Py_ssize_t stride,
    ) noexcept nogil
    cdef void build_feature_histogram(
        self,
        Py_ssize_t offset,
        Py_ssize_t bin_count,
        Py_ssize_t feature,
        Py_ssize_t base_code,
        Py_ssize_t shift,
    ) noexcept nogil
    cdef void add_selected_rows(
        self, Py_ssize_t offset, Py_ssize_t row_count, int[::1] positions
    ) noexcept nogil
    cdef inline void add_all_features(
        self, Py_ssize_t offset, bint is_regression, Py_ssize_t stride
    ) noexcept nogil
    cdef void build_full_histogram(self, Py_ssize_t offset) noexcept nogil
    cdef void subtract_histogram(self, Py_ssize_t offset, Py_ssize_t other_offset) noexcept nogil
