upsample_example = executable('upsample', 'upsample.c', dependencies: portmem_dep)
