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

# Each engine's folder holds its kernels, and the catalogue that describes them.
subdir('cpu')
subdir('simt')
