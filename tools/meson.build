tool_sources = files(
  'array.c',
  'conv/bench.c',
  'conv/layer.c',
  'conv/run.c',
  'devices.c',
  'dtype.c',
  'failure.c',
  'gemm/bench.c',
  'gemm/product.c',
  'gemm/run.c',
  'html.c',
  'input_file.c',
  'job.c',
  'main.c',
  'npy.c',
  'options.c',
  'output_file.c',
  'printing.c',
  'progress.c',
  'random_data.c',
  'replay/command.c',
  'replay/csv.c',
  'replay/page.c',
  'replay/player.c',
  'replay/trace.c',
)

# It finds an installed libportmem from any prefix.
up_to_prefix = []
foreach _ : get_option('bindir').split('/')
  up_to_prefix += '..'
endforeach
portmem_tool = executable(
  'portmem',
  tool_sources,
  dependencies: [portmem_dep, jansson_dep, math_dep],
  include_directories: include_directories('..'),
  install: true,
  install_rpath: '$ORIGIN' / '/'.join(up_to_prefix) / get_option('libdir'),
)
