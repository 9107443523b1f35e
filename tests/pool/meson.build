# The linker puts model.c between the library and both its driver and its allocator.
wrapped = ['malloc', 'calloc', 'realloc', 'free', 'pm_simulated_open']
wrap_args = []
foreach name : wrapped
  wrap_args += '-Wl,--wrap=' + name
endforeach
test(
  'pool',
  executable(
    'test_pool',
    'checker.c',
    'model.c',
    'test_diagnosis.c',
    'test_placement.c',
    'test_sequences.c',
    dependencies: unit_test_dep,
    link_args: wrap_args,
  ),
  env: test_env,
  timeout: 600,
)
