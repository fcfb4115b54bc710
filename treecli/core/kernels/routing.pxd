cimport cython


@cython.final
cdef class Router:
    cdef double[:, ::1] thresholds, bound_values
    cdef int[:, ::1] links, fallback
    cdef int[::1] first_item, item, item_branch, next_test, bound_row_indices, bound_branches
    cdef unsigned char[::1] flipped

    cdef inline Py_ssize_t apply_test(self, Py_ssize_t test, double value) noexcept nogil
    cdef inline Py_ssize_t get_next_test(self, Py_ssize_t test) noexcept nogil
    cdef Py_ssize_t choose_branch(
        self, Py_ssize_t node, double[:, ::1] values, Py_ssize_t row
    ) noexcept nogil
    cdef inline Py_ssize_t find_next_node(self, Py_ssize_t node, double value) noexcept nogil
