/* The sizes that one kernel of a product with patches is compiled with, its cost, and its step. */
#ifndef PM_PLANNER_SIMT_PATCH_SHAPE_H
#define PM_PLANNER_SIMT_PATCH_SHAPE_H

#include "kernels/simt/catalogue.h"
#include "planner/simt/patches.h"

typedef struct pm_patch_shape {
    /* What the planner asks for: a tile of the tiled kernel, or else the rest. */
    const pm_simt_tile *tile;
    int32_t rows; /* of a thread */
    int32_t columns;
    int32_t lanes; /* neighbouring threads with groups of their own */
    pm_simt_block block;

    /* What follows from it. */
    int32_t tile_rows; /* of a block */
    int32_t tile_columns;
    int32_t depth; /* of a thread's step */
    int32_t image_width;
    int32_t factor_width;
    bool has_totals; /* a second set of sums */
    int64_t slices;
    int64_t slice_depth;
    double cost; /* with the adding of slices */
} pm_patch_shape;

/* Whether the catalogue offers the tile for the product. */
bool pm_patch_tile_suits(const pm_patch_product *product, const pm_simt_tile *tile);

/* Finishes a shape, with the cheapest count of slices that the workspace holds. False if it does
 * not fit the device. */
bool pm_patch_shape_choose(pm_patch_shape *shape, const pm_patch_product *product,
                           uint64_t workspace_bytes, const portmem_device_info *device);

pm_simt_output pm_patch_output(const pm_patch_product *product);

/* Adds the shape's step, whose operands the caller names. Slices go `slice_stride` apart. The step
 * may be the schedule's main one, and then gives it its name and its figures. */
pm_step *pm_patch_add_step(pm_schedule *schedule, const pm_patch_shape *shape,
                           const pm_patch_product *product, int64_t slice_stride, bool is_main,
                           const portmem_device_info *device);

#endif
