embed = generator(
  python,
  arguments: [
    meson.current_source_dir() / 'embed.py',
    meson.project_source_root(),
    '@INPUT@',
    '@OUTPUT@',
    '@DEPFILE@',
  ],
  output: '@BASENAME@_source.c',
  depfile: '@BASENAME@.d',
)

library_sources += [files('gemm_catalogue.c'), embed.process('gemm_finish.cl')]

# Each engine's folder holds its kernels, and the catalogue that describes them.
subdir('cpu')
subdir('simt')
subdir('tensor')
