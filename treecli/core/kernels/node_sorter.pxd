cimport cython


@cython.final
cdef class NodeSorter:
    cdef double[:, ::1] values
    cdef unsigned char[::1] is_mixed, is_exact
    cdef long long[::1] first_bin
    cdef int[:, ::1] order
    cdef int[::1] row_indices, codes, positions, sorted_codes, buckets, bucket_counts
    cdef double[::1] sorted_values, scratch_values

    cdef void sort_codes(
        self, Py_ssize_t feature, Py_ssize_t row_count, Py_ssize_t min_code, Py_ssize_t max_code
    ) noexcept nogil
    cdef void sort_mixed_bins(
        self, Py_ssize_t feature, Py_ssize_t row_count, bint is_subdivided
    ) noexcept nogil
    cdef inline void rank_codes(self, Py_ssize_t row_count) noexcept nogil
    cdef void sort_by_digit(
        self, Py_ssize_t row_count, Py_ssize_t min_code, Py_ssize_t max_code, Py_ssize_t shift
    ) noexcept nogil
    cdef void assign_destinations(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t bucket_count
    ) noexcept nogil
    cdef void sort_bin(self, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void distribute_values(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
