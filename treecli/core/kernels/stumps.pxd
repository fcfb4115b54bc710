cimport cython


@cython.final
cdef class StumpSearch:
    cdef int[:, ::1] order, side_order
    cdef int[::1] labels
    cdef unsigned char[::1] sides
    cdef long long[::1] weights, prefix_majority_weights
    cdef long long[:, ::1] signed_weights, class_totals

    cdef long long compute_two_class_gain(
        self, Py_ssize_t axis, Py_ssize_t row_count, Py_ssize_t side
    ) noexcept nogil
    cdef long long find_max_correct_weight(
        self, Py_ssize_t axis, Py_ssize_t row_count, Py_ssize_t side
    ) noexcept nogil
    cdef Py_ssize_t copy_side(
        self, int[:, ::1] order, Py_ssize_t axis, Py_ssize_t row_count, unsigned char[::1] sides,
        Py_ssize_t side, int[:, ::1] out, Py_ssize_t out_axis
    ) noexcept nogil
