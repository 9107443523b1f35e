/* The work of a product with patches, in the unit of cost.h. */
#ifndef PM_PLANNER_SIMT_PATCH_COST_H
#define PM_PLANNER_SIMT_PATCH_COST_H

#include "planner/simt/patch_shape.h"

int64_t pm_patch_blocks(const pm_patch_shape *shape, const pm_patch_product *product);

/* The depth that a block covers in one step. */
int64_t pm_patch_step_depth(const pm_patch_shape *shape, const pm_patch_product *product);

double pm_patch_issued_multiply_adds(const pm_patch_shape *shape, const pm_patch_product *product);

/* Without the adding of slices. */
double pm_patch_cost(const pm_patch_shape *shape, const pm_patch_product *product,
                     const portmem_device_info *device);

#endif
