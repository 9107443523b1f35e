library_sources += files(
  'context.c',
  'copies.c',
  'devices.c',
  'kernel_cache.c',
  'native_cuda.c',
  'native_opencl.c',
  'occupancy.c',
  'operands.c',
  'ops/conv.c',
  'ops/conv_calls.c',
  'ops/conv_description.c',
  'ops/conv_gradients.c',
  'ops/conv_transpose.c',
  'ops/gemm.c',
  'ops/gemm_description.c',
  'ops/gemm_vendor.c',
  'ops/plan.c',
  'ops/run.c',
  'ops/tuning.c',
  'queue.c',
  'structs.c',
  'views.c',
)
subdir('memory')

install_subdir('include/portmem', install_dir: get_option('includedir'))
