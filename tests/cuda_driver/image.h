/* What the NVRTC relay hands out in place of a cubin, and the driver loads: these strings, one
 * after the other, each ended by a zero. */
#ifndef TESTS_CUDA_DRIVER_IMAGE_H
#define TESTS_CUDA_DRIVER_IMAGE_H

#define IMAGE_SIGNATURE_TEXT "portmem test image 1"

enum {
    IMAGE_SIGNATURE,
    IMAGE_NVRTC_MAJOR,
    IMAGE_OPTIONS, /* separated by spaces */
    IMAGE_LOG,
    IMAGE_PTX,
    IMAGE_SOURCE,
    IMAGE_PARTS
};

#endif
