cimport cython


@cython.final
cdef class NodeSummarizer:
    cdef double[::1] weights, targets, residuals, node_weight, variance, statistic_indices
    cdef double[:, ::1] value
    cdef signed char[::1] labels
    cdef bint is_unweighted, is_regression, is_poisson, uses_moments

    cdef double sum_deviances(self, double mean, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void summarize_two_classes(
        self, Py_ssize_t node, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
    cdef void summarize_node(
        self, Py_ssize_t node, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil
