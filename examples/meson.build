upsample_example = executable('upsample', 'upsample.c', dependencies: portmem_dep)
pool_example = executable('pool', 'pool.c', dependencies: portmem_dep)
gemm_example = executable('gemm', 'gemm.c', dependencies: portmem_dep)
