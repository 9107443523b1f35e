#include "backends/backend.h"

#if PM_HAVE_CUDA
extern const pm_backend pm_cuda_backend;
#endif
#if PM_HAVE_OPENCL
extern const pm_backend pm_opencl_backend;
#endif

portmem_status pm_backend_find(portmem_backend id, const pm_backend **backend) {
    const char *name = portmem_backend_name(id);
    if (!name)
        return PM_INVALID("backend is %d, which is no portmem_backend", id);
    *backend = NULL;
#if PM_HAVE_CUDA
    if (id == PORTMEM_BACKEND_CUDA)
        *backend = &pm_cuda_backend;
#endif
#if PM_HAVE_OPENCL
    if (id == PORTMEM_BACKEND_OPENCL)
        *backend = &pm_opencl_backend;
#endif
    if (!*backend)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "this build of portmem has no %s backend: configure it with -Dbackends=%s",
                       name, name);
    return PORTMEM_OK;
}
