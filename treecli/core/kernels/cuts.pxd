cimport cython
from treecli.core.kernels.criteria cimport Criterion


@cython.final
cdef class CutSearch:
    cdef Criterion criterion
    cdef int[:, ::1] order
    cdef double[::1] weights, residuals, x_log_x
    cdef signed char[::1] labels
    cdef double[:, ::1] terms
    cdef bint is_unweighted, is_entropy, missing_go_to_left
    cdef Py_ssize_t feature, range_start, cut, tried_cut_count
    cdef double chunk_sum, max_partial_sum

    cdef Py_ssize_t sum_missing(
        self, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
    cdef void search_cuts(
        self, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t non_missing_stop, Py_ssize_t stop
    ) noexcept nogil
    cdef void scan_cuts(
        self, Py_ssize_t start, Py_ssize_t stop, double left_weight, bint missing_go_to_left
    ) noexcept nogil
    cdef inline void scan_moments(
        self,
        Py_ssize_t start,
        Py_ssize_t stop,
        double left_weight,
        bint missing_go_to_left,
        bint is_unweighted,
    ) noexcept nogil
    cdef inline void summarize_chunk(self, Py_ssize_t start) noexcept nogil
    cdef inline void scan_classes(
        self,
        Py_ssize_t start,
        Py_ssize_t stop,
        double left_weight,
        bint missing_go_to_left,
        bint is_entropy,
    ) noexcept nogil
    cdef inline double compute_x_log_x(self, double x) noexcept nogil
    cdef void move_cut_to_middle(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
