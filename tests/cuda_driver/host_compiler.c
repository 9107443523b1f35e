#include "tests/cuda_driver/host_compiler.h"

#include "base/system.h"
#include "tests/cuda_driver/driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A sanitizer that was preloaded into the test would report the tools' own leaks. */
#define PLAIN_TOOL "env -u LD_PRELOAD "

/* GCC instruments before it vectorises, so each access keeps the width that the text gave it. With
 * no jump threading, the lanes of a warp pass the same copy of an access. */
#define FLAGS                                                                                      \
    "-x c++ -std=gnu++17 -O2 -g1 -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions "     \
    "-fno-strict-aliasing -fno-thread-jumps -fno-stack-protector -Wl,-Bsymbolic "                  \
    "-Werror=attributes "                                                                          \
    "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0"

extern const char pm_source_prelude[];

static const char *machine_flags(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "-mavx2 -mfma";
#endif
    return "";
}

/* GCC spells this pragma its own way. Unless the short loops are unrolled, a thread's arrays stay
 * in memory, and every use of them is checked. */
static void write_source(FILE *file, const char *source) {
    static const char pragma[] = "_Pragma(\"unroll\")";
    for (const char *found; (found = strstr(source, pragma)); source = found + strlen(pragma))
        fprintf(file, "%.*s_Pragma(\"GCC unroll 8\")", (int)(found - source), source);
    fputs(source, file);
}

/* The caller frees it. */
static char *whole_text(const char *source, const char *options, int architecture,
                        const char *entry) {
    char *text;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    if (!file)
        abort();
    fprintf(file, "// %s %s\n%s\n#define __CUDA_ARCH__ %d0\n", FLAGS, machine_flags(),
            pm_source_prelude, architecture);
    for (const char *at = strstr(options, " -D"); at; at = strstr(at + 1, " -D")) {
        const char *name = at + strlen(" -D");
        int name_length = (int)strcspn(name, "= ");
        const char *value = name[name_length] == '=' ? name + name_length + 1 : "1";
        fprintf(file, "#define %.*s %.*s\n", name_length, name, (int)strcspn(value, " "), value);
    }
    fprintf(file, "#line 1 \"%s\"\n", entry);
    write_source(file, source);
    fprintf(file, "\nEMULATED_ENTRY(%s)\n", entry);
    fclose(file);
    return text;
}

static unsigned long long hash_text(const char *text) {
    unsigned long long hash = 0;
    while (*text)
        hash = (hash ^ (hash >> 29) ^ (unsigned char)*text++) * 0x9e3779b97f4a7c15ULL;
    return hash;
}

static bool compile(const char *text, const char *path) {
    char command[4 * PM_PATH_BYTES];
    snprintf(command, sizeof command,
             PLAIN_TOOL "'" HOST_COMPILER "' " FLAGS
                        " %s - -lm -lc -o '%s.new' >&2 && mv '%s.new' '%s'",
             machine_flags(), path, path, path);
    FILE *compiler = popen(command, "we"); /* NOLINT(cert-env33-c) */
    if (!compiler)
        return false;
    fputs(text, compiler);
    pclose(compiler);
    return access(path, R_OK) == 0;
}

/* Tests that run side by side wait for one compile, rather than repeat it. */
static bool compile_once(const char *text, const char *path) {
    if (access(path, R_OK) == 0)
        return true;
    char lock_path[PM_PATH_BYTES + 8];
    snprintf(lock_path, sizeof lock_path, "%s.lock", path);
    mkdir(HOST_KERNEL_FOLDER, S_IRWXU);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (lock < 0)
        return false;
    flock(lock, LOCK_EX);
    bool is_there = access(path, R_OK) == 0 || compile(text, path);
    close(lock);
    return is_there;
}

const emulated_kernel *host_compile(const char *source, const char *options, int architecture,
                                    const char *entry) {
    /* Kernels that do not ask for the architecture are shared by all cards. */
    char *text =
        whole_text(source, options, strstr(source, "__CUDA_ARCH__") ? architecture : 1, entry);
    char path[PM_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%016llx.so", HOST_KERNEL_FOLDER, hash_text(text));
    bool is_compiled = compile_once(text, path);
    free(text);
    if (!is_compiled)
        return REPORT(NULL,
                      "%s could not compile %s into %s; tests/cuda_driver/prelude.cu may "
                      "lack one of CUDA's words",
                      HOST_COMPILER, entry, path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, "emulated_entry") : REPORT(NULL, "%s", dlerror());
}

/* addr2line writes a function and a place for each level of inlining, the innermost first. */
static void read_levels(FILE *levels, char *where, size_t size) {
    char function[1024], place[1024];
    size_t used = 0;
    while (used < size && fgets(function, sizeof function, levels) &&
           fgets(place, sizeof place, levels)) {
        if (strstr(place, "prelude.cu") || strstr(place, "ptx.cu"))
            continue;
        function[strcspn(function, "(\n")] = '\0';
        place[strcspn(place, " \n")] = '\0';
        used += (size_t)snprintf(where + used, size - used, "%s%s %s", used ? " < " : "", function,
                                 place);
    }
}

void describe_site(const void *site, char *where, size_t size) {
    snprintf(where, size, "an unknown place");
    Dl_info library;
    if (!site || !dladdr(site, &library))
        return;
    char command[PM_PATH_BYTES + 128];
    snprintf(command, sizeof command, PLAIN_TOOL "addr2line -Cfis -e '%s' %#tx", library.dli_fname,
             (const char *)site - (const char *)library.dli_fbase - 1);
    FILE *levels = popen(command, "re"); /* NOLINT(cert-env33-c) */
    if (!levels)
        return;
    read_levels(levels, where, size);
    pclose(levels);
}
