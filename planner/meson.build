library_sources += files(
  'conv_transpose.c',
  'schedule.c',
)
