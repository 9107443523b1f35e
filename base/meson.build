library_sources += files(
  'error.c',
  'names.c',
  'size.c',
  'system.c',
)
