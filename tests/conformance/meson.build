# One table of cases on the public API, for every backend and engine. See support/fixture.h.
conformance = executable(
  'conformance',
  'conv_geometries.c',
  'conv_large.c',
  'conv_layers.c',
  'conv_memory.c',
  'conv_onnx.c',
  'conv_operands.c',
  'conv_reported.c',
  'epilogues.c',
  'events.c',
  'fills.c',
  'gemm_memory.c',
  'gemm_results.c',
  'types.c',
  'gradients.c',
  'strided_conv.c',
  # The tool's reader of .npy files, which needs no Jansson.
  '../../tools/array.c',
  '../../tools/failure.c',
  '../../tools/files_in_use.c',
  '../../tools/input_file.c',
  '../../tools/npy.c',
  '../../tools/output_file.c',
  '../../tools/system_@0@.c'.format(system_name),
  dependencies: [test_support_dep, public_test_dep],
)

if is_windows
  subdir_done()
endif

# Parts of the table, for runs that would take too long on all of it.
table_parts = {
  # On a GPU's engines, this reaches each simt kernel in each type, and 64-bit indices.
  'each kernel': [
    '*/random_in_other_types', 'conv_large/views_*', 'conv_memory/a_run_*', 'conv_operands/*',
    'conv_reported/*padding*', 'conv_reported/a_long_sum_*', 'epilogues/other_types_*', 'events/*',
    'fills/*', 'gemm_large/*', 'gemm_memory/*', 'gemm_results/*_f64', 'gemm_results/a_*',
    'gradients/a_*', 'gradients/taps_*', 'strided_conv/a_*', 'types/*',
  ],
  'each tensor kernel': [
    'conv_operands/*', 'epilogues/a_gemm_of_16_bit_*', 'epilogues/other_types_*', 'gemm_memory/*',
    'gradients/a_*', 'strided_conv/a_*',
  ],
  # These two together reach each kernel, tile and path that the whole table does under Oclgrind,
  # but for a 16-bit GEMM's f32 output and for convolutions with slopes. Those would double their
  # time, and the emulated H100 checks them for the same faults.
  'Oclgrind, default limits': [
    'conv_geometries/every_tile_of_a_depthwise_layer', 'conv_geometries/every_tile_of_a_small_grid',
    'conv_geometries/random_without_workspace', 'conv_geometries/single_inputs_*', 'conv_onnx/*',
    'conv_operands/slices_*', 'conv_reported/a_long_sum_*', 'epilogues/other_types_*', 'events/*',
    'fills/*', 'gemm_memory/*', 'gemm_results/*_f64', 'gemm_results/every_tile',
    'gemm_results/padding_*', 'types/*_rounds_*', 'types/gemms_*', 'types/layers_*',
  ],
  'Oclgrind, least limits': [
    '*/random_with_workspace', 'conv_memory/a_run_*', 'conv_reported/output_padding_*',
    'gemm_results/a_*', 'gradients/random_without_workspace', 'strided_conv/random_with*',
    'types/*_rounds_*',
  ],
  # The simt paths that the small scale does not reach.
  'simt, normal scale': [
    'conv_geometries/every_tile_of_a_small_grid', 'conv_geometries/every_tile_of_a_thin_layer',
    'conv_geometries/random_with_workspace', 'conv_large/views_*', 'gemm_large/rows_*',
    'gemm_results/every_tile', 'gemm_results/long_sums_*', 'gemm_results/random_in_f32',
    'types/gemms_*', 'types/layers_in_bf16',
  ],
  # On an emulated card, these compile more variants of the tiles and paths that other cases reach.
  'more variants': [
    '*/random_with_prepared_weights', 'conv_geometries/every_tile_of_a_th*',
    'conv_layers/random_gradients', 'strided_conv/every_tile_of_a_th*',
  ],
  # Most of the kernels that the cpu engine compiles.
  'sweeps': [
    '*/every_tile_of_*', '*/random_*_other_types', '*/random_with_prepared_weights',
    '*/random_without_workspace',
  ],
  'huge': ['conv_large/*', 'conv_reported/a_thousand_*', 'gemm_large/*'],
  'random': ['*/random_*'],
  'random, one for each operator': [
    'conv_geometries/random_with_workspace', 'conv_layers/random_windows',
    'gemm_results/random_in_f32', 'gradients/random_without_workspace',
    'strided_conv/random_with_prepared_weights',
  ],
}
filter_for = {}
part_patterns = []
foreach name, patterns : table_parts
  filter_for += {name: '|'.join(patterns)}
  part_patterns += patterns
endforeach
test(
  'parts of the table',
  python,
  args: [files('check_patterns.py'), conformance, part_patterns],
  suite: 'unit',
)

if not have_opencl
  subdir_done()
endif

# For each: the filter, the suite, and the scale where it is not the caller's.
foreach name, run : {
  'conformance': ['!(' + filter_for['sweeps'] + ')', 'opencl', {}],
  'conformance, sweeps': ['@(' + filter_for['sweeps'] + ')', slow_unless_sanitized, {}],
  'conformance, large sample': [
    '@(' + filter_for['huge'] + '|' + filter_for['random, one for each operator'] + ')', 'slow', large,
  ],
  'conformance, large': ['@(' + filter_for['huge'] + '|' + filter_for['random'] + ')', 'exhaustive', large],
}
  test(
    name,
    conformance,
    args: criterion_args + ['--filter', run[0]],
    env: on_cpu + run[2],
    suite: run[1],
    timeout: 3600,
  )
endforeach
