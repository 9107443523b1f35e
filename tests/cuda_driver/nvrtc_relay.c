/* Stands in for NVRTC of major version RELAYED_MAJOR, and passes every call to the real one. The
 * only change is to the compiled code, which becomes an image.h: the driver needs the kernel's
 * text.
 *
 * The real library is $PORTMEM_EMULATE_NVRTC_<major>, else RELAYED_PATH. */
#include "backends/cuda/compiler.h"
#include "tests/cuda_driver/image.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_OF(token) #token
#define TEXT(macro) TEXT_OF(macro)

struct _nvrtcProgram { /* NOLINT(bugprone-reserved-identifier): the name is NVIDIA's */
    nvrtcProgram real;
    char *source;
    char *image;
    size_t image_bytes;
};

static pm_nvrtc real;

static void open_real(void) {
    const char *path = getenv("PORTMEM_EMULATE_NVRTC_" TEXT(RELAYED_MAJOR));
    if (!path || !*path)
        path = RELAYED_PATH;
    void *library = *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return;
#define FIND(name) *(void **)&real.name = dlsym(library, #name);
    PM_NVRTC_FUNCTIONS(FIND)
#undef FIND
    real.nvrtcVersion(&real.major, &real.minor);
    char builtins[4096];
    const char *slash = strrchr(path, '/');
    snprintf(builtins, sizeof builtins, "%.*slibnvrtc-builtins.so.%d.%d",
             slash ? (int)(slash + 1 - path) : 0, path, real.major, real.minor);
    dlopen(builtins, RTLD_NOW | RTLD_LOCAL);
}

/* The library asks this first, and passes over an NVRTC that does not answer. */
nvrtcResult nvrtcVersion(int *major, int *minor) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_real);
    return real.nvrtcVersion ? real.nvrtcVersion(major, minor) : NVRTC_ERROR_INTERNAL_ERROR;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return real.nvrtcGetErrorString(result);
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
    return real.nvrtcGetNumSupportedArchs(numArchs);
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
    return real.nvrtcGetSupportedArchs(supportedArchs);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
    *prog = calloc(1, sizeof **prog);
    if (!*prog)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    (*prog)->source = strdup(src);
    return real.nvrtcCreateProgram(&(*prog)->real, src, name, numHeaders, headers, includeNames);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    nvrtcResult code = real.nvrtcDestroyProgram(&(*prog)->real);
    free((*prog)->source);
    free((*prog)->image);
    free(*prog);
    *prog = NULL;
    return code;
}

static void write_text(FILE *image, nvrtcProgram program,
                       nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *)) {
    size_t bytes = 0;
    get_size(program, &bytes);
    char *text = calloc(bytes + 1, 1);
    if (!text)
        abort();
    get(program, text);
    fprintf(image, "%s%c", text, 0);
    free(text);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    nvrtcResult code = real.nvrtcCompileProgram(prog->real, numOptions, options);
    if (code != NVRTC_SUCCESS)
        return code;
    FILE *image = open_memstream(&prog->image, &prog->image_bytes);
    if (!image)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    fprintf(image, "%s%c%d%c", IMAGE_SIGNATURE_TEXT, 0, real.major, 0);
    for (int i = 0; i < numOptions; i++)
        fprintf(image, "%s ", options[i]);
    fputc(0, image);
    write_text(image, prog->real, real.nvrtcGetProgramLogSize, real.nvrtcGetProgramLog);
    write_text(image, prog->real, real.nvrtcGetPTXSize, real.nvrtcGetPTX);
    fprintf(image, "%s%c", prog->source, 0);
    return fclose(image) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_OUT_OF_MEMORY;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    return real.nvrtcGetProgramLogSize(prog->real, logSizeRet);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    return real.nvrtcGetProgramLog(prog->real, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    *cubinSizeRet = prog->image_bytes;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    memcpy(cubin, prog->image, prog->image_bytes);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
    return nvrtcGetCUBINSize(prog, ptxSizeRet);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
    return nvrtcGetCUBIN(prog, ptx);
}
