/* Just enough of NumPy's .npy format: version 1, with little-endian floats in C order. */
#ifndef NPY_HEADER_H
#define NPY_HEADER_H

#include <stdbool.h>
#include <stddef.h>

#define NPY_HEADER_BYTES 256
#define NPY_MAX_RANK 5

typedef struct npy_header {
    int rank;
    int shape[NPY_MAX_RANK];
    long data_start;
} npy_header;

/* `text` is the start of a file, and ends with a zero. False if it is not such a file. */
bool npy_header_parse(const char text[NPY_HEADER_BYTES], npy_header *header);

/* The data starts after all of `text`. */
void npy_header_format(const npy_header *header, char text[NPY_HEADER_BYTES]);

#endif
