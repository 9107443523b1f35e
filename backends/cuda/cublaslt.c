/* Matrix products by cuBLASLt, which, unlike cuBLAS, takes its workspace in each call. */
#include "backends/cuda/cublaslt.h"

#include "backends/cuda/device.h"
#include "backends/vendor.h"
#include "base/arithmetic.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_MAJOR 11
#define OLDEST_CAPABILITY_OF_13 75

/* A device's library and handle. Cards of different ages may need different versions. */
struct pm_cuda_blas {
    lt_functions call;
    void *handle;
};

/* What the library is told of a product. These live on the host, and take no time to make. */
typedef struct descriptions {
    void *operation;
    void *layouts[3];
    void *preference;
} descriptions;

static portmem_status check(int code, const char *function) {
    if (code == LT_SUCCESS)
        return PORTMEM_OK;
    return PM_FAIL(code == LT_NOT_SUPPORTED       ? PORTMEM_ERROR_UNSUPPORTED
                   : code == LT_ALLOCATION_FAILED ? PORTMEM_ERROR_OUT_OF_MEMORY
                                                  : PORTMEM_ERROR_DRIVER,
                   "cublasLt%s failed with status %d", function, code);
}

#define CALL(blas, function, ...) check((blas)->call.function(__VA_ARGS__), #function)
#define SET(blas, kind, object, attribute, type, value)                                            \
    CALL(blas, kind##SetAttribute, object, attribute, &(type){(type)(value)}, sizeof(type))

/* The newest that both the driver and the card can run. */
static void *open_library(const portmem_device_info *card) {
    static const char *const folders[] = {"", PM_CUDA_HOME "/lib64/", PM_CUDA_HOME "/lib/"};
    int major = pm_cuda.version / 1000;
    if (card->capability_major * 10 + card->capability_minor < OLDEST_CAPABILITY_OF_13)
        major = (int)pm_min(major, 12);
    for (; major >= OLDEST_MAJOR; major--) {
        for (size_t i = 0; i < PM_COUNT(folders); i++) {
            char name[PM_PATH_BYTES];
            snprintf(name, sizeof name, "%slibcublasLt.so.%d", folders[i], major);
            void *library = pm_system_library_open(name);
            if (library)
                return library;
        }
    }
    return NULL;
}

static portmem_status start(pm_cuda_device *cuda) {
    if (cuda->blas)
        return PORTMEM_OK;
    void *library = open_library(&cuda->base.info);
    struct pm_cuda_blas found;
    bool is_whole = library != NULL;
#define FIND(name)                                                                                 \
    is_whole = is_whole && pm_system_library_function(library, "cublasLt" #name, &found.call.name);
    LT_EACH_FUNCTION(FIND)
#undef FIND
    if (!is_whole)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "the vendor engine needs a libcublasLt.so that suits this card and driver: "
                       "install cuBLAS, and put its folder on LD_LIBRARY_PATH");
    PM_TRY(CALL(&found, Create, &found.handle));
    cuda->blas = malloc(sizeof found);
    if (!cuda->blas) {
        found.call.Destroy(found.handle);
        return PM_NO_HOST_MEMORY("cuBLASLt");
    }
    *cuda->blas = found;
    return PORTMEM_OK;
}

void pm_cuda_blas_close(pm_cuda_device *cuda) {
    if (cuda->blas && pm_cuda_try_enter(cuda->base.native_context) == CUDA_SUCCESS) {
        cuda->blas->call.Destroy(cuda->blas->handle);
        pm_cuda_leave(PORTMEM_OK);
    }
    free(cuda->blas);
}

static portmem_status describe(const struct pm_cuda_blas *blas, const pm_vendor_product *p,
                               descriptions *made) {
    bool is_f64 = p->element_bytes == sizeof(double);
    int type = is_f64 ? LT_TYPE_F64 : LT_TYPE_F32;
    PM_TRY(CALL(blas, MatmulDescCreate, &made->operation, is_f64 ? LT_COMPUTE_F64 : LT_COMPUTE_F32,
                type));
    PM_TRY(SET(blas, MatmulDesc, made->operation, LT_OPERATION_TRANSPOSE_A, int32_t,
               p->a.is_transposed));
    PM_TRY(SET(blas, MatmulDesc, made->operation, LT_OPERATION_TRANSPOSE_B, int32_t,
               p->b.is_transposed));
    const pm_vendor_matrix *matrices[] = {&p->a, &p->b, &p->d};
    for (size_t i = 0; i < PM_COUNT(matrices); i++) {
        const pm_vendor_matrix *matrix = matrices[i];
        void **layout = &made->layouts[i];
        PM_TRY(CALL(blas, MatrixLayoutCreate, layout, type,
                    (uint64_t)(matrix->is_transposed ? matrix->columns : matrix->rows),
                    (uint64_t)(matrix->is_transposed ? matrix->rows : matrix->columns),
                    matrix->leading));
        PM_TRY(SET(blas, MatrixLayout, *layout, LT_LAYOUT_BATCH, int32_t, p->batch));
        PM_TRY(SET(blas, MatrixLayout, *layout, LT_LAYOUT_BATCH_STRIDE, int64_t,
                   matrix->batch_stride));
    }
    return PORTMEM_OK;
}

static void forget(const struct pm_cuda_blas *blas, const descriptions *made) {
    if (made->operation)
        blas->call.MatmulDescDestroy(made->operation);
    for (size_t i = 0; i < PM_COUNT(made->layouts); i++)
        if (made->layouts[i])
            blas->call.MatrixLayoutDestroy(made->layouts[i]);
    if (made->preference)
        blas->call.MatmulPreferenceDestroy(made->preference);
}

/* A plan serves operands at any offset, so it promises no alignment beyond an element's. The
 * workspace has room to be aligned. */
static portmem_status ask(const struct pm_cuda_blas *blas, uint64_t limit_bytes,
                          pm_vendor_product *p, descriptions *made) {
    PM_TRY(describe(blas, p, made));
    PM_TRY(CALL(blas, MatmulPreferenceCreate, &made->preference));
    uint64_t units = limit_bytes / LT_WORKSPACE_ALIGNMENT;
    PM_TRY(SET(blas, MatmulPreference, made->preference, LT_PREFERENCE_WORKSPACE, uint64_t,
               units ? (units - 1) * LT_WORKSPACE_ALIGNMENT : 0));
    PM_TRY(SET(blas, MatmulPreference, made->preference, LT_PREFERENCE_REDUCTIONS, uint32_t,
               LT_REDUCTION_IN_WORKSPACE));
    for (int i = 0; i < 4; i++)
        PM_TRY(SET(blas, MatmulPreference, made->preference, LT_PREFERENCE_ALIGNMENT_A + i,
                   uint32_t, p->element_bytes));
    lt_heuristic best;
    int found = 0;
    PM_TRY(CALL(blas, MatmulAlgoGetHeuristic, blas->handle, made->operation, made->layouts[0],
                made->layouts[1], made->layouts[2], made->layouts[2], made->preference, 1, &best,
                &found));
    if (found == 0 || best.status != LT_SUCCESS)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED,
                       "cuBLASLt has no algorithm for this product within %llu bytes of workspace",
                       (unsigned long long)limit_bytes);
    memcpy(p->method, best.algorithm, sizeof p->method);
    int64_t bytes = pm_round_up((int64_t)best.workspace_bytes, LT_WORKSPACE_ALIGNMENT);
    p->workspace_bytes = bytes ? (uint64_t)bytes + LT_WORKSPACE_ALIGNMENT : 0;
    return PORTMEM_OK;
}

static portmem_status choose(pm_device *device, uint64_t limit_bytes, pm_vendor_product *p) {
    if (pm_max(pm_max(p->batch, p->a.columns), pm_max(p->d.rows, p->d.columns)) > INT32_MAX)
        return PM_FAIL(PORTMEM_ERROR_UNSUPPORTED, "cuBLASLt takes no size above %d", INT32_MAX);
    pm_cuda_device *cuda = (pm_cuda_device *)device;
    PM_TRY(pm_cuda_enter(device->native_context));
    pthread_mutex_lock(&cuda->lock);
    portmem_status status = start(cuda);
    pthread_mutex_unlock(&cuda->lock);
    if (status == PORTMEM_OK) {
        descriptions made = {0};
        status = ask(cuda->blas, limit_bytes, p, &made);
        forget(cuda->blas, &made);
    }
    return pm_cuda_leave(status);
}

static void *pointer_to(pm_address address) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)(uintptr_t)(address.memory + address.offset_bytes);
}

static portmem_status launch(const struct pm_cuda_blas *blas, pm_stream *stream,
                             const pm_vendor_product *p, const pm_vendor_call *call,
                             descriptions *made) {
    PM_TRY(describe(blas, p, made));
    float alpha = (float)call->alpha, beta = (float)call->beta;
    bool is_f64 = p->element_bytes == sizeof(double);
    pm_address workspace = call->workspace;
    workspace.offset_bytes += -(workspace.memory + workspace.offset_bytes) % LT_WORKSPACE_ALIGNMENT;
    void *d = pointer_to(call->d), *const *layouts = made->layouts;
    return CALL(blas, Matmul, blas->handle, made->operation,
                is_f64 ? (const void *)&call->alpha : &alpha, pointer_to(call->a), layouts[0],
                pointer_to(call->b), layouts[1], is_f64 ? (const void *)&call->beta : &beta, d,
                layouts[2], d, layouts[2], p->method, pointer_to(workspace),
                p->workspace_bytes ? p->workspace_bytes - LT_WORKSPACE_ALIGNMENT : 0, stream);
}

static portmem_status multiply(pm_device *device, pm_stream *stream, const pm_vendor_product *p,
                               const pm_vendor_call *call) {
    const struct pm_cuda_blas *blas = ((pm_cuda_device *)device)->blas;
    descriptions made = {0};
    PM_TRY(pm_cuda_enter(device->native_context));
    portmem_status status = launch(blas, stream, p, call, &made);
    forget(blas, &made);
    return pm_cuda_leave(status);
}

const pm_vendor pm_cublaslt = {"cublaslt", choose, multiply};
