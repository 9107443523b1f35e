library_sources += files(
  'builtin_devices.c',
  'conv_transpose.c',
  'cpu/conv_cost.c',
  'cpu/conv_tiling.c',
  'cpu/conv_transpose.c',
  'cpu/gemm.c',
  'gemm.c',
  'occupancy.c',
  'schedule.c',
  'simt/conv_transpose.c',
  'simt/cost.c',
  'simt/gemm.c',
  'simt/layer.c',
  'simt/shape.c',
  'tuning.c',
)
library_sources += embed.process('tuning_defaults.txt')
