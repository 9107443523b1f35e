/* The dialect in OpenCL C 1.2. */
#define KERNEL(threads, min_blocks_per_sm)                                                         \
    __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))
/* PoCL compiles three copies of a kernel's body, but only one of a function that it calls. Such a
 * function also has the registers to itself. Unless told, LLVM would halve its widest vectors. */
#define OUTLINE static __attribute__((noinline, min_vector_width(512)))
#define GLOBAL __global
#define SHARED __local
#define RESTRICT restrict

/* Ends a kernel's signature, and starts its body: `shared_memory` is aligned to 16 bytes. */
#define SHARED_MEMORY_ARGUMENT , __local float4 *shared_memory
#define SHARED_MEMORY_DECLARATION

#define BLOCK_INDEX ((i32)get_group_id(0))
#define THREAD_INDEX ((i32)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
/* Ends a kernel that has barriers and an early return. Without it, PoCL 3.1 may send all work-items
 * down the branches that the first one takes after the last barrier. */
#define LAST_BARRIER() BARRIER()

/* The conversion does nothing, but keeps Oclgrind from taking a store of this for uninitialised. */
#define MAKE_FLOAT4(x, y, z, w) convert_float4((float4)(x, y, z, w))

#define READ_ONLY(pointer) (*(pointer))

#define FLOAT_OF_BITS(bits) as_float(bits)
#define BITS_OF_FLOAT(value) as_uint(value)

/* These need no cl_khr_fp16. The second rounds to nearest even. On x86, PoCL converts vectors in
 * hardware, but single values in software. */
#ifdef __F16C__
INLINE float f16_to_float(unsigned short bits) {
    ushort4 lanes = (ushort4)(bits, 0, 0, 0);
    return vload_half4(0, (const half *)&lanes).x;
}

INLINE unsigned short float_to_f16(float value) {
    ushort4 lanes;
    vstore_half4_rte((float4)(value, 0, 0, 0), 0, (half *)&lanes);
    return lanes.x;
}
#else
INLINE float f16_to_float(unsigned short bits) {
    return vload_half(0, (const half *)&bits);
}

INLINE unsigned short float_to_f16(float value) {
    unsigned short bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
#endif
