/* Linked into a copy of the tool: the tile in $SPOILED_TILE computes nothing, and so is fastest. */
#include <portmem/portmem.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are the linker's */
__typeof__(portmem_gemm_run) __real_portmem_gemm_run, __wrap_portmem_gemm_run;

portmem_status __wrap_portmem_gemm_run(const portmem_plan *plan, portmem_queue *queue, double alpha,
                                       double beta, const portmem_gemm_args *args) {
    const char *tile = getenv("SPOILED_TILE");
    portmem_plan_info info = PORTMEM_PLAN_INFO();
    if (tile && portmem_plan_get_info(plan, &info) == PORTMEM_OK && strcmp(tile, info.tile) == 0)
        return PORTMEM_OK;
    return __real_portmem_gemm_run(plan, queue, alpha, beta, args);
}
/* NOLINTEND(bugprone-reserved-identifier) */
