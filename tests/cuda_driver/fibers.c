/* A stack for each thread of a block, and the switch between them. */
#include "tests/cuda_driver/execution.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Between two stacks, and never mapped, so that an overflow crashes. */
#define GUARD_BYTES ((size_t)64 << 10)

uintptr_t fiber_stack;

static char *stacks[MAX_THREADS];
static uint32_t running;

static char *stack_of(uint32_t thread) {
    if (!stacks[thread]) {
        char *pages = mmap(NULL, GUARD_BYTES + FIBER_STACK_BYTES, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (pages == MAP_FAILED ||
            mprotect(pages + GUARD_BYTES, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
            abort();
        stacks[thread] = pages + GUARD_BYTES;
    }
    return stacks[thread];
}

#ifdef __x86_64__

/* swapcontext() makes a system call at each switch, and is up to twenty times slower. */
#define SAVED_REGISTERS 6
void fiber_switch(void **save, void *next) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        "fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".popsection\n");

typedef void *fiber;
static fiber fibers[MAX_THREADS], scheduler;

void fiber_prepare(uint32_t thread, void (*function)(void)) {
    /* Staggered, so that the tops of the stacks do not share the sets of the cache. */
    uintptr_t *top = (uintptr_t *)(stack_of(thread) + FIBER_STACK_BYTES - thread % 64 * 576);
    *--top = 0; /* as if `function` had been called */
    *--top = (uintptr_t)function;
    fibers[thread] = top - SAVED_REGISTERS;
}

static void switch_to(fiber *save, fiber *next) {
    fiber_switch(save, *next);
}

#else

#include <ucontext.h>

typedef ucontext_t fiber;
static fiber fibers[MAX_THREADS], scheduler;

void fiber_prepare(uint32_t thread, void (*function)(void)) {
    getcontext(&fibers[thread]);
    fibers[thread].uc_stack = (stack_t){.ss_sp = stack_of(thread), .ss_size = FIBER_STACK_BYTES};
    makecontext(&fibers[thread], function, 0);
}

static void switch_to(fiber *save, fiber *next) {
    swapcontext(save, next);
}

#endif

void fiber_resume(uint32_t thread) {
    running = thread;
    fiber_stack = (uintptr_t)stacks[thread];
    switch_to(&scheduler, &fibers[thread]);
}

void fiber_yield(void) {
    switch_to(&fibers[running], &scheduler);
}
