library_sources += files(
  'builtin_devices.c',
  'conv_transpose.c',
  'occupancy.c',
  'schedule.c',
)
